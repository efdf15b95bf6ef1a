"""Tells the hook of a switch that was undone, and of one that has ended an incident."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ..runtime import outbox, rotation
from ..state import incidents

if TYPE_CHECKING:
    from ...shared.types.switches import Outcome, Switch


def tell(switch: Switch, outcome: Outcome) -> None:
    """It can be repeated, and never fails."""
    with suppress(Failure, OSError):
        if outcome["result"] == "committed":
            _end_incidents(switch)
        elif outcome["result"] == "down" or (outcome["restored"] and outcome["error"]):
            _tell_of_failure(switch, outcome)


def _end_incidents(switch: Switch) -> None:
    proved = {server["container"] for server in switch["start"] + switch["recheck"]}
    heirs = {old: new for new, old in switch.get("renamed_services", {}).items()}
    for name, record in switch["records"].items():
        if incidents.read(name)["open"] and (name in proved or record["state"] != "running"):
            rotation.let_in(name)
            with incidents.editing(name) as found:
                found["open"] = None
            if (heir := heirs.get(name, name)) in proved:
                release = switch["records"][heir]["release"]
                outbox.post("recovered", heir, release, f"answers again, after the {_deed(switch)}.")


def _tell_of_failure(switch: Switch, outcome: Outcome) -> None:
    culprit = (switch["culprit"] or "").removesuffix(".service")
    name = culprit if culprit in switch["records"] else next(iter(switch["records"]))
    before = switch["records_before"][name]
    release = before["release"] if before else None
    if outcome["result"] == "restored":
        text = f"was restored after the {_deed(switch)}. {outcome['error']}"
        text += f" Answering again: {', '.join(outcome['restored'])}."
        return outbox.post("restored", name, release, text, once_as=f"{switch['id']}-restored")
    with incidents.editing(name) as found:
        found["open"] = "failing"
    # The restore's own error quotes the log, which stays on the host.
    text = f"is down after the {_deed(switch)}. {outcome['error'] or 'Its trials had ended.'}"
    text += " The previous server did not come back either."
    return outbox.post("failing", name, release, text, once_as=f"{switch['id']}-down")


def _deed(switch: Switch) -> str:
    return f"{switch['action']} by {switch['who']}"
