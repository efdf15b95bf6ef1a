"""Keeps an upgrade of Hostler from being drift: an installed release stands while the config still gives it."""

from collections.abc import Callable

from ..engines.api.launch import DIALECT
from ..release.assembly import Wanted
from ..shared.types.hosts import ServiceStatus
from . import declared
from .findings import Finding, Kind


def choose(assemble: Callable[[int], Wanted], status: ServiceStatus) -> tuple[Wanted, Wanted | None]:
    """The release to plan for and, if that is in an earlier dialect, today's."""
    today, record, installed = assemble(DIALECT), status["record"], status["release"]
    if not (record and installed) or today.release["id"] == installed["id"]:
        return today, None
    if record["state"] != "running" and today.inputs.service.state == "running" and "interim" not in record:
        return today, None  # It starts anyway.
    # In a dialect before its own, a real change could pass for an upgrade.
    for dialect in reversed(range(installed.get("dialect", 1), DIALECT)):
        if (earlier := assemble(dialect)).release["id"] == installed["id"]:
            return earlier, today
    return today, None


def note(kept: Wanted, newer: Wanted, missing_init: str | None) -> Finding:
    detail = "this Hostler writes a newer unit. The next change, or `hostler restart`, brings it in."
    if not newer.complete or newer.release["trees"] != kept.release["trees"]:
        detail = "this Hostler writes a newer unit, for which it has to stage or read files. The next change does that."
    elif missing_init:
        detail += f" A restart does so only once the host has {missing_init}."
    return Finding(kept.inputs.name, Kind.UPGRADE_WAITING, detail, declared.difference(kept.release, newer.release))
