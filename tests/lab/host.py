"""One lab host: Debian under systemd-nspawn."""

import os
import re
import select
import shlex
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from lab.disk import Disk
from lab.janitor import remove_cgroup, remove_link
from lab.machine import LabError, describe_failure, remove_tree, run
from lab.network import mac_address
from lab.provision import NO_PIDS_LIMIT, SSHD_LOG

BOOT_SCRIPT = Path(__file__).with_name("boot.sh")
ROOT_ENVIRONMENT = ["HOME=/root", "USER=root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"]


class Host:
    def __init__(self, lab, name, address, user, base_tree, folder):
        self.name = name
        self.address = address
        self.user = user
        self.public_key = None
        self._folder = folder
        self._disk = None
        self._lab = lab
        self._base_tree = base_tree
        self._cgroup = lab.cgroup / name
        self._link = f"{lab.name}-{address.rpartition('.')[2]}"
        self._nspawn = None
        self._removed = False

    def __repr__(self):
        return f"<lab host {self.name} at {self.address}>"

    @property
    def folder(self):
        """Where the machine sees the host's `upper` layer, `home` and `containers`."""
        return self._disk.folder if self._disk else self._folder

    def add_disk(self):
        """Before anything is put in the folder."""
        self._disk = Disk(self._folder, self._lab.cgroup / f"{self.name}.disk")

    def sync(self):
        """Makes all that was written so far safe from a power cut."""
        if self._disk:
            self._disk.sync()

    def run(self, command, user=None, check=True, input=None, timeout=120):
        """Run a shell command in the user's home. This does not use the network, so it works with the link cut.

        For op it is a login like any other: it starts the user manager, which ends 10 s later unless op lingers.
        To see what runs with nobody logged in, ask as root.
        """
        if self._nspawn is None:
            raise LabError(f"{self.name} is off.")
        user = user or self.user
        login = [*ROOT_ENVIRONMENT, "bash", "-c"] if user == "root" else ["/sbin/runuser", "--login", user, "-c"]
        join_cgroup = ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', self._init_cgroup]
        enter = ["nsenter", "--all", f"--target={self._init_pid}", "env", "-i", "--chdir=/root"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([*join_cgroup, *enter, *login, command], start_new_session=True, **pipes) as process:
            for pipe in (process.stdin, process.stdout, process.stderr):
                os.fchmod(pipe.fileno(), 0o666)  # Lets op open /dev/stdin and the like.
            try:
                output = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        stdout, stderr = (stream.decode(errors="replace") for stream in output)
        result = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
        if check and result.returncode:
            raise LabError(describe_failure(f"{user}@{self.name}: {command}", result))
        return result

    def write(self, path, content, mode=0o644, user=None):
        path = _shell_path(path)
        self.run(f'mkdir -p "$(dirname {path})" && cat >{path} && chmod {mode:o} {path}', user, input=content)

    def read(self, path, user=None):
        """By default as root, unless the path is relative to the user's home."""
        user = user or ("root" if str(path).startswith("/") else self.user)
        return self.run(f"cat {_shell_path(path)}", user).stdout

    def boot(self, timeout=120):
        if self._nspawn is not None:
            raise LabError(f"{self.name} is already on.")
        self._cgroup.mkdir()
        # Entries that failed while the host was off would refuse the first connections.
        run("ip", "neighbour", "flush", "to", self.address, "dev", self._lab.name)
        arguments = [self.name, self._folder, self._base_tree, self._cgroup]
        arguments += [self._lab.name, self._link, self.address, mac_address(self.address)]
        # A volatile overlay drops every fsync, which spares the machine's disk.
        arguments.append("rw" if self._disk else "volatile")
        enter = self._disk.enter if self._disk else []
        with open(self._folder / "boot.log", "w") as log:
            self._nspawn = subprocess.Popen(
                [*enter, "unshare", "--mount", "sh", BOOT_SCRIPT, *arguments],
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._wait_for_sshd(timeout)
        self._init_cgroup = self._cgroup / "payload/init.scope"
        self._init_pid = int(Path(f"/proc/{self._nspawn.pid}/task/{self._nspawn.pid}/children").read_text())

    def reboot(self):
        os.kill(self._init_pid, signal.SIGRTMIN + 4)  # systemd powers off.
        self._nspawn.wait(timeout=300)
        self.sync()
        self.power_cut()
        self.boot()

    def power_cut(self):
        """Kill everything at once. Only a host with a `lossy_disk` also loses what it has not synced."""
        if self._nspawn is not None:
            # The link goes first: a dead host does not say goodbye to its peers.
            remove_link(self._link)
            if self._disk:
                self._disk.fail()  # Before the kill, as the end of the host's mounts would sync them.
            remove_cgroup(self._cgroup)
            self._nspawn.wait()
            self._nspawn = None
            if self._disk:
                self._disk.recover()

    def restore_pids_limit(self):
        """Gives new containers podman's default limit, which `podman inspect` shows as HostConfig.PidsLimit.

        Where the machine has no pids controller, one that has a limit cannot start. So build and probe images first.
        """
        self.run(f"rm {NO_PIDS_LIMIT}", "root")

    def cut_link(self):
        """Drop packets silently, as a failed switch does."""
        run("ip", "link", "set", self._link, "nomaster")

    def plug_into(self, bridge):
        run("ip", "link", "set", self._link, "master", bridge)

    def restore_link(self):
        self.plug_into(self._lab.name)
        run("ip", "neighbour", "flush", "to", self.address, "dev", self._lab.name)

    def block(self, *addresses):
        """Refuse what this host sends to these addresses, but not its answers to connections that came in."""
        rules = "".join(
            f"add rule inet lab out ip daddr {each} tcp flags == syn reject with tcp reset\n" for each in addresses
        )
        chain = "add table inet lab\nadd chain inet lab out { type filter hook output priority 0; }\n"
        self.run("nft -f -", "root", input=chain + rules)

    def kill_ssh_sessions(self):
        """Drop every SSH connection; sshd keeps listening."""
        self.run("pkill -KILL --full '^sshd(-session)?: (op|root)'", "root", check=False)

    def kept_connections(self):
        """The IDs of the `ssh` processes that the lab's controller has left connected to this host."""
        sockets = run("ss", "--tcp", "--numeric", "--processes", "dst", self.address)
        return list(map(int, re.findall(r'\("ssh",pid=(\d+)', sockets)))

    def end_kept_connections(self, with_argument=b""):
        for pid in self.kept_connections():
            with suppress(ProcessLookupError, FileNotFoundError):
                if with_argument not in Path(f"/proc/{pid}/cmdline").read_bytes():
                    continue
                process = os.pidfd_open(pid)
                signal.pidfd_send_signal(process, signal.SIGCONT)
                signal.pidfd_send_signal(process, signal.SIGTERM)
                select.select([process], [], [], 10)
                os.close(process)

    def ssh_logins(self):
        return len(re.findall(r"(?m)^Accepted \S+ for ", (self.folder / "upper" / SSHD_LOG).read_text()))

    def ssh_commands(self):
        """How many commands sshd has started since the host was made."""
        return (self.folder / "upper" / SSHD_LOG).read_text().count("Starting session: command")

    def remove(self):
        if not self._removed:
            self._removed = True  # The name and the folder may soon be another host's.
            self.end_kept_connections()
            self.power_cut()
            if self._disk:
                self._disk.close()
            remove_tree(self._folder)
            self._lab.forget(self)

    def _wait_for_sshd(self, timeout):
        deadline = time.monotonic() + timeout
        while self._nspawn.poll() is None and time.monotonic() < deadline:
            # An ARP request sent before the host's side is there is repeated only a second later.
            if (self._cgroup / "payload").exists():
                with suppress(OSError), socket.create_connection((self.address, 22), timeout=5) as connection:
                    if connection.recv(4) == b"SSH-":
                        return
            time.sleep(0.03)
        self.power_cut()
        raise LabError(f"{self.name} did not boot:\n{(self._folder / 'boot.log').read_text()}")


def _shell_path(path):
    return shlex.quote(str(path).removeprefix("~/"))
