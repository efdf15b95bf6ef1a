"""Takes the steps, and after each holds the host to a model that knows only what was asked for and what was seen."""

import random
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from subprocess import TimeoutExpired

from driving import wait_until
from driving.project import CRASH, INVENTORY
from walk.faults import OTHER_FAULTS, cut_power, kill_job
from walk.scene import EDITS, MARK, Scene
from walk.versions import NAMES, PORTS, Catalogue, Version

STEPS = {
    "change": 5,
    "change_badly": 3,
    "rotate": 2,
    "rename": 3,
    "apply_again": 1,
    "roll_back": 3,
    "restart": 1,
    "prune": 2,
    "edit": 2,
    "stop": 0.5,
    "reboot": 0.5,
    "cut_power_at_rest": 0.5,
}
FAULT_CHANCE = 0.85
POWER_CUT_SHARE = 0.4
# What check may call drift on a host that is as declared, until an apply has tidied up after a fault.
BOOKKEEPING = {"not-reloaded"}


class Violation(AssertionError):
    pass


class Walker:
    """The seed fixes every draw. Where a fault lands also depends on the machine, and later steps follow from that."""

    def __init__(self, lab, project, host, seed):
        self.project, self.host, self.seed = project, host, seed
        self.scene, self.catalogue = Scene(host), Catalogue(lab, f"walk-{seed}-{host.user}")
        self.tally, self.faults = Counter(steps=0, violations=0), Counter()
        self.story, self.began = [], time.monotonic()
        self.output = ""
        self.draw = random.Random(seed)
        self.seconds = {}  # How long each kind of command last worked on the host.
        self.may_break = False

        self.declared = Version()
        self.served = set()  # When last seen. A stop by hand does not change this.
        self.previous = None  # Where a rollback goes, if that is certain.
        self.is_stopped = False
        self.is_untidy = False
        self.foreign = None

    def walk(self, faults):
        """Until so many faults have struck, and a prune has deleted something."""
        try:
            self.project.use(self.host)
            self._apply(self.declared)
            self.scene.plant_foreign()
            self.foreign = self.scene.foreign()
            self.may_break = True
            while self.faults.total() < faults:
                self._step(self._choose())
                assert self.tally["steps"] < 20 + 10 * faults, "the faults keep missing their commands"
            self.may_break = False
            # Whatever the faults have left, a plain apply still works.
            self._step("change")
            if not self.tally["prunes that deleted"]:
                # A run that was cut off keeps its claim on what it met, so this makes a release that none has met.
                self._step("change")
                self._step("prune", keep=0)
            assert self.tally["prunes that deleted"], "the prune deleted nothing"
        except Exception as error:
            self.tally["violations"] += 1
            steps = "\n".join(self.story)
            raise Violation(
                f"WALK_SEED={self.seed}, as {self.host.user}: {error}\n\n{steps}\n\n--- The last command\n{self.output}"
                f"\n--- The host's journal\n{self.scene.journal()}"
            ) from error

    def _choose(self):
        steps = dict(STEPS)
        if [version.name for version in self.served] != [self.declared.name]:  # A rename has not gone through.
            del steps["restart"], steps["roll_back"], steps["stop"]
        elif not self.previous:
            del steps["roll_back"]
        return self.draw.choices(list(steps), list(steps.values()))[0]

    def _step(self, name, **options):
        self.tally["steps"] += 1
        self._tell(f"{self.tally['steps']}. {name.replace('_', ' ')}", indent=0)
        getattr(self, name)(**options)

    def _tell(self, text, indent=4):
        self.story.append(f"{time.monotonic() - self.began:6.1f} s  {' ' * indent}{text}")
        print(self.story[-1], flush=True)

    # The steps.

    def change(self):
        self._apply(self._next_version())

    def change_badly(self):
        self._apply(replace(self._next_version(), fault=self.draw.choice(["crash", "error500", "garbage"])))

    def rotate(self):
        self._apply(replace(self.declared, key=f"walk-key-{self.tally['steps']}", fault=""))

    def rename(self):
        [name] = set(NAMES) - {self.declared.name}
        fault = self.draw.choice(["", "", "crash"])
        self._apply(replace(self.declared, name=name, port=self.draw.choice(PORTS), fault=fault))

    def apply_again(self):
        self._apply(self.declared)

    def roll_back(self):
        before, target = self.served, self.previous
        code = self._command("switch", ["hostler", "rollback", INVENTORY, "-y"], expected=0)
        self._judge({target} if code == 0 else before | {target}, has_succeeded=code == 0)
        if self.served != before:
            self.previous = None

    def restart(self):
        code = self._command("switch", ["hostler", "restart", INVENTORY, "-y"], expected=0)
        self._judge(self.served, has_succeeded=code == 0)

    def prune(self, keep=None):
        keep = self.draw.choice([0, 1]) if keep is None else keep
        stock = self.scene.stock()
        self._command("prune", ["hostler", "prune", INVENTORY, "-y", f"--keep={keep}"], expected=0)
        self.previous = self.previous if keep else None
        self._judge(self.served)
        self.tally["prunes that deleted"] += bool(stock - self.scene.stock())

    def edit(self):
        what, name = self.draw.choice(EDITS), self.draw.choice(sorted(version.name for version in self.served))
        self._tell(f"the {what} of {name}")
        self.scene.edit(what, name)
        assert self.scene.has_edits(name)
        if self.draw.random() < 0.5:
            self._tell("daemon-reload")
            self.scene.systemctl("daemon-reload")
        self._judge(self.served)

    def stop(self):
        self.scene.systemctl(f"stop {self.declared.name}")
        self.is_stopped = True
        self._judge(self.served)

    def reboot(self):
        self.host.reboot()
        self.is_stopped = False
        self._judge(self.served)

    def cut_power_at_rest(self):
        self.host.power_cut()
        self.host.boot()
        self.is_stopped = False
        self._judge(self.served)

    # What they share.

    def _next_version(self):
        number, now = str(self.tally["steps"]), self.declared
        [model] = self.draw.choices([number, now.model, ""], [2, 1, 2])
        [build] = self.draw.choices([number, now.build, ""], [1, 3, 2])
        return replace(now, edition=number, model=model, build=build, fault="")

    def _apply(self, version):
        before, builds = self.served, version.build not in ("", self.declared.build)
        self.declared = version
        self.catalogue.declare(self.project, version)
        self._tell(version)
        words = self.draw.choices([["hostler", "apply", INVENTORY], ["pyinfra", INVENTORY, "deploy.py"]], [3, 1])[0]
        kind = ("restore" if version.fault else "switch") + " after a build" * builds
        code = self._command("nothing" if before == {version} else kind, [*words, "-y"], 1 if version.fault else 0)
        if code == 0:
            assert not version.fault, "a bad release was applied with exit 0"
            self.is_untidy = False
        allowed = {version} if code == 0 else before if version.fault else before | {version}
        self._judge(allowed, has_succeeded=code == 0, is_clean=code == 0)
        if self.served != before:
            replaced = [each for each in before - self.served if each.name == version.name]
            self.previous = replaced[0] if replaced else None

    def _command(self, kind, words, expected):
        """Runs it, most often into a fault, and returns its exit code."""
        fault = self._draw_fault(kind)
        commands = self.host.ssh_commands()
        command = self.project.start(*words)
        self._tell(" ".join(words))
        # Until its first command has reached the host, there is nothing to break.
        while self.host.ssh_commands() == commands and command.process.poll() is None:
            time.sleep(0.02)
        started, is_disturbed = time.monotonic(), False
        if fault:
            moment = self.draw.random() * (self.seconds.get(kind) or self.seconds["switch"] * (1 + kind.count(" ")))
            with suppress(TimeoutExpired):
                command.process.wait(moment)
            is_disturbed = command.process.poll() is None
        if not is_disturbed:
            command.finish()
            self.seconds[kind] = time.monotonic() - started
        # A power cut just after the end is worth having too, but is not counted.
        if is_disturbed or fault is cut_power:
            struck = fault(self.scene, command, self.draw)
            self._tell(f"{fault.__name__} at {moment:.2f} s{'' if struck else ', after its end'}")
            self.faults[fault.__name__] += struck
            self.is_untidy |= is_disturbed
            self.is_stopped &= fault is not cut_power
        self.output = command.finish()
        code = command.process.returncode
        self._tell(f"exit {code}")
        assert not re.search(CRASH, self.output), "the command crashed"
        assert is_disturbed or code == expected, f"with no fault, the command exited {code} and not {expected}"
        return code

    def _draw_fault(self, kind):
        if not self.may_break or self.draw.random() > FAULT_CHANCE:
            return None
        if self.faults[cut_power.__name__] < POWER_CUT_SHARE * (self.faults.total() + 1):
            return cut_power
        return self.draw.choice([each for each in OTHER_FAULTS if each is not kill_job or kind != "prune"])

    # The invariants.

    def _judge(self, allowed, has_succeeded=False, is_clean=False):
        [serving] = wait_until(self._settled, 180, "the host to settle, with each running server answering")
        self._tell(f"serving: {', '.join(map(str, serving)) or 'nothing'}")
        assert set(serving) <= allowed, f"only these may serve: {allowed}"
        self.is_stopped &= not (serving or has_succeeded)
        assert serving or self.is_stopped, "nothing serves"
        # Two serve where a rename was cut off, and only the one that is to be absent may then go.
        had_name, has_name = (self.declared.name in {each.name for each in found} for found in (self.served, serving))
        assert has_name or not had_name or self.is_stopped, f"{self.declared.name} no longer serves"
        self.served = set(serving) or self.served

        is_as_declared = (
            set(serving) == {self.declared}
            and MARK not in serving[self.declared]
            and not self.scene.has_edits(self.declared.name)
            and self.scene.installed() == {self.declared.name}
        )
        assert is_as_declared or not is_clean, "the apply exited 0, and the host is not as declared"
        self._judge_check(is_as_declared)

        if self.foreign:
            now = self.scene.foreign()
            assert now == self.foreign, f"something foreign is gone. There was:\n{self.foreign}There is:\n{now}"

    def _settled(self):
        if self.scene.is_at_work() or (running := self.scene.running_units()) is None:
            return None
        serving = self.catalogue.serving(self.host)
        return [serving] if {version.name for version in serving} >= running else None

    def _judge_check(self, is_as_declared):
        check = self.project.check("--json", code=None)
        assert check.returncode in (0, 3), f"check exited {check.returncode}:\n{check.text}"
        drift = {each["kind"] for each in check.json["hosts"][self.host.name]["findings"] if each["drift"]}
        self._tell(f"check: {', '.join(sorted(drift)) or 'no drift'}")
        if not is_as_declared:
            assert check.returncode == 3, "check exited 0, and the host is not as declared"
        elif check.returncode:
            is_excused = self.is_untidy and drift and drift <= BOOKKEEPING
            assert is_excused, f"the host is as declared, and check says:\n{check.stdout}"
