"""Runs a server of the machine's in a lab host's network.

It then has that host's address, as a gateway there does, and reaches nothing outside the lab.
"""

import socket
import subprocess
import tempfile
from contextlib import contextmanager

from driving import wait_until

from .timing import WrongAnswer

# With a PID namespace of its own, no worker outlives the server, nor the server this process.
_CONTAINED = ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


@contextmanager
def listening(lab, host, port, argv, folder, env):
    init = (lab.cgroup / host.name / "payload/init.scope/cgroup.procs").read_text().split()[0]
    argv = ["nsenter", "--net", f"--target={init}", *_CONTAINED, *argv]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or _is_open(host.address, port), what=f"port {port}")
            if server.poll() is not None:
                log.seek(0)
                raise WrongAnswer(f"The server for port {port} ended:\n{log.read().decode(errors='replace')}")
            yield
        finally:
            server.kill()


def _is_open(address, port):
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex((address, port)) == 0
