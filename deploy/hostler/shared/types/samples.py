"""What `status` asks of a host, and gets in one answer. A figure that is not reported is None."""

from __future__ import annotations

from typing import TypedDict

from .hosts import Overview


class SampleRequest(TypedDict):
    # Empty for every service.
    only: list[str]
    # Those of them that are not deployed are looked for under other accounts.
    declared: list[str]


class FollowRequest(SampleRequest):
    # Seconds between two samples.
    every: float


class Load(TypedDict):
    running: int | None
    waiting: int | None
    tokens_per_second: float | None
    kv_share: float | None
    is_asleep: bool
    # The route that did not answer in time.
    overdue: str | None


class GpuLoad(TypedDict):
    # As `gpus:` numbers them.
    index: int
    name: str
    pci: str
    integrated: bool
    memory_used_bytes: int | None
    memory_total_bytes: int | None
    busy_share: float | None
    # The running services that were given it.
    services: list[str]


class Sample(TypedDict):
    services: dict[str, Overview]
    # These two have only the services with something to say.
    loads: dict[str, Load]
    memory: dict[str, int]
    # The other account that has deployed a service.
    accounts: dict[str, str]
    gpus: list[GpuLoad]
    # Why some GPUs are missing.
    gpu_error: str | None
