"""The end of a stop for a time: what the host asks of itself, and what it notes if that fails."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ...shared import documents
from ...shared.failure import Failure
from ...shared.switch_terms import deadline_of, stands_in, turning
from ..runtime import outbox
from ..state import deployed, incidents, ledgers
from ..store import stores
from .composing import Composer

if TYPE_CHECKING:
    from ...shared.types.releases import Record, State
    from ...shared.types.switches import Change, Outcome, SwitchRequest

WHO = "the host's own timer"
_MOST_STARTS = 2


def due() -> dict[str, Record]:
    now = time.time()
    return {name: each for name, each in deployed.records().items() if (until := deadline_of(each)) and until <= now}


def vet(name: str) -> SwitchRequest | None:
    """The request that starts a service that is due, unless something is in its way."""
    try:
        request = _request_for(name)
        Composer(request["id"], request).change(request["switches"][0])
    except (Failure, OSError) as error:
        _note_failure([name], Failure.of(error).message, is_final=False)
        return None
    return request


def may_begin(name: str) -> bool:
    """Counts a start before it is made, since one that takes the host down leaves no outcome."""
    record = due()[name]
    starts = record["interim"].get("starts", 0)
    if starts >= _MOST_STARTS:
        _note_failure([name], f"Its start was cut off {starts} times, by a reboot or a kill.", is_final=True)
        return False
    record["interim"]["starts"] = starts + 1
    documents.save(ledgers.path_of(f"services/{name}"), record)
    return True


def note(outcome: Outcome) -> None:
    if outcome["result"] != "committed":
        _note_failure(list(outcome["services"]), outcome["error"] or "", is_final=outcome["result"] != "refused")


def _request_for(name: str) -> SwitchRequest:
    """One switch. It also stops what runs in the service's place, and starts the others that were stopped for that."""
    waiting = due()
    record = waiting[name]
    stores.require_present(record["store"])
    leaving = {other: each for other, each in deployed.records().items() if stands_in(each, name, record)}
    changes = [_change(other, each, "stopped", f"{name} comes back") for other, each in leaving.items()]
    for other, each in waiting.items():
        if other == name or any(stands_in(stand_in, other, each) for stand_in in leaving.values()):
            changes.append(_change(other, each, "running", f"the stop by {each['interim']['who']} has run out"))
    return {
        "id": os.urandom(4).hex(),
        "who": WHO,
        "action": "resume",
        "store": record["store"],
        "switches": [changes],
        "undo": [],
        "secrets": {},
        "soak": 0,
        "drain": {},
        "is_joint": False,
    }


def _change(name: str, record: Record, state: State, reason: str) -> Change:
    release = deployed.current_release(name, record)
    if release is None:
        raise Failure(f"Release {record['release']} of {name} is no longer in the store.")
    return turning(release, record, state, reason, [])


def _note_failure(names: list[str], error: str, is_final: bool) -> None:
    """A server that has started and failed is not tried again, since restart loops have wedged GPUs."""
    for name, record in due().items():
        interim = record["interim"]
        if name not in names or (interim["error"] == error and not is_final):
            continue
        if is_final or not interim["error"]:
            ending = "It stays stopped." if is_final else "The host keeps trying."
            text = f"did not start at the end of the stop by {interim['who']}. {error} {ending}"
            outbox.post("failing", name, record["release"], text, once_as=f"{name}-{interim['until']}-{is_final}")
            with incidents.editing(name) as found:
                found["open"] = "failing"
        interim["error"], interim["until"] = error, None if is_final else interim["until"]
        documents.save(ledgers.path_of(f"services/{name}"), record)
