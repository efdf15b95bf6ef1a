"""`rollout.before` and `rollout.after`: the user's commands around each host's switch."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ...console import credentials, interruption, terminal
from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable
from ..fleet.host import Host, any_failed
from .order import Order

Hook = Literal["before", "after"]
Result = Literal["switched", "restored", "untouched", "down", "unknown"]
_MOST_SECONDS = 3600
_QUOTED_LINES = 10


@contextmanager
def around(root: Path, orders: Mapping[Host, Order]) -> Iterator[bool]:
    """Gives whether the hosts may switch. Each whose `before` has passed gets its `after`, however the switch ends."""
    begun: dict[Host, int] = {}
    for host, order in orders.items():
        if error := _run(root, host, order, "before", {}):
            _fail(host, HostlerError(f"{error.message} The host was not touched.", error.log))
            break
        begun[host] = len(host.outcomes)
    may_switch = len(begun) == len(orders)
    waiting = [host.name for host in begun if _command(host, orders[host], "after")]
    reminders = [f"`rollout.after` has not run for {terminal.safe(name)}." for name in waiting]
    interruption.LEFT_UNDONE += reminders
    yield may_switch
    for reminder in reminders:
        interruption.LEFT_UNDONE.remove(reminder)
    for host, earlier in begun.items():
        result = _result(host, earlier, any_failed(orders)) if may_switch else "untouched"
        if orders[host].action == "uninstall" and result == "switched":
            continue  # It has no server left to put back in a proxy.
        if error := _run(root, host, orders[host], "after", {"HOSTLER_RESULT": result}):
            _fail(host, HostlerError(f"{error.message} Your proxy may still have the host out.", error.log))


def _fail(host: Host, error: HostlerError) -> None:
    """An earlier error says more about the server, and so sets the exit code."""
    if host.error:
        ACTIVITY.say(host.name, "\n  | ".join([error.message, *error.log]), "red")
    host.error = host.error or error


def _result(host: Host, earlier: int, has_failed: bool) -> Result:
    outcomes = host.outcomes[earlier:]
    if isinstance(host.error, Unreachable) or (has_failed and not outcomes):
        return "unknown"
    results = {each["result"] for each in outcomes}
    if "down" in results:
        return "down"
    if "restored" in results or any(each["switch"] in host.taken_back for each in outcomes):
        return "restored"
    return "switched" if "committed" in results else "untouched"


def _command(host: Host, order: Order, hook: Hook) -> Sequence[str]:
    return getattr(host.declared.config.rollout, hook) if order.takes_a_server_down else []


def _run(root: Path, host: Host, order: Order, hook: Hook, more: Mapping[str, str]) -> HostlerError | None:
    if not (words := _command(host, order, hook)):
        return None
    variables = {"HOSTLER_HOST": host.name, "HOSTLER_SERVICES": " ".join(order.services), **more}
    with ACTIVITY.task(host.name) as progress:
        progress(hook, f"running `rollout.{hook}`")
        try:
            done = subprocess.run(
                ["sh", "-c", *words] if len(words) == 1 else words,
                cwd=root,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_MOST_SECONDS,
                check=False,
            )
        except OSError as error:
            return HostlerError(f"`rollout.{hook}` cannot be started: {error.strerror}.")
        except subprocess.TimeoutExpired:
            return HostlerError(f"`rollout.{hook}` did not end within {_MOST_SECONDS} s.")
    lines = credentials.hide(done.stdout.decode(errors="replace")).splitlines()[-_QUOTED_LINES:]
    return HostlerError(f"`rollout.{hook}` ended with exit code {done.returncode}.", lines) if done.returncode else None
