"""Makes a switch that has passed permanent. Every step can be repeated, so a cut-off commit is simply done again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from ...shared import disk, documents, store_paths
from ...shared.concealing import conceal
from ...shared.failure import Failure
from ..runtime import docker, podman, secrets, unit_files
from ..state import history, ledgers, prepared
from ..system import systemd
from . import announcing, docker_servers, draining, journal, overrides, records, resume_timer, room, servers
from .proving import Trial

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Outcome, Switch, SwitchResult


def write(switch: Switch) -> None:
    """Writes the units, entrypoints and records: everything that a boot reads."""
    for path, place in switch["aside"].items():
        if disk.capture(place) is None:
            disk.put(place, switch["files_before"][path])
    for release in switch["releases"]:
        store = switch["records"][release["service"]]["store"]
        disk.put(store_paths.release_file(store, release["service"], release["id"]), documents.as_file(release))
    # Entrypoints first and removals last, so that a boot in between finds some unit that can start.
    for path, content in sorted(
        switch["files"].items(), key=lambda item: (item[1] is None, not item[0].endswith(".sh"))
    ):
        disk.put(path, content)
    proofs = {server["unit"]: server["proof"] for server in switch["start"] + switch["recheck"] if server["release"]}
    for name, record in switch["records"].items():
        proof = proofs.get(f"{name}.service")
        documents.save(ledgers.path_of(f"services/{name}"), records.proved(record, proof) if proof else record)
        prepared.discard(name)
    history.keep(switch)


def keep_late_edits(switch: Switch) -> None:
    """Moves aside the edits that were made while the server loaded, like those made before the switch."""
    for path, wanted in switch["files"].items():
        found = disk.capture(path)
        if found and found not in (wanted, switch["files_before"][path]):
            switch["files_before"][path] = found
            switch["aside"].setdefault(path, unit_files.place_aside(switch["id"], path))


def _hand_over(switch: Switch) -> None:
    """Replaces the trial's temporary definitions with the installed units, which restart a server that dies."""
    room.require_for_reload()
    for server in switch["start"]:
        overrides.remove(server["unit"])
    systemd.reload()


def complete(switch: Switch) -> Outcome:
    return close(switch, outcome_of(switch, "committed"), _hand_over)


def resume(switch: Switch, progress: Progress) -> Outcome:
    """Finishes a commit that was cut off. A reboot may have started old units whose files were not yet replaced."""
    outcome = outcome_of(switch, "committed")
    try:
        journal.save(switch)
        write(switch)
        _hand_over(switch)
    except (Failure, OSError) as error:
        for server in switch["start"]:
            if overrides.exists(server["unit"]):
                servers.leave_running(server["unit"])  # Until the hand-over, nothing else restarts it.
        return put_off(switch, outcome, error)
    starting = [server["unit"] for server in switch["start"]]
    try:
        leaving = [server for server in switch["stop"] if server["unit"] not in starting and "docker" not in server]
        draining.clear(switch, leaving, progress)
        for server in leaving:
            servers.halt(server)
        docker_servers.halt_what_units_started(switch)
        for server in switch["start"]:
            running = podman.container(server["container"]) if server["container"] else None
            trial = Trial(server, progress)
            if "docker" in server:
                docker_servers.start(server)
            elif not (running and running["running"] and running["release"] == server["release"]):
                draining.clear(switch, [server], progress)
                servers.halt(server)
                servers.start(server)
            trial.prove()
    except docker.Unavailable as outage:
        return put_off(switch, outcome, outage)
    except Failure as failure:
        outcome = outcome_of(switch, "down", Failure(f"It had passed, and fails after a reboot. {failure.message}"))
    return close(switch, outcome)


def close(switch: Switch, outcome: Outcome, last_step: Callable[[Switch], None] | None = None) -> Outcome:
    announcing.tell(switch, outcome)
    try:
        if last_step:
            last_step(switch)
        resume_timer.follow_records()
        history.note(switch, outcome)
        journal.end()
    except (Failure, OSError) as error:
        return put_off(switch, outcome, error)
    return outcome


def put_off(switch: Switch, outcome: Outcome, error: Exception) -> Outcome:
    """For when the servers are settled but the files cannot be finished. The journal stays, so recovery retries."""
    outcome = {**outcome, "unfinished": Failure.of(error).message}
    journal.hold_over(switch, outcome)
    return outcome


def outcome_of(switch: Switch, result: SwitchResult, failure: Failure | None = None) -> Outcome:
    failure = failure and concealed(switch, failure)
    proofs = {servers.name_of(server): server["proof"] for server in switch["start"] + switch["recheck"]}
    aside = dict(switch["aside"])
    renamed = [(server["container"], server["parked_as"]) for server in switch["stop"] if server["parked_as"]]
    for name, new_name in [*renamed, *((each["name"], each["new_name"]) for each in switch.get("renames", []))]:
        aside[f"the container {name}"] = f"the container {new_name}"
    for server in docker_servers.among(switch["stop"]):
        if not (server["docker"]["has_unit"] or server["obstacle"]):
            aside[server["unit"]] = f"a stopped container, whose restart policy was `{server['docker']['restart']}`"
    outcome: Outcome = {
        "switch": switch["id"],
        "who": switch["who"],
        "services": {name: record["release"] for name, record in switch["records"].items()},
        "result": result,
        "error": failure.message if failure else None,
        "log": failure.log if failure else [],
        "restore_error": None,
        "restored": [],
        "figures": {name: proof["figures"] for name, proof in proofs.items() if proof and proof["figures"]},
        "aside": aside if result == "committed" else {},
    }
    if reloaded := [servers.name_of(server) for server in switch["start"] if server.get("reloads")]:
        outcome["reloaded"] = reloaded
    if switch["action"] == "try":
        outcome["is_sweep"] = True
    if failure and failure.kind:
        outcome["error_kind"] = failure.kind
    return outcome


def concealed(switch: Switch, failure: Failure) -> Failure:
    """The failure without the servers' secrets, since an engine may log its own key."""
    names = [name for server in switch["start"] + switch["stop"] + switch["recheck"] for name in server["secrets"]]
    hidden = list(secrets.values(sorted(set(names))).values())
    return Failure(conceal(failure.message, hidden), [conceal(line, hidden) for line in failure.log], failure.kind)
