"""pyinfra's `ssh_` host data, as options for `ssh`."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import Invalid
from ..remote.ssh.settings import Target

_EXTRA = "ssh_paramiko_connect_kwargs"
# The arguments of paramiko's that stand for host data.
_AS_DATA = {
    "hostname": "ssh_hostname",
    "port": "ssh_port",
    "username": "ssh_user",
    "password": "ssh_password",
    "key_filename": "ssh_key",
    "passphrase": "ssh_key_password",
    "allow_agent": "ssh_allow_agent",
    "look_for_keys": "ssh_look_for_keys",
}
_SWITCHES = {
    "compress": "Compression",
    "gss_auth": "GSSAPIAuthentication",
    "gss_deleg_creds": "GSSAPIDelegateCredentials",
}
_TIME_LIMITS = ("timeout", "banner_timeout", "auth_timeout", "channel_timeout")
_ALGORITHMS = {
    "kex": "KexAlgorithms",
    "ciphers": "Ciphers",
    "macs": "MACs",
    "keys": "HostKeyAlgorithms",
    "pubkeys": "PubkeyAcceptedKeyTypes",
}


def target(host: Any, data: Mapping[str, Any]) -> Target:
    """`data` is the connector's, which has pyinfra's defaults filled in."""
    extra = data[_EXTRA] or {}
    if unknown := sorted(extra.keys() - {*_AS_DATA, *_SWITCHES, *_TIME_LIMITS, "disabled_algorithms"}):
        raise Invalid(f"{_EXTRA} has {', '.join(unknown)}, which `ssh` cannot be given. Use the SSH config instead.")
    data = {**data, **{_AS_DATA[key]: value for key, value in extra.items() if key in _AS_DATA}}
    options = [*_of_login(data, host.state.cwd or "."), *_of_paramiko(extra)]
    # Not from `data`, where pyinfra's default would beat the SSH config.
    if strictness := host.data.get("ssh_strict_host_key_checking"):
        options.append(f"-oStrictHostKeyChecking={strictness}")
    seconds = max([host.state.config.CONNECT_TIMEOUT, *(extra.get(key) or 0 for key in _TIME_LIMITS)])
    name = data["ssh_hostname"] or host.name
    return Target(name, options, data["ssh_password"], data["ssh_key_password"], math.ceil(seconds))


def _of_login(data: Mapping[str, Any], folder: str) -> Iterator[str]:
    def path(name: str) -> str:
        return os.path.join(folder, os.path.expanduser(name))

    if data["ssh_config_file"]:
        yield from ("-F", path(data["ssh_config_file"]))
    if data["ssh_user"]:
        yield from ("-l", data["ssh_user"])
    if data["ssh_port"]:
        yield from ("-p", str(data["ssh_port"]))
    if data["ssh_known_hosts_file"]:
        yield _file_option("UserKnownHostsFile", path(data["ssh_known_hosts_file"]))
    if keys := data["ssh_key"]:
        for key in map(path, [keys] if isinstance(keys, str) else keys):
            if not os.path.isfile(key):
                raise Invalid(f"There is no key file {key}. Correct `ssh_key`.")
            yield _file_option("IdentityFile", key)
        yield "-oIdentitiesOnly=yes"
    elif not data["ssh_look_for_keys"]:
        yield "-oIdentityFile=none"
    if not data["ssh_allow_agent"]:
        yield "-oIdentityAgent=none"
    if data["ssh_forward_agent"]:
        yield "-A"


def _file_option(keyword: str, path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'-o{keyword}="{escaped}"'


def _of_paramiko(extra: Mapping[str, Any]) -> Iterator[str]:
    for key, keyword in _SWITCHES.items():
        if key in extra:
            yield f"-o{keyword}={'yes' if extra[key] else 'no'}"
    for kind, names in (extra.get("disabled_algorithms") or {}).items():
        if names and kind in _ALGORITHMS:
            yield f"-o{_ALGORITHMS[kind]}=-{','.join(names)}"
