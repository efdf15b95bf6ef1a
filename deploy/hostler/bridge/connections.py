"""A pyinfra host's connection, as Hostler's own commands use it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from pyinfra.api.exceptions import ConnectError
from pyinfra.connectors.local import LocalConnector
from pyinfra.connectors.ssh import SSHConnector

from ..connector import OpenSSHConnector
from ..console import questions
from ..errors import HostlerError, Invalid, Unreachable
from ..remote.channels import Channel, LocalChannel, SshChannel
from ..remote.ssh.connection import twice_if_unanswered
from . import invocation

# Where pyinfra keeps a host's password, once it has asked for it.
_SUDO_PASSWORD = "prompted_sudo_password"


def use_openssh(hosts: Iterable[Any]) -> None:
    """A host that paramiko has connected logs in again with its next command."""
    for host in hosts:
        if type(host.connector) is SSHConnector:
            host.connector = OpenSSHConnector(host.state, host)


def take_over(host: Any, sudo_password: str | None) -> None:
    """For a host that is given an operation. From here on, the deploy's own operations share its connection."""
    use_openssh([host])
    invocation.stop_spinner()
    if sudo_password:
        host.connector_data[_SUDO_PASSWORD] = sudo_password


class HostConnection:
    _typed_password: str | None = None

    def __init__(self, host: Any) -> None:
        self._host = host

    @property
    def _connector(self) -> OpenSSHConnector | None:
        """None for this machine."""
        use_openssh([self._host])
        connector = self._host.connector
        if isinstance(connector, OpenSSHConnector):
            return connector
        if isinstance(connector, LocalConnector):
            return None
        raise Invalid("Hostler reaches hosts over SSH, or as @local.")

    def connect(self) -> None:
        """A command has to follow, since a kept connection may be dead."""
        if connector := self._connector:
            connector.trusts_kept_connection = True
        try:
            self._host.connect(show_errors=False, raise_exceptions=True)
        except ConnectError as error:
            raise cause_of(error) from None

    def open(self, command: str) -> Channel:
        """Hostler's commands do nothing until their request comes, and each try has an input of its own."""
        if connector := self._connector:
            return twice_if_unanswered(partial(SshChannel, connector.connection, command))
        return LocalChannel(command)

    def reconnect(self) -> None:
        if connector := self._connector:
            connector.connection.prove()

    @property
    def reconnections(self) -> int:
        connector = self._connector
        return connector.connection.reconnections if connector else 0

    @property
    def host_name(self) -> str:
        connector = self._connector
        return connector.connection.host_name if connector else "localhost"

    def sudo_password(self) -> str:
        host = self._host
        given = host.connector_data.get(_SUDO_PASSWORD) or host.data.get("_sudo_password")
        if given := given or host.state.config.SUDO_PASSWORD:
            return str(given)
        if not questions.can_ask():
            raise HostlerError(
                "sudo wants a password, and there is no terminal. Set `_sudo_password` in the inventory."
            )
        with questions.TURN:
            if HostConnection._typed_password is None:
                HostConnection._typed_password = questions.ask(f"sudo password on {host.name}: ")
        if not HostConnection._typed_password:
            raise HostlerError("sudo wants a password, and none was typed.")
        return HostConnection._typed_password


def cause_of(error: Exception) -> HostlerError:
    """Of a ConnectError."""
    return error.__cause__ if isinstance(error.__cause__, HostlerError) else Unreachable(str(error))
