"""pyinfra's SSH connections, with the settings and the time limits that it lacks."""

import logging
import shlex
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import gevent
import gevent.lock
from pyinfra.api.exceptions import ConnectError, PyinfraError
from pyinfra.connectors import sshuserclient
from pyinfra.connectors.local import LocalConnector
from pyinfra.connectors.ssh import SSHConnector

from ..errors import HostlerError, Invalid, Unreachable
from ..remote import known_hosts
from ..remote.channels import Channel, LocalChannel
from . import password_prompt, ssh_config, ssh_jump

_CONNECT_SECONDS = 20
_ANSWER_SECONDS = 300
_KEEPALIVE_SECONDS = 15
# paramiko logs a traceback for each connection that fails, and the failure is reported anyway.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)
sshuserclient.client.get_host_keys = known_hosts.KnownHosts
_policy_named = sshuserclient.client.get_missing_host_key_policy
sshuserclient.client.get_missing_host_key_policy = lambda name: known_hosts.UnlessRevoked(_policy_named(name))
_POLICIES = {"true": "yes", "false": "no"}


class HostConnection:
    _typed_password: str | None = None
    _asking = gevent.lock.RLock()

    def __init__(self, host: Any) -> None:
        self._host = host
        self._address: tuple[str, int] = host.name, 22
        # The name under which known_hosts lists it.
        self._entry: str = host.name
        self.reconnections = 0
        self._reconnecting = gevent.lock.RLock()

    def connect(self) -> None:
        host = self._host
        if not isinstance(host.connector, SSHConnector | LocalConnector):
            raise Invalid("Hostler reaches hosts over SSH, or as @local.")
        is_new = isinstance(host.connector, SSHConnector) and not host.connected
        settings = self._follow_config() if is_new else {}
        jumps = settings.get("proxyjump")
        # On a terminal, connecting can wait for a yes to a new host key, or for a jump host's questions.
        may_wait = is_new and _can_ask() and (jumps or host.connector.data["ssh_strict_host_key_checking"] == "ask")
        limit = max(_ANSWER_SECONDS if may_wait else _CONNECT_SECONDS, 2 * host.state.config.CONNECT_TIMEOUT)
        try:
            with gevent.Timeout(limit, TimeoutError):
                self._open_way(settings)
                host.connect(show_errors=False, raise_exceptions=True)
        except TimeoutError:
            raise Unreachable(f"SSH did not connect within {limit} s.") from None
        except (ConnectError, PyinfraError) as error:
            raise Unreachable(self._explain(error)) from None
        if transport := self._transport:
            transport.set_keepalive(_KEEPALIVE_SECONDS)
            with suppress(AttributeError, OSError):  # A proxy is no TCP socket.
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _follow_config(self) -> dict[str, Any]:
        """Takes from the SSH config what pyinfra would get wrong. Returns the host's settings."""
        data = self._host.connector.data
        name = data["ssh_hostname"] or self._host.name
        found = ssh_config.lookup(data["ssh_config_file"], name)
        address, port = self._address = found.get("hostname", name), int(data["ssh_port"] or found.get("port", 22))
        self._entry = found.get("hostkeyalias") or (address if port == 22 else f"[{address}]:{port}")
        # pyinfra's default, accept-new, would beat the SSH config.
        setting = self._host.data.get("ssh_strict_host_key_checking")
        setting = str(found.get("stricthostkeychecking", "accept-new") if setting is None else setting).lower()
        setting = _POLICIES.get(setting, setting)
        data["ssh_strict_host_key_checking"] = "yes" if setting == "ask" and not _can_ask() else setting
        return found

    def _open_way(self, settings: dict[str, Any]) -> None:
        """paramiko looks a key up by what it connects to. So for an alias it gets that name, and an open socket."""
        given: dict[str, Any] = {"port": 22} if "hostkeyalias" in settings else {}
        if jumps := settings.get("proxyjump"):
            file = self._host.connector.data["ssh_config_file"]
            given["sock"] = ssh_jump.open_socket(jumps, *self._address, file, _can_ask())
        elif given and not settings.get("proxycommand"):
            try:
                given["sock"] = socket.create_connection(self._address)
            except OSError as error:
                raise ConnectError(f"Could not connect ({error})") from None
        if given:
            data = self._host.connector.data
            data["ssh_paramiko_connect_kwargs"] = {**(data["ssh_paramiko_connect_kwargs"] or {}), **given}

    def _explain(self, failure: Exception) -> str:
        """paramiko and pyinfra tell most causes apart only in their words. Those only choose the advice."""
        error, entry = str(failure), self._entry
        login = f"`ssh {self._host.name}`"
        if "No host key for" in error:
            return (
                f"The host key of {entry} is not in known_hosts, and StrictHostKeyChecking does not allow a new one. "
                f"Check its fingerprint, and add it with `ssh -o StrictHostKeyChecking=ask {self._host.name}`."
            )
        if isinstance(failure.__context__, known_hosts.Revoked):
            return f"known_hosts marks the host key of {entry} as revoked. Give that host a new key."
        if "does not match" in error:
            return (
                f"The host key of {entry} has changed, so the connection was refused. Check its fingerprint on the "
                f"host itself. If the change is expected, run `ssh-keygen -R {shlex.quote(entry)}` and then {login}."
            )
        if "Authentication" in error or "No authentication methods" in error or "encrypted" in error:
            return f"{error}. No key was accepted. Check that {login} works; a key with a passphrase needs `ssh-add`."
        if "No existing session" in error or "banner" in error:
            return f"{error}. The port accepts connections, and no SSH server answers on it. Check that {login} works."
        return f"{error}. Check that {login} works."

    @property
    def _transport(self) -> Any:
        client = getattr(self._host.connector, "client", None)
        return client.get_transport() if client else None

    def open(self, command: str) -> Channel:
        if isinstance(self._host.connector, LocalConnector):
            return LocalChannel(command)
        if not (self._transport and self._transport.is_active()):
            self.reconnect()
        with gevent.Timeout(_KEEPALIVE_SECONDS, TimeoutError):
            channel = self._transport.open_session()
            channel.set_combine_stderr(True)
            channel.exec_command(command)
        opened: Channel = channel
        return opened

    def reconnect(self) -> None:
        """Jobs that lose one connection together share the next."""
        lost = self._transport
        with self._reconnecting:
            if self._transport is lost or not self._host.connected:
                if lost:
                    lost.close()
                self._host.connected = False
                self.reconnections += 1
                self.connect()

    def sudo_password(self) -> str:
        if given := self._host.data.get("_sudo_password") or self._host.state.config.SUDO_PASSWORD:
            return str(given)
        if not _can_ask():
            raise HostlerError(
                "sudo wants a password, and there is no terminal. Set `_sudo_password` in the inventory."
            )
        with self._asking:
            if HostConnection._typed_password is None:
                from ..console.activity import ACTIVITY

                ACTIVITY.close()
                HostConnection._typed_password = password_prompt.ask(f"sudo password on {self._host.name}: ")
        if not HostConnection._typed_password:
            raise HostlerError("sudo wants a password, and none was typed.")
        return HostConnection._typed_password


def _can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def mark(state: Any, reached: Iterable[Any], lost: Iterable[Any]) -> None:
    """Unlike pyinfra's own bookkeeping, this neither prompts nor ends the run."""
    for host in reached:
        state.activate_host(host)
    state.failed_hosts.update(lost)
