"""Where a model might run: a host as it is, or hardware that the command line describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import cast

from ...config.project import Declared
from ...config.schema import Backend, Service
from ...engines.api.engine import Engine
from ...errors import HostlerError
from ...preflight.candidate import Candidate
from ...release import hardware
from ...release.hardware import Hardware
from ...shared.sizes import amount
from ...shared.types.hosts import Machine, Snapshot
from ...shared.types.releases import Gpu
from .. import examination
from ..host import HostPlan

_FIRST_PORT = Service().port


@dataclass(frozen=True)
class Outline:
    """What all the services that are tried have in common."""

    name: str
    engine: Engine
    # These two are as the user has asked for them. `gpus` is for hosts.
    backend: Backend | None = None
    gpus: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Room:
    name: str
    hardware: Hardware
    snapshot: Snapshot
    is_host: bool = False
    port: int = _FIRST_PORT
    # As a `Candidate` has them.
    neighbours: list[Candidate] = field(default_factory=list)
    leaving: set[str] = field(default_factory=set)
    # The services whose memory is counted, and those with a model whose memory is not known.
    beside: Sequence[str] = ()
    uncounted: Sequence[str] = ()
    # Whether the config has a service of that name already.
    declares_it: bool = False

    def __str__(self) -> str:
        gpus, ram = self.hardware.gpus, amount(self.hardware.machine["ram"])
        if not gpus:
            return f"the CPU, with {ram} of RAM"
        if all(gpu["integrated"] for gpu in gpus):
            size = f" of {amount(gpus[0]['vram'])}" if gpus[0]["vram"] else ""
            return f"an integrated GPU{size} ({self.hardware.backend}), and {ram} of RAM"
        sizes = [amount(gpu["vram"]) for gpu in gpus]
        cards = (f"{sizes.count(size)} x {size}".removeprefix("1 x ") for size in dict.fromkeys(sizes))
        return f"{' + '.join(cards)} of VRAM ({self.hardware.backend})"


def described(name: str, cards: Sequence[int], ram: int = 0, backend: Backend | None = None) -> Room:
    """`cards` are each one's bytes. A RAM of 0 is not judged."""
    kind = "cuda" if backend is None or backend == "cpu" else backend
    gpus = [
        Gpu(backend=kind, index=index, pci=str(index), uuid="", target="", vram=size, integrated=False, device="")
        for index, size in enumerate(cards)
    ]
    machine = Machine(architecture="", cpu_features=[], cores=0, ram=ram, store_free=0, interfaces={}, rdma=False)
    # All that the memory rule reads of a host.
    snapshot = cast("Snapshot", {"machine": machine, "services": {}})
    return Room(name, Hardware(kind if gpus else "cpu", machine, gpus), snapshot)


def of_host(declared: Declared, plan: HostPlan, outline: Outline) -> Room:
    """The new service takes the place of any other of its name."""
    snapshot, name = plan.snapshot, outline.name
    service = Service(engine=outline.engine.name, backend=outline.backend, gpus=list(outline.gpus) or "all")
    chosen = hardware.choose(service, snapshot)
    if sizeless := [gpu["pci"] for gpu in chosen.gpus if not (gpu["vram"] or gpu["integrated"])]:
        raise HostlerError(f"The driver gives no size for the GPU at {sizeless[0]}. Give it with --vram.")
    others = [each for other, each in plan.services.items() if other != name]
    neighbours = [
        examination.candidate_of(each, each.wanted, snapshot)
        for each in others
        if each.wanted and each.inputs.service.state == "running"
    ]
    leaving = {each.inputs.name for each in others if each.inputs.service.state != "running"}
    leaving |= {each.former.name for each in plan.services.values() if each.former}
    records = {other: status["record"] for other, status in snapshot["services"].items()}
    measured = {
        other
        for other, record in records.items()
        if record and record["state"] == "running" and record["proof"] and record["proof"]["vram"]
    }
    beside = {*(each.name for each in neighbours if each.engine.footprint(each)), *measured} - {name, *leaving}
    uncounted = [each.name for each in neighbours if each.service.model and each.name not in beside]
    port = _port(declared, snapshot, name)
    room = Room(declared.name, chosen, snapshot, True, port, neighbours, leaving, sorted(beside), uncounted)
    return replace(room, declares_it=name in declared.config.services)


def _port(declared: Declared, snapshot: Snapshot, name: str) -> int:
    services = {other: each for other, each in declared.config.services.items() if each.state != "absent"}
    if name in services:
        return services[name].port
    releases = [status["release"] for other, status in snapshot["services"].items() if other != name]
    taken = {
        *(each.port for each in services.values()),
        *(release["checks"]["port"] for release in releases if release),
    }
    return next(port for port in count(_FIRST_PORT) if port not in taken)
