"""The watchdog and the hook: how a host has them set up, and what they have seen and done."""

from __future__ import annotations

from typing import Literal, TypedDict

from .switches import HistoryEntry

# `waiting` is for a server that is not watched now: it loads, is being switched, is stopped, or is yet to be asked.
# `blind` is for one that cannot be judged, as when it refuses the request.
WatchdogState = Literal["ok", "waiting", "blind", "missed", "restarting", "failing"]
Event = Literal["restarted", "restored", "failing", "recovered"]


class Schedule(TypedDict):
    every: float
    failures: int


class WatchSettings(TypedDict):
    # Its name in the inventory, for the hook's messages.
    host: str
    services: dict[str, Schedule]
    # The podman secret that holds the hook's URL.
    hook: str | None


class WatchOrder(TypedDict):
    settings: WatchSettings
    # None where the host has it already.
    url: str | None


class InstalledWatch(WatchSettings):
    # The hash of each file that was written. They are not compared with today's, as an upgrade is no drift.
    files: dict[str, str]


class Watching(WatchSettings):
    # What is wrong with its files or its timers.
    damage: str | None
    # Why the hook did not take the latest event.
    hook_error: str | None


class WatchdogStatus(Schedule):
    """What one service's watchdog says of the container that runs now."""

    state: WatchdogState
    # Why, for any state but `ok`.
    detail: str
    # In a row.
    misses: int
    # Since it last looked. None before its first look since the host's boot.
    seconds_since_look: float | None
    # All that it has made of this service, and when it made the last: as Unix time, and by the host's clock.
    restarts: int
    restarted_at: float | None
    seconds_since_restart: float | None


class Notes(TypedDict):
    """What one round of a watchdog leaves for the next. Times are monotonic, and a boot drops it all."""

    # A switch changes this, and the watchdog starts afresh.
    generation: int
    state: WatchdogState
    detail: str
    looked_at: float
    # systemd's count of restarts, as last seen.
    crashes: int | None
    # Its restarts since the server last stayed well, the rounds that it has been well for, and when the last ended.
    strikes: int
    passes: int
    restarted_at: float
    # It has stopped the server and not yet started it.
    owes_start: bool
    # The server has not passed the smoke check since it was restarted.
    owes_proof: bool
    # The rest is about this container.
    container: str | None
    has_loaded: bool
    # When a group's head was last seen to wait for its other nodes.
    gathered_at: float | None
    misses: int
    tokens: int | None
    # The last round took it for alive because `tokens` had grown, which may have been long before that round.
    was_spared: bool


class Incidents(TypedDict):
    """What has befallen one service between switches."""

    # What was last said of an incident that has not ended.
    open: Literal["restarted", "failing"] | None
    restarts: int
    restarted_at: float | None
    entries: list[HistoryEntry]


class Message(TypedDict):
    """What the hook gets."""

    id: str
    event: Event
    text: str
    host: str
    service: str
    release: str | None
    time: float
