"""What a service runs on, and the devices and variables that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..config.schema import Backend, Service
from ..shared import cdi_specs
from ..shared.types.hosts import Machine, Snapshot
from ..shared.types.releases import Gpu, Node
from . import gpu_choice
from .inputs import Inputs

VULKAN_ORDER = "GGML_VK_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Hardware:
    backend: Backend
    machine: Machine
    gpus: Sequence[Gpu] = ()
    node: Node | None = None

    @property
    def targets(self) -> list[str]:
        if self.backend == "vulkan":
            return []  # The driver compiles the shaders, so one image serves every card.
        return sorted({gpu["target"] for gpu in self.gpus}) or self.machine["cpu_features"]

    @property
    def passed_files(self) -> list[str]:
        """The devices that the unit passes by their paths. NVIDIA's are named by a CDI spec."""
        nodes = [gpu["device"] for gpu in self.gpus if self.backend != "cuda"]
        return ["/dev/kfd", *nodes] if self.backend == "rocm" else nodes

    @property
    def device_files(self) -> list[str]:
        """What the service's user must be able to open."""
        return ["/dev/nvidiactl"] if self.backend == "cuda" else self.passed_files

    def env(self) -> dict[str, str]:
        """Only the chosen GPUs are passed, so a variable is needed only to put them in order."""
        if self.backend == "vulkan":
            return _vulkan_env(self.gpus)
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


def _vulkan_env(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Vulkan's loader lists cards before integrated GPUs, and each kind by its PCI address."""
    if len(gpus) < 2:
        return {}
    # Mesa would then move the GPU with the boot screen to the front.
    env = {"NODEVICE_SELECT": "1"}
    listed = sorted(gpus, key=lambda gpu: (gpu["integrated"], gpu["pci"]))
    if listed != list(gpus):
        # Only when needed: with it, llama.cpp takes Mesa's software device in the place of a GPU that is missing.
        env[VULKAN_ORDER] = ",".join(str(listed.index(gpu)) for gpu in gpus)
    return env


def choose(service: Service, snapshot: Snapshot, had_gpus: Sequence[Gpu] = ()) -> Hardware:
    chosen = gpu_choice.of(service, snapshot, had_gpus)
    return Hardware(chosen[0]["backend"] if chosen else "cpu", snapshot["machine"], chosen)


def of_release(inputs: Inputs, snapshot: Snapshot) -> Hardware:
    """In an earlier dialect, a service on the CPU stays there if that Hostler did not find the GPUs."""
    current = snapshot["services"][inputs.name]["release"]
    chosen = choose(inputs.service, snapshot, current["gpus"] if current else ())
    if current is None or current["gpus"]:
        return chosen
    missed_wsl = inputs.dialect == 1 and snapshot["wsl"] and current["edition"] == inputs.edition
    missed_vulkan = inputs.dialect < 3 and chosen.backend == "vulkan" and gpu_choice.is_left_to_hostler(inputs.service)
    return Hardware("cpu", snapshot["machine"]) if missed_wsl or missed_vulkan else chosen
