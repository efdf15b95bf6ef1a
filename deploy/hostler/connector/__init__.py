"""A pyinfra connector over the system's own `ssh`. Every pyinfra run imports it, so importing it changes nothing."""

import random
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pyinfra.api.exceptions import ConnectError
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.util import run_local_process

from ..console import terminal
from ..errors import HostlerError, Unreachable
from ..remote.ssh.connection import Connection
from . import host_data
from .client import Client


class OpenSSHConnector(SSHConnector):  # type: ignore[misc]
    """pyinfra's own SSH connector, with its handling of sudo and its `ssh_` data, less paramiko."""

    # For a caller that is about to send a command anyway, which will show whether a kept connection is alive.
    trusts_kept_connection = False
    _was_disconnected = False

    @staticmethod
    def make_names_data(name: str) -> Iterator[tuple[str, dict[str, str], list[str]]]:
        yield name, {}, []

    @cached_property
    def connection(self) -> Connection:
        return Connection(host_data.target(self.host, self.data))

    @cached_property
    def client(self) -> Client:
        return Client(self.connection)

    def connect(self) -> None:
        """The ConnectError has Hostler's own error as its cause."""
        for tries_left in reversed(range(self.data["ssh_connect_retries"] + 1)):
            try:
                return self._connect()
            except HostlerError as error:
                if not (tries_left and isinstance(error, Unreachable)):
                    raise ConnectError(terminal.safe("\n  | ".join([error.message, *error.log]))) from error
            time.sleep(random.uniform(*(self.data[f"ssh_connect_retry_{end}_delay"] for end in ("min", "max"))))

    def _connect(self) -> None:
        if self._was_disconnected:  # As around a reboot.
            self.connection.start_afresh()
        self.connection.master()
        if not self.trusts_kept_connection:
            self.connection.prove_if_idle()

    def disconnect(self) -> None:
        """The connection stays for the next run."""
        self._was_disconnected = True

    def get_file_transfer_connection(self) -> Client:
        return self.client

    def check_can_rsync(self) -> None:
        if not shutil.which("rsync"):
            raise NotImplementedError("files.rsync needs rsync on this machine. Install it.")

    def rsync(self, src: str, dest: str, flags: Iterable[str], print_output: bool = False, **arguments: Any) -> bool:
        """As in pyinfra's own, the shell expands `src`, `dest` and `flags`."""
        as_user = ["-u", arguments["_sudo_user"]] if arguments.get("_sudo_user") else []
        program = shlex.join(["sudo", *as_user, "rsync"] if arguments.get("_sudo") else ["rsync"])
        rsync = shlex.join(["rsync", "--rsh", shlex.join(self.client.ssh_command()), "--rsync-path", program])
        code, output = run_local_process(
            f"{rsync} {' '.join(flags)} {src} host:{dest}",
            print_output=print_output,
            print_prefix=self.host.print_prefix,
        )
        if code:
            raise OSError(output.stderr)
        return True
