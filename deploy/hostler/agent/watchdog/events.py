"""Notes what the watchdog saw and did, for `history`, the journal and the hook. An incident is told of once."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Literal

from ...shared.concealing import conceal
from ..runtime import outbox, secrets
from ..state import incidents

if TYPE_CHECKING:
    from ...shared.types.releases import Figures, Release


def restarted(release: Release, why: str, log: list[str]) -> None:
    with incidents.editing(release["service"]) as found:
        found["restarts"], found["restarted_at"] = found["restarts"] + 1, time.time()
    _note("restarted", release, "is being restarted by its watchdog.", why, log)


def crashed(release: Release) -> None:
    _note("restarted", release, "was restarted by systemd.", "It had crashed; see `hostler logs`.", [], who="systemd")


def failing(release: Release, why: str, log: list[str]) -> None:
    if not is_failing(release["service"]):
        _note("failing", release, "keeps failing.", why, log)


def recovered(release: Release, figures: Figures | None = None, lost: str = "") -> None:
    if is_open(release["service"]):
        _note("recovered", release, "answers again.", lost, [], figures)


def is_open(service: str) -> bool:
    return incidents.read(service)["open"] is not None


def is_failing(service: str) -> bool:
    return incidents.read(service)["open"] == "failing"


def concealed(release: Release, lines: list[str]) -> list[str]:
    """An engine may log its own key, or quote it in an error."""
    hidden = list(secrets.values(list(release["secrets"].values())).values())
    return [conceal(line, hidden) for line in lines]


def _note(
    event: Literal["restarted", "failing", "recovered"],
    release: Release,
    headline: str,
    why: str,
    log: list[str],
    figures: Figures | None = None,
    who: str = "the watchdog",
) -> None:
    name = release["service"]
    why, *log = concealed(release, [why, *log])
    with incidents.editing(name) as found:
        # A further restart does not end the failing.
        found["open"] = None if event == "recovered" else "failing" if found["open"] == "failing" else event
        found["entries"].append(
            {
                "switch": f"watchdog-{os.urandom(4).hex()}",
                "time": time.time(),
                "who": who,
                "action": "watchdog",
                "state": "running",
                "release": release["id"],
                "edition": release["edition"],
                "source": release.get("source"),
                "previous": release["id"],
                "reasons": [why or "It answers again."],
                "outcome": event,
                "error": why if event == "failing" else None,
                "figures": figures,
                "log": log,
            }
        )
    text = f"{headline} {why}".strip()
    print(name, text, flush=True)
    # The log stays on the host, since it may hold prompts.
    outbox.post(event, name, release["id"], text)
