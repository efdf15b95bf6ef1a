"""Works out a service's new record after a switch, an undo or a failure."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from ...shared.docker_terms import NEVER
from ...shared.switch_terms import request_id_of
from ..store import weights

if TYPE_CHECKING:
    from ...shared.types.hosts import ServiceStatus
    from ...shared.types.releases import Interim, Proof, Record, State
    from ...shared.types.switches import Change, InterimOrder, Switch


def blank(store: str) -> Record:
    return {
        "generation": 0,
        "store": store,
        "state": "absent",
        "release": None,
        "proof": None,
        "inputs": {},
        "passed": [],
        "rejected": {},
        "used_secrets": [],
        "undo": None,
        "takeover": None,
        "joint": None,
    }


def blank_proof() -> Proof:
    return {"container": None, "command": None, "podman": None, "figures": None, "vram": {}}


def changed(service: ServiceStatus, change: Change, store: str, switch: Switch) -> Record:
    before = service["record"] or blank(store)
    release = change["release"]
    record: Record = {**before, "generation": before["generation"] + 1, "store": store, "state": change["state"]}
    record["undo"] = switch["id"]
    if "interim" in change or change["state"] != before["state"]:
        record.pop("interim", None)
    if order := change.get("interim"):
        record["interim"] = _interim(order, change["state"], switch["who"], before.get("interim"))
    # An apply that only stops it may be one for a later name, which this host cannot run now.
    only_stops = change["state"] == "stopped" and release is not None and release["id"] == before["release"]
    if release is None or (switch["action"] == "apply" and not only_stops):
        record.pop("rolled_back_from", None)
    if release is None:
        record["store"] = before["store"]  # Its releases stay there, whatever the config says now.
        return {**record, "release": None, "proof": None, "inputs": {}, "passed": [], "takeover": None}
    record["release"] = release["id"]
    for server in switch["stop"]:
        if "docker" in server and server["unit"] in change["replaces"]:
            retired, policy = record.get("retired", {}), server["docker"]["restart"]
            # One that was only started again has the policy that Hostler gave it.
            own = retired.get(server["unit"], policy) if policy == NEVER else policy
            record["retired"] = {**retired, server["unit"]: own}
    record["used_secrets"] = sorted({*before["used_secrets"], *release["secrets"].values()})
    record["rejected"] = {key: why for key, why in before["rejected"].items() if key != release["id"]}
    if change["restart"] and switch["action"] != "resume":  # Each node resumes in a request of its own.
        record["joint"] = request_id_of(switch["id"]) if release["checks"]["node"] else None
    if before["release"] is None:
        record["takeover"] = switch["id"]
    elif switch["action"] == "rollback" and before["release"] != release["id"]:
        record["rejected"][before["release"]] = "was rolled back"
        record["passed"] = [each for each in before["passed"] if each != before["release"]]
    if change["restart"] or change["state"] != "running" or before["release"] is None:
        record["proof"], record["inputs"] = None, weights.inputs(release)
    elif before["proof"] and service["release"] and service["release"]["unit"] != release["unit"]:
        # A new deadline changes the command with which the container next starts.
        record["proof"] = {**before["proof"], "command": None}
    return record


def _interim(order: InterimOrder, state: State, who: str, earlier: Interim | None) -> Interim:
    """One that only gets another deadline keeps its beginning."""
    now = time.time()
    return {
        "state": state,
        "who": who,
        "since": earlier["since"] if earlier and earlier["state"] == state else now,
        "until": None if order["seconds"] is None else math.ceil(now + order["seconds"]),
        "error": None,
        "instead_of": order["instead_of"],
    }


def carried_on(former: Record | None, old_name: str, own: Record | None, name: str, switch: Switch) -> Record | None:
    """A renamed service's record, as if it had had the new name all along. `own` is what that name has already."""
    if former is None:
        return own
    own = own or blank(former["store"])
    record: Record = {**former, "generation": own["generation"], "rejected": {**own["rejected"], **former["rejected"]}}
    record["used_secrets"] = sorted({*own["used_secrets"], *former["used_secrets"]})
    record["other_names"] = sorted({old_name, *former.get("other_names", []), *own.get("other_names", [])} - {name})
    if switch["action"] == "rollback":
        record["rolled_back_from"] = sorted({old_name, *former.get("rolled_back_from", [])} - {name})
    return record


def proved(record: Record, proof: Proof) -> Record:
    if record["release"] is None:
        return record
    passed = [each for each in record["passed"] if each != record["release"]]
    return {**record, "proof": proof, "passed": [*passed, record["release"]]}


def taken_back(now: Record, before: Record | None) -> Record:
    record: Record = {**(before or blank(now["store"])), "generation": now["generation"] + 1}
    record["used_secrets"], record["rejected"] = now["used_secrets"], dict(now["rejected"])
    if now["release"] and now["release"] != record["release"]:
        record["rejected"][now["release"]] = "was rolled back"
    return record


def after_failure(before: Record | None, wanted: Record, culprit: bool, restored: Proof | None) -> Record:
    record: Record = {**(before or blank(wanted["store"]))}
    if culprit and wanted["release"] and wanted["release"] != record["release"]:
        record["rejected"] = {**record["rejected"], wanted["release"]: "failed"}
    if restored and record["proof"]:
        # The recorded command is kept: the restored container may name its image by ID, and the next one will not.
        record["proof"] = {**record["proof"], "container": restored["container"]}
    return record
