"""SSH as a test sets it up: a config of its own, an agent, and further sshds on a lab host."""

import itertools
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from driving.project import wait_until
from lab.bases import base_tree
from lab.provision import SSHD_LOG

_PORTS = itertools.count(2200)


@contextmanager
def ssh_agent(*keys):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket = Path(folder, "s")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(socket.exists)
                subprocess.run([shutil.which("ssh-add"), "-q", *keys], env={"SSH_AUTH_SOCK": socket}, check=True)
                yield str(socket)
            finally:
                process.terminate()


def start_sshd(host, *settings):
    """Returns its port. It has no penalties unless they are asked for, as tests fail logins on purpose."""
    port = next(_PORTS)
    options = [f"-o{each}" for each in (*settings, "PerSourcePenalties=no", "PidFile=none")]
    host.run(shlex.join(["/usr/sbin/sshd", "-p", str(port), "-E", f"/{SSHD_LOG}", *options]), "root")
    return port


class OwnSsh:
    """The `ssh` on a project's PATH. It is the lab hosts' own OpenSSH, which is newer than the machine's."""

    def __init__(self, lab, project, folder):
        self.folder, self.known_hosts, self.key = folder, folder / "known_hosts", lab.controller.key
        self._project = project
        tree = base_tree("podman")
        libraries = tree / "usr/lib/x86_64-linux-gnu"
        program = [folder / "loader/ssh", "--argv0", folder / "ssh", "--library-path", libraries]
        program += [tree / "usr/bin/ssh", "-F", folder / "config"]
        (folder / "loader").mkdir(parents=True)
        (folder / "loader/ssh").symlink_to(libraries / "ld-linux-x86-64.so.2")  # So that the process is called ssh.
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n')
        (folder / "ssh").chmod(0o755)
        project.env["PATH"] = f"{folder}:{project.env['PATH']}"

    def configure(self, text, key=True):
        """Names that `text` gives no address lead to the loopback."""
        rest = f"Match all\nHostName 127.0.0.1\nUser op\nUserKnownHostsFile {self.known_hosts}\n"
        rest += f"IdentityFile {self.key if key else 'none'}\n"
        (self.folder / "config").write_text(f"{text}\n{rest}")

    def run(self, *words):
        return subprocess.run(
            [self.folder / "ssh", *words],
            env=self._project.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def reaches(self, name):
        """The host that plain ssh gets to."""
        done = self.run("-oStrictHostKeyChecking=accept-new", "-oBatchMode=yes", name, "hostname")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()
