"""Brings back what ran before a switch that failed. One step that goes wrong does not stop the others."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk, documents
from ...shared.failure import Failure
from ...shared.switch_terms import was_running
from ..runtime import docker
from ..state import ledgers
from ..store import stores
from ..system import systemd
from . import announcing, commit, docker_servers, draining, gpu_memory, journal, overrides, records, room, servers
from .proving import Trial

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Proof
    from ...shared.types.switches import Outcome, Server, Switch

# The error of a failed restore quotes only the end of the log, as it has to fit in one message.
_QUOTED_LOG_LINES = 3


def after(switch: Switch, failure: Failure | None, ceilings: dict[str, int], progress: Progress) -> Outcome:
    """Only the end of a sweep has no failure."""
    outcome = commit.outcome_of(switch, "restored", failure)
    progress("restore", outcome["error"] or "what ran before the trials")
    room.release(switch)
    switch["failure"] = [outcome["error"] or "", *outcome["log"]]
    if failure and failure.kind:
        switch["failure_kind"] = failure.kind
    with suppress(Failure, OSError):  # A full or read-only disk.
        journal.save(switch)
    errors = _stop_candidates(switch)
    for step in (_unwrite, _give_names_back, _give_policies_back):
        try:
            step(switch)
        except (Failure, OSError) as error:
            errors.append(Failure.of(error).message)
    _await_gpu_memory(switch, ceilings if switch["stop"] else {}, progress)
    proofs: dict[str, Proof] = {}
    outage = None
    for server in switch["stop"]:
        name = servers.name_of(server)
        try:
            proofs[server["unit"]] = bring_back(switch, server, progress)
            docker_servers.note_if_unchecked(server, progress)
            if was_running(server) and not docker_servers.is_unchecked(server):
                outcome["restored"].append(f"{name} {server['release']}" if server["release"] else name)
        except Exception as error:
            outage = error if isinstance(error, docker.Unavailable) else outage
            errors.append(f"{name}: {commit.concealed(switch, Failure.of(error)).message}")
            if server["serving"]:
                outcome["result"] = "down"
    outcome["restore_error"] = " ".join(errors) or None
    unproved = [
        server["unit"] for server in switch["stop"] if server["unit"] not in proofs and servers.has_unit(server)
    ]
    switch["waking"] = list(dict.fromkeys(unproved + switch["waking"]))
    for name, wanted in switch["records"].items():
        at_fault = switch["culprit"] == f"{name}.service"
        genuine = any(server["release"] and server["container"] == name for server in switch["stop"])
        proof = proofs.get(f"{name}.service") if genuine else None
        switch["records_before"][name] = records.after_failure(switch["records_before"][name], wanted, at_fault, proof)
    if outage:  # The journal stays, so that the recovery starts the container once Docker answers.
        announcing.tell(switch, outcome)
        return commit.put_off(switch, outcome, outage)
    return finish(switch, outcome)


def finish(switch: Switch, outcome: Outcome) -> Outcome:
    """Puts files and records back, once the servers are back. It can be repeated."""
    return commit.close(switch, outcome, _put_files_back)


def withdraw(switch: Switch, ceilings: dict[str, int], progress: Progress) -> None:
    """Clears a sweep's trial away for the next one, and brings nothing back."""
    if errors := _stop_candidates(switch):
        raise Failure(" ".join(errors))
    _give_names_back(switch)
    _undefine(switch, switch["start"])
    _await_gpu_memory(switch, ceilings, progress)


def _await_gpu_memory(switch: Switch, ceilings: dict[str, int], progress: Progress) -> None:
    gpu_memory.await_release([gpu for server in switch["start"] for gpu in server["gpus"]], ceilings, progress)


def _stop_candidates(switch: Switch) -> list[str]:
    errors = []
    for server in switch["start"]:
        # After a reboot no override is left, and a unit of the same name is the old server.
        also_old = any(old["unit"] == server["unit"] for old in switch["stop"])
        if server.get("reloads"):
            continue
        if overrides.exists(server["unit"]) or (server["fragment"] is None and not also_old):
            try:
                servers.discard(server)
            except Failure as failure:
                errors.append(failure.message)
        with suppress(OSError):  # `_put_files_back` tries again, and reports the error.
            overrides.remove(server["unit"])
    return errors


def _unwrite(switch: Switch) -> None:
    """Takes back what a commit had written before it failed, and nothing that somebody else has written."""
    for path, written in switch["files"].items():
        if disk.capture(path) == written:
            _put_back(switch, path)


def _give_names_back(switch: Switch) -> None:
    for server in switch["start"]:
        servers.remove_remains(server)
    servers.rename(servers.reverse(switch.get("renames", [])))


def _give_policies_back(switch: Switch) -> None:
    for server in docker_servers.among(switch["stop"]):
        docker_servers.put_policy_back(server)


def _put_back(switch: Switch, path: str) -> None:
    before = switch["files_before"][path]
    store = next(
        (each["store"] for each in switch["records"].values() if path.startswith(f"{each['store']}/releases/")), None
    )
    if before or store is None:
        disk.put(path, before)
    elif not stores.listed_others(store):
        with suppress(OSError):  # A failed release's files do no harm where they cannot be removed.
            disk.remove(path)
            os.rmdir(os.path.dirname(path))


def bring_back(switch: Switch, server: Server, progress: Progress) -> Proof:
    # A node restarts if it meets another node that has not been restored yet.
    is_node = server["checks"]["node"] is not None
    trial = Trial(server, lambda step, detail: progress("restore", f"{step}: {detail}"), may_restart=is_node)
    try:
        if not servers.is_untouched(server):
            if server["fragment"] is not None:
                # A boot may have started it from files that are not what ran.
                draining.clear(switch, [server], progress)
                servers.halt(server)
            if "docker" not in server:
                servers.define([server])
            servers.start(server)
        if server["parked_as"] and not server["container_id"]:
            return records.blank_proof()
        return trial.prove()
    except docker.Unavailable:
        raise
    except Failure as failure:
        raise Failure(" ".join([failure.message, *trial.log()[-_QUOTED_LOG_LINES:]])) from None


def _undefine(switch: Switch, defined: list[Server]) -> None:
    for server in defined:
        overrides.remove(server["unit"])
        for path in set(server["files"]) & set(switch["files_before"]):
            _put_back(switch, path)


def _put_files_back(switch: Switch) -> None:
    _unwrite(switch)
    _undefine(switch, switch["start"] + switch["stop"])
    systemd.reload()
    for unit in switch["waking"]:
        servers.leave_running(unit)
    for name, record in switch["records_before"].items():
        documents.save(ledgers.path_of(f"services/{name}"), record)
    docker_servers.leave_as_found(switch)
