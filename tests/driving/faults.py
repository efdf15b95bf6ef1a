"""Holds a switch at one of its steps, and breaks something there."""

import signal
from pathlib import Path

from driving.project import wait_until

STATE = {"op": "/home/op/.local/state/hostler", "root": "/var/lib/hostler/state"}
PAUSING = "/var/lib/pausing"


def exists(host, path):
    """Looks from outside, as a command for each poll would slow the host."""
    return (host.folder / ("" if path.startswith("/home/") else "upper") / path.lstrip("/")).exists()


def add_pausing(host):
    host.run(f"install -d -m 777 {PAUSING}; install -m 666 /dev/null {PAUSING}/steps", "root")
    host.write(f"{PAUSING}/pause", "0", user="root")
    wrapper = Path(__file__).with_name("pausing_systemctl.sh").read_text()
    host.write("/usr/local/bin/systemctl", wrapper, 0o755, "root")
    host.sync()


class PausedApply:
    """An apply whose switch on `host` waits at a step."""

    def __init__(self, project, host):
        self.project, self.host, self.controller = project, host, None

    def start(self, pause=0, door="hostler"):
        self.host.run(f"cd {PAUSING}; rm -f paused; : >steps; chmod 666 steps; echo {pause} >pause", "root")
        self.controller = self.start_controller(door)
        if pause:
            wait_until(lambda: exists(self.host, f"{PAUSING}/paused") or self.has_exited(), what="the pause")

    def start_controller(self, door):
        return self.project.start_apply(door=door)

    def pause_no_more(self):
        self.host.run(f"echo 0 >{PAUSING}/pause", "root")

    def has_exited(self):
        return self.controller.process.poll() is not None

    def steps(self):
        return self.host.read(f"{PAUSING}/steps").split()

    def unpause(self):
        self.host.run(f"rm -f {PAUSING}/paused", "root")

    def freeze_controller(self):
        """Otherwise it would log in again and help the host."""
        self.controller.process.send_signal(signal.SIGSTOP)

    def is_in_mid_switch(self):
        return exists(self.host, f"{STATE[self.host.user]}/recover.py")

    def await_end(self):
        wait_until(lambda: not self.is_in_mid_switch(), what="the switch to end")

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
