"""What has happened to a host's services."""

import heapq
from operator import itemgetter
from typing import NamedTuple

from ...shared import actions
from ...shared.types.measurements import KeptMeasurement
from ...shared.types.switches import HistoryEntry
from .host import Host

_SECONDS = 30


class Histories(NamedTuple):
    """Both are by service, and oldest first."""

    entries: dict[str, list[HistoryEntry]]
    measurements: dict[str, list[KeptMeasurement]]


def histories(host: Host, is_narrowed: bool) -> Histories:
    """A service that is yet to be renamed here has the entries of its former name, under its declared one."""
    heirs = {old: name for name in _latest_names(host) for old in host.declared.former_names(name)}
    pasts = host.link.call(actions.READ_HISTORY, [*host.inputs, *heirs] if is_narrowed else [], limit=_SECONDS)
    found: dict[str, dict[tuple[str, str], HistoryEntry]] = {}
    measured: dict[str, dict[float, KeptMeasurement]] = {}
    for name in sorted(pasts, key=lambda name: name not in heirs):  # What is older comes first.
        own = found.setdefault(heirs.get(name, name), {})
        measured.setdefault(heirs.get(name, name), {}).update(
            {each["time"]: each for each in pasts[name]["measurements"]}
        )
        for entry in [*pasts[name]["entries"], *pasts[name]["incidents"]]:
            # An earlier Hostler's entry has no edition, but its release may still be there.
            release = pasts[name]["releases"].get(entry["release"] or "")
            named: HistoryEntry = {"service": name, "edition": release["edition"] if release else None, **entry}
            own[named["switch"], named["service"]] = named
    return Histories(
        {name: _interleaved(list(own.values())) for name, own in found.items()},
        {name: list(own.values()) for name, own in measured.items()},
    )


def _interleaved(entries: list[HistoryEntry]) -> list[HistoryEntry]:
    """The switches keep their order, even where a clock was set back."""
    switches = [each for each in entries if each["action"] != "watchdog"]
    incidents = sorted((each for each in entries if each["action"] == "watchdog"), key=itemgetter("time"))
    return list(heapq.merge(switches, incidents, key=itemgetter("time")))


def _latest_names(host: Host) -> list[str]:
    superseded = {each.service.renamed_from for each in host.inputs.values()}
    return [name for name in host.inputs if name not in superseded]
