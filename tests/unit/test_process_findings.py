import time

import pytest

from hostler.agent.observe import services
from hostler.agent.state import layout
from hostler.plan import installed


@pytest.mark.parametrize(
    ("restarts", "uptime", "kind"),
    [(0, 60, "loading"), (1, 60, "loading"), (2, 60, "crash-loop"), (0, 9000, "port-silent"), (2, 9000, "port-silent")],
)
def test_a_silent_server_is_judged_by_its_age_and_not_by_old_crashes(restarts, uptime, kind):
    status = {
        "unit": {"active": "active", "sub": "running", "restarts": restarts},
        "container": {"id": "1", "running": True, "unit": "chat.service"},
        "answers": False,
        "crashes": restarts,
        "genuine": True,
        "uptime": uptime,
        "watchdog": None,
    }
    release = {"checks": {"load_timeout": 900, "port": 8000}}
    assert str(installed.process("chat", status, {"state": "running", "proof": None}, release).kind) == kind


@pytest.mark.parametrize(("uptime", "crashes"), [(13, 5), (7200, 0)])
def test_a_unit_that_notes_no_crashes_has_systemds_count_while_it_is_young(tmp_path, monkeypatch, uptime, crashes):
    monkeypatch.setattr(layout, "RUNTIME", str(tmp_path))
    container = {"running": True, "started": time.time() - uptime}
    assert services._recent_crashes("chat", {"sub": "running", "restarts": 5}, container) == crashes
