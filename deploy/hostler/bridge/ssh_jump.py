"""ProxyJump, through OpenSSH. pyinfra's own misreads a jump host's port, and prompts where there is no terminal."""

import socket
import subprocess
import tempfile

import gevent

from ..errors import Unreachable


def open_socket(jumps: str, address: str, port: int, config_file: str | None, may_prompt: bool) -> socket.socket:
    """Returns once the host's sshd has sent its banner. ssh ends when the socket is closed."""
    earlier, _, last = jumps.rpartition(",")
    argv = ["ssh", "-W", f"[{address}]:{port}"]
    argv += ["-F", config_file] if config_file else []
    argv += ["-J", earlier] if earlier else []
    argv += [] if may_prompt else ["-o", "BatchMode=yes"]
    argv += ["--", f"ssh://{last}" if ":" in last and "://" not in last else last]
    near, far = socket.socketpair()
    with far, tempfile.TemporaryFile("w+", errors="replace") as log:
        far.setblocking(True)
        try:
            process = subprocess.Popen(argv, stdin=far.fileno(), stdout=far.fileno(), stderr=log)
        except OSError as error:
            near.close()
            raise Unreachable(f"ProxyJump needs OpenSSH's `ssh`: {error.strerror}. Install it.") from None
        far.close()
        try:
            if not near.recv(1, socket.MSG_PEEK):
                log.seek(0)
                message = f"There is no way through the jump host {jumps}. Check that `ssh` reaches it, and the host."
                raise Unreachable(message, log.read().splitlines()[-5:])
        except BaseException:
            near.close()
            process.terminate()
            raise
        finally:
            gevent.spawn(process.wait)
    return near
