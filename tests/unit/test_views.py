"""Status, smoke and logs, from what a host may answer."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from hostler.agent.observe import logs as journal
from hostler.agent.observe import memory_use
from hostler.errors import Unreachable
from hostler.run import smoking
from hostler.views import logs, smoke, status, status_table

HOSTILE = "a\x1b]0;title\x07b\x1b[2Jc\x9bd\re\nf\u202eg"
FIGURES = {"answer": "Paris", "ready_seconds": None, "first_token_seconds": 0.25, "tokens_per_second": 40.0}


def seen(state="running", image="localhost/e:1", model="org/m at 0123456789ab", rank=None, commit=None):
    node = None if rank is None else {"hosts": ["a", "b", "c"], "rank": rank}
    return {
        "state": state,
        "release": "r1",
        "edition": "e1",
        "origins": {"image": image, "model": model},
        "source": commit and {"git": "https://example.org/e", "commit": commit},
        "checks": {"port": 8000, "node": node},
        "answers": not rank,
        "restarts": 2,
        "rolled_back_from": [],
        "watchdog": None,
        "interim": None,
        "uptime": 7200.0,
        "pid": 1,
        "health": None,
    }


def target(found, **declared):
    inputs = {name: SimpleNamespace(service=SimpleNamespace(state=state)) for name, state in declared.items()}
    link = SimpleNamespace(call=lambda *words, **named: found)
    return SimpleNamespace(name="a", inputs=inputs, link=link, declared=SimpleNamespace(former_names=lambda name: []))


def test_only_a_built_image_has_a_commit():
    assert status.row_of(seen(commit="3f2a91c00000")).commit == "3f2a91c00000"
    assert status.row_of(seen(image="org/e:1 at 3f2a91c00000")).commit is None


@pytest.mark.parametrize(
    ("states", "failed", "group", "lacking"),
    [
        (["running"] * 3, [], "running", ""),
        (["stopped"] * 3, [], "stopped", ""),
        (["running", "failed"], ["c"], "broken", "b failed, c unreachable."),
        (["running", "running"], [], "unknown", "c not selected."),
    ],
)
def test_the_heads_row_has_the_groups_state(capsys, states, failed, group, lacking):
    rows = [status.row_of(seen(state, rank=rank)) for rank, state in enumerate(states)]
    found = {host: status.HostStatus({"big": row}) for host, row in zip("abc", rows, strict=False)}
    found |= {host: status.failed(Unreachable("It is off.")) for host in failed}
    status.judge_groups(found)
    status_table.show(found)
    head, _, others = capsys.readouterr().out.partition("\nb ")
    assert f"  head of 3, group {group}  " in head and "  worker 1  " in others
    assert head.partition("Its group: ")[2] == lacking


def test_smoke_asks_only_heads_that_run(monkeypatch):
    asked = []
    monkeypatch.setattr(smoking.http, "check_server", lambda link, checks, *_: asked.append(checks) or FIGURES)
    found = {"head": seen(rank=0), "worker": seen(rank=1), "off": seen("stopped"), "dead": seen("failed", rank=1)}
    monkeypatch.setattr(smoking.proofs, "of_running", lambda *_: None)
    trials = smoking.run(target(found, new="running", parked="stopped", old="absent"), False)
    assert {name: trial.result for name, trial in trials.items()} == {
        "new": "failed",
        "parked": "stopped",
        "head": "passed",
        "worker": "worker",
        "off": "stopped",
        "dead": "failed",
    }
    assert asked == [found["head"]["checks"]]


def test_no_view_passes_on_a_control_sequence(capsys):
    row = status.row_of(seen(HOSTILE, HOSTILE, HOSTILE, commit=HOSTILE))
    row.notes.append(HOSTILE)
    status_table.show({"a": status.HostStatus({HOSTILE: row}, gpu_error=HOSTILE)})
    table = capsys.readouterr().out
    assert table.count("title") == 6 and all(line.isprintable() for line in table.split("\n"))
    passed, failed = smoke.Row("passed", "r", {**FIGURES, "answer": HOSTILE}), smoke.Row("failed", error=HOSTILE)
    smoke.show({"a": {"one": passed, "two": failed}})
    logs.print_lines("a chat", HOSTILE)
    out, err = capsys.readouterr()
    assert all(line.isprintable() for line in (out + err).split("\n"))
    assert (len(out.splitlines()), len(err.splitlines())) == (3 + 3, 1)
    assert all(line.startswith("a chat | ") for line in out.splitlines()[-3:])


def test_a_line_that_was_cut_in_pieces_is_joined_so_that_its_secret_can_be_found():
    piece = {"PRIORITY": "6", "CONTAINER_PARTIAL_MESSAGE": "true"}
    entries = [
        {"MESSAGE": "older", "PRIORITY": "6"},
        {"MESSAGE": "old", "PRIORITY": "6"},
        {**piece, "MESSAGE": list(b"sec\xc3")},
        {"MESSAGE": list(b"stderr \xff"), "PRIORITY": "3"},
        {"MESSAGE": list(b"\xa9ret"), "PRIORITY": "6"},
    ]
    assert list(journal.lines(journal.latest(reversed(entries), 2))) == ["old", "stderr \ufffd", "secéret"]


def test_memory_without_cgroups_counts_descendants():
    before = memory_use.resident(os.getpid())
    hog = [sys.executable, "-c", "held = b'x' * (200 << 20); print(flush=True); input()"]
    with subprocess.Popen(hog, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        during = memory_use.resident(os.getpid())
        child.communicate(b"\n")
    assert 150 << 20 < during - before < 250 << 20
    assert memory_use.resident(child.pid) is None
