"""The fault matrix of `try`: whatever breaks at whichever step, what ran comes back, and the sweep can carry on."""

import signal

import pytest

from driving import edition, serving
from driving.faults import (
    ENDS_THE_JOB,
    STATE,
    PausedApply,
    add_pausing,
    cut_link,
    cut_power,
    kill_controller,
    kill_job,
)
from driving.project import INVENTORY

SWEEP = ["--service", "chat", "--vary", "env.EDITION=one,two", "--seconds", "1", "-y"]
LAUNCH = ["daemon-reload", "start", "load", "smoke", "measure"]
TRIAL = [*LAUNCH, "stop"]
PARTS = {"before": ["measure", "stop"], "one": TRIAL, "two": TRIAL, "after": [*LAUNCH, "smoke", "daemon-reload"]}
STEPS = [(part, step) for part, steps in PARTS.items() for step in steps]
# The first trial has the steps of the second, with less to lose.
POINTS = [number for number, (part, _) in enumerate(STEPS, start=1) if part != "one"]
IN_CI = (STEPS.index(("two", "smoke")) + 1, cut_power)


def call_off(scene):
    scene.controller.process.send_signal(signal.SIGINT)
    scene.controller.wait_for("Calling the sweep off")
    scene.host.run(f"until ls {STATE[scene.host.user]}/jobs/*/told-abort; do sleep 0.1; done")
    scene.unpause()
    assert "The sweep was called off" in scene.controller.finish(130)
    scene.host.run(f"rm {STATE[scene.host.user]}/jobs/*/told-abort")


FAULTS = [kill_controller, call_off, cut_link, cut_power, kill_job]


class Scene(PausedApply):
    is_settled = False

    def start_controller(self, door):
        return self.project.start("hostler", "try", INVENTORY, *SWEEP)

    def stored(self):
        """What a boot reads, and what the store has."""
        folders = "/etc/containers/systemd /var/lib/hostler/releases"
        if self.host.user == "op":
            folders = ".config/containers/systemd .local/share/hostler/releases"
        return self.host.run(f"find {folders} -type f -exec sha256sum {{}} + -o -print | sort").stdout

    def carry_on(self):
        """Gives how many servers that started."""
        self.start()
        text = self.controller.finish(0)
        assert text.count(" measured ") == 3, text
        self.is_settled = True
        return self.steps().count("start")


def cases():
    for row, number in enumerate(POINTS):
        for column, fault in enumerate(FAULTS):
            user = ["op", "root"][(row + column) % 2]
            yield pytest.param(
                *(user, number, fault),
                id=f"{number}-{'-'.join(STEPS[number - 1])}-{fault.__name__}-{user}",
                marks=[] if (number, fault) == IN_CI else [pytest.mark.long],
            )


@pytest.fixture(scope="module")
def settled():
    """By user. A case that passes leaves its host for the next."""
    hosts = {}
    yield hosts
    for host in hosts.values():
        host.remove()


@pytest.fixture
def scene(lab, project, settled, user):
    is_new = user not in settled
    host = lab.host(f"sweeping-{user}", user=user, lossy_disk=True) if is_new else settled.pop(user)
    scene = Scene(project, host)
    try:
        project.use(host)
        project.services = {"chat": edition("declared", stop_timeout=2)}
        if is_new:
            add_pausing(host)
            project.apply()
        yield scene
    finally:
        if scene.is_settled:
            settled[user] = host
        else:
            host.remove()


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_the_matrix_has_every_step(scene):
    scene.carry_on()
    assert scene.steps() == [step for _, step in STEPS]


@pytest.mark.parametrize(("user", "number", "fault"), list(cases()))
def test_what_ran_comes_back_by_itself_and_the_sweep_carries_on(scene, number, fault):
    before = scene.stored()
    scene.start(number)
    assert scene.steps() == [step for _, step in STEPS[:number]], scene.controller.text

    fault(scene)

    scene.await_end()
    assert serving(scene.host) == "declared"
    assert scene.stored() == before and scene.leftovers() == []
    if not scene.has_exited():
        scene.controller.kill()
    assert scene.project.kinds() <= {"unreported-switch"}

    starts = scene.carry_on()
    is_past_two = number > STEPS.index(("two", "measure")) + 1
    if is_past_two or fault not in [*ENDS_THE_JOB, call_off]:
        assert starts == 0
    elif fault is not call_off:  # That lets a step end first.
        assert starts == (3 if STEPS[number - 1][0] == "before" else 2)
    assert serving(scene.host) == "declared" and scene.stored() == before


@pytest.mark.long
@pytest.mark.parametrize(("user", "fault"), [("op", cut_power), ("root", kill_job)])
def test_a_controller_that_sees_the_cut_shows_what_was_measured(scene, fault):
    scene.start(IN_CI[0])
    fault(scene)
    scene.controller.process.send_signal(signal.SIGCONT)

    text = scene.controller.finish(125)

    assert text.count(" measured ") == 2 and "not reached" in text and "again to carry on" in text
    assert serving(scene.host) == "declared"
    assert scene.carry_on() == 2


@pytest.mark.long
@pytest.mark.parametrize("user", ["op"])
def test_a_second_run_follows_a_sweep_that_has_lost_its_controller(scene):
    scene.start(IN_CI[0])
    assert "has held this host's lock" in scene.project.hostler("try", *SWEEP, code=125).text
    assert "has held this host's lock" in scene.project.apply(code=1).text
    scene.controller.kill()
    second = scene.start_controller("hostler")
    second.wait_for("is still under way")
    scene.unpause()

    assert second.finish(0).count(" measured ") == 3
    assert scene.steps() == [step for _, step in STEPS]
