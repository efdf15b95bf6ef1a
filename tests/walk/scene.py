"""A host as its owner sees and changes it, without Hostler."""

from contextlib import suppress

from lab import LabError
from lab.bases import UIDS
from walk.versions import NAMES

STORES = {"op": "/home/op/.local/share/hostler", "root": "/var/lib/hostler"}
STATES = {"op": "/home/op/.local/state/hostler", "root": "/var/lib/hostler/state"}
QUADLETS = {"op": "/home/op/.config/containers/systemd", "root": "/etc/containers/systemd"}
JOB = "^[^ ]*python3[^ ]* -I -S [^ ]*/job.py"
MARK = "BY_HAND"
EDITS = ["unit", "entrypoint", "drop-in"]
FOREIGN_IN_STORE = ["mine", "blobs/mine", "files/mine/model.gguf", "sources/mine", "builds/mine", "releases/chat/mine"]


class Scene:
    def __init__(self, host):
        self.host = host
        self._store, self._state, self._units = STORES[host.user], STATES[host.user], QUADLETS[host.user]
        self._foreign = [f"{self._store}/{name}" for name in FOREIGN_IN_STORE]
        self._foreign += [f"{self._units}/{name}" for name in ("mine.txt", "chat.container.bak", "mine.container")]
        # With no login, which would start a user's systemd that a boot has not.
        uid = UIDS[host.user]
        as_user = f"setpriv --reuid={uid} --regid={uid} --clear-groups env XDG_RUNTIME_DIR=/run/user/{uid}"
        self._systemctl = f"{as_user} systemctl --user" if uid else "systemctl"

    def _ask(self, script):
        return self.host.run(script, "root", check=False).stdout

    def is_at_work(self):
        """Whether a call, a job or a recovery runs, or a switch waits for one."""
        return bool(self._ask(f"pgrep -f '^[^ ]*python3[^ ]* -I -S'; ls {self._state}/journal.json"))

    def has_job(self):
        return bool(self._ask(f"pgrep -f '{JOB}'"))

    def kill_job(self):
        return bool(self._ask(f"pkill -KILL --echo -f '{JOB}' || sleep 0.05"))

    def running_units(self):
        """The services that systemd runs, or None while it is starting or stopping anything."""
        lines = self._ask(
            f"{self._systemctl} list-jobs --no-legend && {self._systemctl} is-active {' '.join(NAMES)}"
        ).split()
        if len(lines) != len(NAMES) or not set(lines) <= {"active", "inactive", "failed"}:
            return None
        return {name for name, state in zip(NAMES, lines, strict=True) if state == "active"}

    def installed(self):
        files = self._ask(f"ls {self._units}").split()
        return {name for name in NAMES if f"{name}.container" in files}

    def _entrypoints(self, name):
        return f"$(grep -oh '{self._store}/releases/[^:]*/entrypoint.sh' {self._units}/{name}.container)"

    def edit(self, what, name):
        """The server has MARK in its environment, once it is started from the edit."""
        unit = f"{self._units}/{name}.container"
        script = {
            "unit": rf"sed -i '/^\[Container\]/a Environment={MARK}=1' {unit}",
            "entrypoint": f"sed -i '1a export {MARK}=1' {self._entrypoints(name)}",
            "drop-in": rf"mkdir -p {unit}.d && printf '[Container]\nEnvironment={MARK}=1\n' >{unit}.d/mine.conf",
        }[what]
        self.host.run(script)
        self.host.sync()

    def has_edits(self, name):
        return bool(self._ask(f"grep -rl {MARK} {self._units}/{name}.container* {self._entrypoints(name)}"))

    def systemctl(self, words):
        self.host.run(f"{self._systemctl} {words}", "root")

    def stock(self):
        """The releases and the weights that a prune could take."""
        return set(self._ask(f"ls {self._store}/releases/*/*/release.json {self._store}/blobs/sha256-*").split())

    def plant_foreign(self):
        for path in self._foreign:
            self.host.write(path, "[Container]\nImage=localhost/mine:1\n")
        self.host.run(
            "set -e; podman create --name mine localhost/standin:1; podman commit -q mine localhost/mine:1;"
            "podman commit -q --change=LABEL=untagged=1 mine >untagged; podman volume create mine;"
            "for name in mine hostler.chat.MINE.0; do echo theirs | podman secret create $name -; done"
        )
        self.systemctl("daemon-reload")
        self.host.sync()

    def foreign(self):
        """Says the same for as long as all that was planted is there."""
        return self.host.run(
            f"exec 2>&1; sha256sum {' '.join(self._foreign)};"
            "podman inspect --format '{{.Id}}' localhost/mine:1 localhost/standin:1 $(cat untagged);"
            "podman container exists mine && podman volume exists mine; echo container and volume: $?;"
            "podman secret inspect --showsecret --format '{{.ID}} {{.SecretData}}' mine hostler.chat.MINE.0",
            check=False,
        ).stdout

    def journal(self):
        with suppress(LabError):  # The host may be off.
            return self._ask("journalctl --boot --no-pager --lines=40 --output=short-monotonic | cut -c-200")
