"""Asks one host to switch, and learns how it ended."""

import getpass
import secrets
import socket
from contextlib import suppress

from ...errors import Down, HostlerError, Unreachable
from ...preflight import causes
from ...remote import jobs
from ...shared import actions
from ...shared.gateway_terms import DRAIN_SECONDS
from ...shared.switch_terms import switch_job
from ...shared.types.progress import Progress
from ...shared.types.switches import Outcome, SwitchRequest
from ..fleet.host import Host
from .order import Order


def who(host: Host) -> str:
    user = "someone"
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    here = f"{user}@{socket.gethostname()}"
    return f"{host.plan.snapshot['login']} ({here})" if host.declared.config.run_as else here


def request_for(host: Host, order: Order, soak: float, shared_id: str | None = None) -> SwitchRequest:
    return {
        "id": shared_id or secrets.token_hex(4),
        "who": who(host),
        "action": order.action,
        "store": host.declared.config.store,
        "switches": order.switches,
        "undo": order.undo,
        "secrets": order.secrets,
        "soak": soak,
        "drain": _drains(host, order),
        "is_joint": shared_id is not None,
    }


def _drains(host: Host, order: Order) -> dict[str, float]:
    """A host knows by itself whether a gateway sends it requests, but not whether the user's own proxy does."""
    config = host.declared.config
    default = DRAIN_SECONDS if config.rollout.before else None
    limits = {name: default if each.drain is None else each.drain for name, each in config.services.items()}
    for changes in order.switches:
        # The requests of a wedged server never end. A switch has one limit, so a sound server in it keeps the wait.
        if all(host.plan.is_wedged(each["service"]) for each in changes):
            limits |= {each["service"]: 0 for each in changes}
    return {
        each: limit
        for name, limit in limits.items()
        if limit is not None
        for each in (*host.declared.former_names(name), name)
    }


def vet(host: Host, order: Order) -> None:
    request: SwitchRequest = {**request_for(host, order, 0), "secrets": dict.fromkeys(order.secrets, "")}
    host.link.call(actions.VET_SWITCH, request)


def recover(host: Host, progress: Progress) -> None:
    name = f"recover-{secrets.token_hex(4)}"
    jobs.run(host.link, name, actions.RECOVER, name, progress, background=False)


def switch(host: Host, order: Order, soak: float, progress: Progress, shared_id: str | None = None) -> None:
    """Raises unless every switch of the order was committed."""
    try:
        outcomes = _run(host, request_for(host, order, soak, shared_id), progress)
    except Unreachable:
        raise
    except HostlerError:
        _ask_what_serves(host, order)
        raise
    if not outcomes or outcomes[-1]["result"] == "down" or "unfinished" in outcomes[-1]:
        _ask_what_serves(host, order)
    for outcome in outcomes:
        for what, place in outcome["aside"].items():
            progress("note", f"{what} is kept as {place}")
    if outcomes and outcomes[-1]["result"] != "committed":
        raise _failure(outcomes[-1], _cause(host, outcomes[-1]))
    if outcomes and "unfinished" in outcomes[-1]:
        raise HostlerError(f"The change has passed and is in effect.{still_to_do(outcomes[-1])}")
    if len(outcomes) < len(order.switches) + len(order.undo):
        raise HostlerError("The switch was cut off before it had changed the rest. Apply again.")


def _ask_what_serves(host: Host, order: Order) -> None:
    with suppress(HostlerError):
        host.serving = host.link.call(actions.READ_RUNNING_RELEASES, [change["service"] for change in order.changes])


def still_to_do(outcome: Outcome) -> str:
    cause = outcome.get("unfinished")
    return f"\nThe host could not finish that switch, and keeps trying. {cause}" if cause else ""


def _run(host: Host, request: SwitchRequest, progress: Progress) -> list[Outcome]:
    host.was_switched = True
    try:
        outcomes = jobs.run(host.link, switch_job(request["id"]), actions.SWITCH, request, progress, background=False)
    except jobs.JobDied as error:
        progress("note", error.message)
        outcomes = outcomes_after_death(host, request["id"], progress)
    host.outcomes += outcomes
    return outcomes


def outcomes_after_death(host: Host, request_id: str, progress: Progress) -> list[Outcome]:
    mishap = None
    try:
        recover(host, progress)
    except Unreachable:
        raise
    except HostlerError as error:
        mishap = error  # On a full or read-only disk no job starts, and the outcome may be known all the same.
    outcomes = host.link.call(actions.READ_OUTCOMES, request_id)
    if mishap and not outcomes:
        raise mishap
    return outcomes


def confirm_from_controller(host: Host, order: Order, progress: Progress) -> None:
    """Runs the smoke check once more, from outside. Nodes are skipped: a group's head gets it before the commit."""
    from ...remote import http
    from ...shared.smoke.patience import Busy

    for change in order.changes:
        if (
            change["release"]
            and change["restart"]
            and change["state"] == "running"
            and not change["release"]["checks"]["node"]
        ):
            progress("smoke", f"{change['service']}, from the controller")
            try:
                http.check_server(host.link, change["release"]["checks"], change["service"], progress)
            except Busy as busy:
                progress("note", f"{change['service']}, from the controller: {busy} It is kept.")
            except Unreachable as error:
                raise Unreachable(f"{change['service']} passed on the host. {error.message}") from None
            except HostlerError as error:
                message = f"{change['service']} passed on the host, and failed from the controller. {error.message}"
                raise HostlerError(message) from None


def has_changed(host: Host) -> bool:
    return any(each["result"] == "committed" and each["switch"] not in host.taken_back for each in host.outcomes)


def can_take_back(host: Host, order: Order) -> list[str]:
    """This run's switches that were committed and not undone, latest first."""
    return [
        outcome["switch"]
        for outcome in reversed(host.outcomes[host.settled_outcomes :])
        if outcome["switch"] not in host.taken_back
        and outcome["result"] == "committed"
        and not _only_healed(host, order, outcome)
    ]


def _only_healed(host: Host, order: Order, outcome: Outcome) -> bool:
    """Such a switch changed no release. Undoing it would only stop a server or bring a hand edit back."""
    states = {change["service"]: change["state"] for change in order.changes}

    def is_as_before(name: str, release: str | None) -> bool:
        plan = host.plan.services.get(name)
        if plan is None:
            return False  # A name that the switch has given up.
        record, service = plan.status["record"], plan.inputs.service
        same = record is not None and (record["release"], record["state"]) == (release, states.get(name))
        return same and not plan.replaces and not service.nodes

    return all(is_as_before(name, release) for name, release in outcome["services"].items())


def _cause(host: Host, outcome: Outcome) -> str | None:
    plans = [plan for name, plan in host.plan.services.items() if name in outcome["services"] and plan.wanted]
    return causes.explain(outcome["log"], [each for plan in plans for each in plan.inputs.engine.log_signatures])


def _failure(outcome: Outcome, cause: str | None) -> HostlerError:
    error, restored = outcome["error"] or "", ", ".join(outcome["restored"])
    if outcome["result"] == "refused":
        return HostlerError(f"{error} No server was stopped.", outcome["log"], outcome.get("error_kind"))
    if cause:
        error += f"\n{cause}"
    if outcome["result"] == "down":
        return Down(
            f"{error}\nThe previous server did not come back either: {outcome['restore_error']} "
            f"It is left to its restart policy; see `hostler logs`.{still_to_do(outcome)}",
            outcome["log"],
        )
    ending = f"Restored and answering: {restored}." if restored else "It was stopped again."
    ending = f"{ending} {outcome['restore_error'] or ''}".strip()
    return HostlerError(f"{error}\n{ending}{still_to_do(outcome)}", outcome["log"], outcome.get("error_kind"))


def acknowledge(host: Host) -> None:
    seen = [outcome["switch"] for outcome in [*host.plan.snapshot["unreported"], *host.outcomes]]
    if seen and not isinstance(host.error, Unreachable):
        with suppress(Unreachable):
            host.link.call(actions.ACKNOWLEDGE, seen)
