"""Whatever breaks at whichever step of a switch or a restore, the host ends by itself on a release that passed."""

import os
import random
import signal
import uuid

import pytest

from driving import DOORS, answer, standin, standin_service
from driving.faults import ENDS_THE_JOB, FAULTS, PausedApply, add_pausing, cut_power

USERS = ["op", "root"]
QUADLETS = {"op": "/home/op/.config/containers/systemd", "root": "/etc/containers/systemd"}

LAUNCH = ["stop", "daemon-reload", "start", "load", "smoke"]
# The last reload ends the commit or the restore.
STEPS = {"switch": [*LAUNCH, "soak", "daemon-reload"], "restore": [*LAUNCH, *LAUNCH, "daemon-reload"]}
POINTS = [("switch", number) for number in range(1, len(STEPS["switch"]) + 1)]
POINTS += [("restore", number) for number in range(len(LAUNCH) + 1, len(STEPS["restore"]) + 1)]
COMMIT = ("switch", len(STEPS["switch"]))
CUT_OFF = "The switch was cut off by a reboot or a kill before it had passed."


def edition(name, fault=""):
    return standin_service(env={"EDITION": name, "STANDIN_FAULT": fault}, stop_timeout=2)


def serving(host):
    """Which edition generates."""
    started_with = standin(host)
    return started_with["env"]["EDITION"] if started_with and "Paris" in (answer(host) or "") else None


class Scene(PausedApply):
    """A host that serves the edition `old`, and an apply that is to replace it with `new`."""

    def __init__(self, project, host, old):
        super().__init__(project, host)
        self.old, self.new = old, uuid.uuid4().hex[:8]
        self.is_settled = False

    def begin(self, course, pause=0, door="hostler"):
        self.project.settings = {"rollout": {"soak": 1}}
        self.project.services = {"chat": edition(self.new, "error500" if course == "restore" else "")}
        self.start(pause, door)
        if pause:
            assert self.steps() == STEPS[course][:pause], self.controller.text
            assert self.is_in_mid_switch()

    def converge(self):
        self.pause_no_more()
        self.project.settings = {}
        self.project.services = {"chat": edition(self.new)}
        text = self.project.apply().text
        assert serving(self.host) == self.new
        assert self.project.kinds() == set()
        assert self.leftovers() == []
        self.is_settled = True
        return text


def cases():
    """Each step meets both kinds of host, with its job alive and with its job dead."""
    draw = random.Random(os.environ.get("FAULT_SEED", "1"))
    sample = {(fault, draw.choice(POINTS)) for fault in [*FAULTS, cut_power]}
    for row, point in enumerate(POINTS):
        for column, fault in enumerate(FAULTS):
            (course, number), user = point, USERS[(row + column) % 2]
            yield pytest.param(
                *(user, course, number, fault, DOORS[row // 2 % 2]),
                id=f"{course}-{number}-{STEPS[course][number - 1]}-{fault.__name__}-{user}",
                marks=[] if (fault, point) in sample else [pytest.mark.long],
            )


@pytest.fixture(scope="module")
def settled():
    """{user: (host, edition)}. A case that passes leaves a clean host, which saves the next one a first install."""
    hosts = {}
    yield hosts
    for host, _ in hosts.values():
        host.remove()


@pytest.fixture
def scene(lab, project, settled, user):
    host, old = settled.pop(user, None) or (lab.host(f"faulty-{user}", user=user, lossy_disk=True), None)
    scene = Scene(project, host, old or "first")
    try:
        project.use(host)
        if old is None:
            add_pausing(host)
            project.services = {"chat": edition(scene.old)}
            project.apply()
        yield scene
    finally:
        if scene.is_settled:
            settled[user] = host, scene.new
        else:
            host.remove()


@pytest.mark.long
@pytest.mark.parametrize(("user", "course", "code"), [("op", "switch", 0), ("root", "restore", 1)])
def test_the_matrix_has_every_step(scene, course, code):
    scene.begin(course)
    scene.controller.finish(code)
    assert scene.steps() == STEPS[course]
    scene.converge()


@pytest.mark.parametrize(("user", "course", "number", "fault", "door"), list(cases()))
def test_the_host_ends_by_itself_on_a_release_that_passed(scene, course, number, fault, door):
    passes = course == "switch" and (fault not in ENDS_THE_JOB or (course, number) == COMMIT)
    cause = "answered 500" if course == "restore" else CUT_OFF
    scene.begin(course, number, door)

    fault(scene)

    scene.await_end()
    assert serving(scene.host) == (scene.new if passes else scene.old)

    findings = scene.project.check("--json", code=0 if passes else 3).json["hosts"][scene.host.name]["findings"]
    [story] = [finding["detail"] for finding in findings if finding["kind"] == "unreported-switch"]
    assert story.endswith("passed and was committed.") if passes else "was restored" in story and cause in story
    # A release that was only cut off has not failed.
    assert any("failed before on this host" in finding["detail"] for finding in findings) == (course == "restore")

    if scene.has_exited():
        plainly = story.replace("earlier switch", "earlier change").replace(" and was committed", ", and is in effect")
        assert plainly in " ".join(scene.converge().split())
    else:
        scene.controller.process.send_signal(signal.SIGCONT)
        text = scene.controller.finish(0 if passes else 1)
        assert passes or (cause in text and "Restored and answering" in text), text
        scene.converge()


@pytest.mark.long
@pytest.mark.parametrize("user", USERS)
def test_a_commit_that_lost_power_before_it_wrote_the_unit_is_finished_at_boot(scene):
    unit = f"{QUADLETS[scene.host.user]}/chat.container"
    old_text = scene.host.read(unit)
    scene.begin(*COMMIT)
    # No command runs between the commit's writes, so there is nothing to pause at. This takes one back.
    assert scene.host.read(unit) != old_text
    scene.host.write(unit, old_text)
    scene.host.run(f"sync {unit}")

    cut_power(scene)

    scene.await_end()
    assert serving(scene.host) == scene.new
    assert "passed, and is in effect" in scene.converge()


@pytest.mark.long
@pytest.mark.parametrize("user", ["op"])
def test_a_controller_whose_link_stays_down_says_that_the_outcome_is_unknown(scene):
    scene.begin("switch", STEPS["switch"].index("start") + 1)
    scene.host.cut_link()
    scene.unpause()

    assert "run again to see how it ended" in scene.controller.finish(1)

    assert serving(scene.host) == scene.new
    scene.host.restore_link()
    assert "passed, and is in effect" in scene.converge()
