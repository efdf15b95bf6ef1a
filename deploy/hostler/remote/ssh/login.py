"""Has `ssh` log in and stay in the background, and says why if it cannot."""

import os
import shlex
import tempfile
import time
from collections.abc import Sequence

from ...console import questions
from ...console.activity import ACTIVITY
from ...errors import NoLogin
from . import prompts
from .multiplexing import Master
from .process import Process
from .settings import Settings, Target, messages

# For the whole login, which may wait for somebody's approval. sshd's own limit is 120 s, unless it is changed.
_LOGIN_SECONDS = 300
# A proxy's own login comes before the host's first word.
_PROXY_SECONDS = 60
_KEEPALIVE_SECONDS = 15
# A login that takes longer may be waiting for the user, who then has to see what ssh says.
_QUIET_SECONDS = 3


def log_in(target: Target, settings: Settings, path: str, persist: str) -> Master:
    """`persist` is for ControlPersist."""
    # With ControlPersist, ssh hides a proxy's errors unless it is verbose.
    options = ["-v", "-M", "-N", "-S", path.replace("%", "%%"), f"-oControlPersist={persist}"]
    options += ["-oClearAllForwardings=yes", "-oRemoteCommand=none", *_defaults(target, settings)]
    with tempfile.NamedTemporaryFile() as log, prompts.answering(target, settings) as variables:
        # With nobody to ask, a jump host must not wait on /dev/tty.
        with Process(target.argv(*options), os.devnull, log.name, variables, questions.can_ask()) as process:
            master = _await_master(process, target, path, log.name)
        if master is None:
            said = _said(log.name)
            raise NoLogin(_explain(target, settings, "\n".join(said)), said[-5:])
    master.heard = time.time()
    return master


def _defaults(target: Target, settings: Settings) -> list[str]:
    """Each only where the user has not chosen."""
    values, options = settings.values, []
    if settings.is_unset("stricthostkeychecking"):
        options.append("-oStrictHostKeyChecking=accept-new")
    if values["connecttimeout"] == "none":
        proxy_seconds = _LOGIN_SECONDS if questions.can_ask() else _PROXY_SECONDS
        options.append(f"-oConnectTimeout={max(target.connect_seconds, proxy_seconds if settings.proxy else 0)}")
    if settings.is_unset("serveraliveinterval") and values["serveralivecountmax"] == "3":
        # ssh applies these to the login too.
        options += [f"-oServerAliveInterval={_KEEPALIVE_SECONDS}"]
        options += [f"-oServerAliveCountMax={_LOGIN_SECONDS // _KEEPALIVE_SECONDS}"]
    # With nobody to ask, ssh would try empty passwords, and sshd punishes those.
    if target.password or target.passphrase:
        options += ["-oBatchMode=no", "-oNumberOfPasswordPrompts=1"]
    elif not (questions.can_ask() or prompts.has_own_helper()):
        options.append("-oBatchMode=yes")
    return options


def _await_master(process: Process, target: Target, path: str, log: str) -> Master | None:
    """The process ends when it has logged in. It does not if another run has taken the path meanwhile."""
    began, shown = time.monotonic(), 0
    while True:
        has_ended, waited = process.wait(0.5) is not None, time.monotonic() - began
        if (master := Master.at(path)) or has_ended:
            return master
        if waited > _LOGIN_SECONDS:
            raise NoLogin(f"SSH did not log in within {_LOGIN_SECONDS} s.", _said(log)[-5:])
        if waited > _QUIET_SECONDS and not questions.is_asking():
            for line in _said(log)[shown:]:
                ACTIVITY.say(target.name, line)
                shown += 1


def _said(log: str) -> Sequence[str]:
    with open(log, errors="replace") as file:
        return messages(file.read())


def _explain(target: Target, settings: Settings, said: str) -> str:
    """ssh tells causes apart only in its words. Those only choose the advice."""
    values, login = settings.values, f"`{shlex.join(['ssh', *target.options, target.name])}`"
    address, port = values["hostname"], values["port"]
    entry = values.get("hostkeyalias") or (address if port == "22" else f"[{address}]:{port}")
    is_mute = "exchange_identification" in said or "banner exchange" in said
    if settings.proxy and (is_mute or "closed by UNKNOWN" in said):
        way = f"the jump host {values['proxyjump']}" if "proxyjump" in values else "its ProxyCommand"
        return f"There is no way through {way}. Check that {login} works."
    if "REVOKED" in said or "revoked by file" in said:
        return f"known_hosts marks the host key of {entry} as revoked. Give that host a new key."
    if "IDENTIFICATION HAS CHANGED" in said:
        return (
            f"The host key of {entry} has changed, so the connection was refused. Check its fingerprint on the "
            f"host itself. If the change is expected, run `ssh-keygen -R {shlex.quote(entry)}` and then {login}."
        )
    if "Host key verification failed" in said:
        return (
            f"The host key of {entry} is not in known_hosts, and StrictHostKeyChecking does not allow a new one. "
            f"Check its fingerprint, and add it with `ssh -o StrictHostKeyChecking=ask {target.name}`."
        )
    if "Permission denied (" in said or "authentication failures" in said:
        what = "Neither a key nor `ssh_password`" if target.password else "No key"
        return f"{what} was accepted. Check that {login} works; a key with a passphrase needs `ssh-add`."
    if is_mute:
        return f"The port accepts connections, and no SSH server answers on it. Check that {login} works."
    return f"SSH could not connect. Check that {login} works."
