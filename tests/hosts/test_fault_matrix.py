"""Whatever breaks at whichever step of a switch or a restore, the host ends by itself on a release that passed."""

import os
import random
import signal
import uuid
from pathlib import Path

import pytest

from driving import DOORS, answer, standin, standin_service, wait_until

USERS = ["op", "root"]
STATE = {"op": "/home/op/.local/state/hostler", "root": "/var/lib/hostler/state"}
QUADLETS = {"op": "/home/op/.config/containers/systemd", "root": "/etc/containers/systemd"}
PAUSING = "/var/lib/pausing"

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


def exists(host, path):
    """Looks from outside, as a command for each poll would slow the host."""
    return (host.folder / ("" if path.startswith("/home/") else "upper") / path.lstrip("/")).exists()


class Scene:
    """A host that serves the edition `old`, and an apply that is to replace it with `new`."""

    def __init__(self, project, host, old):
        self.project, self.host, self.old, self.new = project, host, old, uuid.uuid4().hex[:8]
        self.controller = None
        self.is_settled = False

    def begin(self, course, pause=0, door="hostler"):
        self.host.run(f"cd {PAUSING}; rm -f paused; : >steps; chmod 666 steps; echo {pause} >pause", "root")
        self.project.settings = {"rollout": {"soak": 1}}
        self.project.services = {"chat": edition(self.new, "error500" if course == "restore" else "")}
        self.controller = self.project.start_apply(door=door)
        if pause:
            wait_until(lambda: exists(self.host, f"{PAUSING}/paused") or self.has_exited(), what="the pause")
            assert self.steps() == STEPS[course][:pause], self.controller.text
            assert self.is_in_mid_switch()

    def has_exited(self):
        return self.controller.process.poll() is not None

    def steps(self):
        return self.host.read(f"{PAUSING}/steps").split()

    def unpause(self):
        self.host.run(f"rm {PAUSING}/paused", "root")

    def freeze_controller(self):
        """Otherwise it would log in again and help the host."""
        self.controller.process.send_signal(signal.SIGSTOP)

    def is_in_mid_switch(self):
        return exists(self.host, f"{STATE[self.host.user]}/journal.json")

    def await_end(self):
        wait_until(lambda: not self.is_in_mid_switch(), what="the switch to end")

    def converge(self):
        self.host.run(f"echo 0 >{PAUSING}/pause", "root")
        self.project.settings = {}
        self.project.services = {"chat": edition(self.new)}
        text = self.project.apply().text
        assert serving(self.host) == self.new
        assert self.project.kinds() == set()
        assert self.leftovers() == []
        self.is_settled = True
        return text

    def leftovers(self):
        """Failed units, overrides and the files of the recovery."""
        scope = "" if self.host.user == "root" else "--user"
        return self.host.run(
            f"systemctl {scope} list-units --failed --plain --no-legend 'hostler-*' 'chat*';"
            "find /run/systemd /run/user/*/systemd /etc/systemd ~/.config/systemd"
            " -path '*.control/chat*' -o -name 'hostler-recover.service' -not -path '/run/*' 2>/dev/null; true"
        ).stdout.splitlines()


def kill_controller(scene):
    scene.controller.kill()
    scene.unpause()


def press_ctrl_c(scene):
    scene.controller.process.send_signal(signal.SIGINT)
    text = scene.controller.finish(130)
    assert "Interrupted" in text and "Traceback" not in text
    scene.unpause()


def cut_link(scene):
    scene.freeze_controller()
    scene.host.cut_link()
    scene.unpause()
    scene.await_end()
    scene.host.kill_ssh_sessions()  # As after a long outage; else TCP would just carry on.
    scene.host.restore_link()


def cut_power(scene):
    scene.freeze_controller()
    scene.host.power_cut()
    scene.host.boot()


def kill_job(scene):
    scene.freeze_controller()
    scene.host.run(f'kill -KILL "$(cat {PAUSING}/paused)"', "root")


FAULTS = [kill_controller, press_ctrl_c, cut_link, cut_power, kill_job]
ENDS_THE_JOB = [cut_power, kill_job]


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
            host.run(f"install -d -m 777 {PAUSING}; install -m 666 /dev/null {PAUSING}/steps", "root")
            host.write(f"{PAUSING}/pause", "0", user="root")
            wrapper = Path(__file__).with_name("pausing_systemctl.sh").read_text()
            host.write("/usr/local/bin/systemctl", wrapper, 0o755, "root")
            host.sync()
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
        assert story in " ".join(scene.converge().split())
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
    assert "passed and was committed" in scene.converge()


@pytest.mark.long
@pytest.mark.parametrize("user", ["op"])
def test_a_controller_whose_link_stays_down_says_that_the_outcome_is_unknown(scene):
    scene.begin("switch", STEPS["switch"].index("start") + 1)
    scene.host.cut_link()
    scene.unpause()

    assert "run again to see how it ended" in scene.controller.finish(1)

    assert serving(scene.host) == scene.new
    scene.host.restore_link()
    assert "passed and was committed" in scene.converge()
