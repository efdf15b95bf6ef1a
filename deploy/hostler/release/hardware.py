"""Which of a host's GPUs a service gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..config.schema import Backend, Service
from ..errors import HostlerError
from ..shared import cdi_specs
from ..shared.types.hosts import Machine, Snapshot
from ..shared.types.releases import Gpu, Node


@dataclass(frozen=True)
class Hardware:
    backend: Backend
    machine: Machine
    gpus: Sequence[Gpu] = ()
    node: Node | None = None

    @property
    def targets(self) -> list[str]:
        return sorted({gpu["target"] for gpu in self.gpus}) or self.machine["cpu_features"]

    @property
    def device_files(self) -> list[str]:
        """What the service's user must be able to open."""
        return ["/dev/kfd", *(gpu["device"] for gpu in self.gpus)] if self.backend == "rocm" else ["/dev/nvidiactl"]

    def env(self) -> dict[str, str]:
        """Only the chosen GPUs are passed, so a variable is needed only to put them in order."""
        indexes = [gpu["index"] for gpu in self.gpus]
        if any(gpu["device"] == cdi_specs.EVERY_GPU for gpu in self.gpus):
            # There, podman can only pass them all.
            return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, indexes))}
        if indexes == sorted(indexes):
            # Left alone, CUDA numbers the fastest card first.
            return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if self.backend == "cuda" and len(indexes) > 1 else {}
        # Positions, since older vLLM reads CUDA's variable as integers and fails on a UUID.
        order = ",".join(str(sorted(indexes).index(index)) for index in indexes)
        if self.backend == "cuda":
            return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": order}
        return {"ROCR_VISIBLE_DEVICES": order}


def choose(service: Service, snapshot: Snapshot, had_gpus: bool) -> Hardware:
    if service.gpus == "none" or service.backend == "cpu":
        return Hardware("cpu", snapshot["machine"])
    cards = [gpu for gpu in snapshot["gpus"] if service.backend in (None, gpu["backend"])]
    if snapshot["gpu_error"] and service.backend != "rocm" and all(gpu["integrated"] for gpu in cards):
        raise HostlerError(
            f"The NVIDIA driver does not answer: {snapshot['gpu_error']} Repair it, or set `gpus: none`."
        )
    chosen = _all(cards) if service.gpus == "all" else [_named(name, cards) for name in service.gpus]
    if not chosen and (service.backend or had_gpus):
        kind = f"{service.backend} GPU" if service.backend else "GPU now, and the service has been running on one"
        raise HostlerError(f"The host has no {kind}. Check its driver, or set `gpus: none` to run on the CPU.")
    if len({gpu["backend"] for gpu in chosen}) > 1:
        raise HostlerError("The chosen GPUs are from both AMD and NVIDIA. Set `backend` to rocm or cuda.")
    if len({gpu["pci"] for gpu in chosen}) < len(chosen):
        raise HostlerError("`gpus` names one GPU twice. Keep one.")
    return Hardware(chosen[0]["backend"] if chosen else "cpu", snapshot["machine"], chosen)


def _all(cards: list[Gpu]) -> list[Gpu]:
    # An integrated GPU beside real ones may number first, and has crashed hosts.
    discrete = [gpu for gpu in cards if not gpu["integrated"]] or cards
    whole = [gpu for gpu in discrete if not gpu["uuid"].startswith("MIG-")]
    if not whole and len(discrete) > 1:
        raise HostlerError(f"The host has only MIG instances. Choose one with `gpus`: {_listed(discrete)}.")
    return whole or discrete


def _listed(cards: Sequence[Gpu]) -> str:
    return ", ".join(f"{gpu['index']} ({gpu['target']} at {gpu['pci']})" for gpu in cards) or "none"


def _named(name: str, cards: Sequence[Gpu]) -> Gpu:
    wanted = name.lower()
    pci = f"0000:{wanted}"[-12:]
    matches = [gpu for gpu in cards if wanted in (str(gpu["index"]), gpu["uuid"].lower()) or gpu["pci"] == pci]
    if len({gpu["backend"] for gpu in matches}) > 1:
        raise HostlerError(f"Both an AMD and an NVIDIA GPU have the index {name}. Set `backend`, or use a PCI address.")
    if len(matches) > 1:
        raise HostlerError(f"{name} is a card in several partitions. Choose by index: {_listed(matches)}.")
    if not matches:
        raise HostlerError(f"The host has no GPU {name}. It has: {_listed(cards)}. Correct `gpus`.")
    return matches[0]
