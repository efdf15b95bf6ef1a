"""Which of a host's GPUs a service gets."""

from collections.abc import Sequence

from .. import engines
from ..config.schema import Service
from ..errors import HostlerError
from ..shared.types.hosts import Snapshot
from ..shared.types.releases import Gpu

# The integrated GPUs that a machine is bought for, besides NVIDIA's: Strix Point, Strix Halo and the BC-250.
# Each has a second name for where ROCm does not list it.
_STRONG_INTEGRATED = {"gfx1150", "amd-150e", "gfx1151", "amd-1586", "gfx1013", "amd-13fe"}


def of(service: Service, snapshot: Snapshot, had_gpus: Sequence[Gpu]) -> list[Gpu]:
    """In the order in which the engine is to see them. `had_gpus` are those of the installed release."""
    if service.gpus == "none" or service.backend == "cpu":
        return []
    cards = _for_backend(service, snapshot["gpus"])
    _require_nvidias_answer(service, cards, snapshot["gpu_error"])
    if service.gpus != "all":
        chosen = [_named(name, cards) for name in service.gpus]
    else:
        chosen = _of_backend(service, cards, had_gpus) if service.backend else _by_default(service, cards, had_gpus)
    if not chosen and (service.backend or had_gpus):
        raise HostlerError(_why_none(service, cards))
    _require_one_backend(service, chosen, had_gpus)
    if len({gpu["pci"] for gpu in chosen}) < len(chosen):
        raise HostlerError("`gpus` names one GPU twice. Keep one.")
    return chosen


def is_left_to_hostler(service: Service) -> bool:
    return service.gpus == "all" and service.backend is None


def why_not_chosen(service: Service, gpu: Gpu) -> str:
    """For a GPU that the default has passed over, with the way to choose it."""
    name = f"{gpu['target']} at {gpu['pci']}"
    if not _can_use(service, gpu):
        return f"{name} needs Vulkan, and {service.engine} has no Vulkan build."
    what = "is a small integrated GPU, which is not chosen by default" if _is_small(gpu) else "is not chosen"
    return f"{name} {what}. To use it, set {_way_to_choose(service, gpu)}."


def _way_to_choose(service: Service, gpu: Gpu) -> str:
    # ROCm supports few integrated GPUs.
    backend = "vulkan" if gpu["backend"] != "cuda" and engines.named(service.engine).has_vulkan else gpu["backend"]
    return f'`backend: {backend}` and `gpus: "{gpu["pci"]}"`'


def _can_use(service: Service, gpu: Gpu) -> bool:
    return gpu["backend"] != "vulkan" or engines.named(service.engine).has_vulkan


def _is_small(gpu: Gpu) -> bool:
    return gpu["integrated"] and gpu["backend"] != "cuda" and gpu["target"] not in _STRONG_INTEGRATED


def _for_backend(service: Service, cards: list[Gpu]) -> list[Gpu]:
    """A host lists each card once, under the best backend that it has. ROCm's cards have Vulkan too."""
    if service.backend == "vulkan":
        usable: list[Gpu] = [{**gpu, "backend": "vulkan"} for gpu in cards if gpu["backend"] != "cuda"]
        return sorted(usable, key=lambda gpu: gpu["pci"])
    return [gpu for gpu in cards if service.backend in (None, gpu["backend"])]


def _require_nvidias_answer(service: Service, cards: list[Gpu], error: str | None) -> None:
    if not error or service.backend == "rocm":
        return
    if service.backend == "vulkan":
        # The GPUs that only Vulkan has are numbered after NVIDIA's, so their indexes have just moved.
        is_in_doubt = any(str(gpu["index"]) in service.gpus for gpu in cards if not gpu["target"].startswith("gfx"))
        way_round = "name the GPUs by their PCI addresses"
    else:
        is_in_doubt = all(gpu["integrated"] or gpu["backend"] == "vulkan" for gpu in cards)
        way_round = "set `gpus: none`"
    if is_in_doubt:
        raise HostlerError(f"The NVIDIA driver does not answer: {error} Repair it, or {way_round}.")


def _of_backend(service: Service, cards: list[Gpu], had_gpus: Sequence[Gpu]) -> list[Gpu]:
    """A small GPU does not step in for a card that is lost."""
    had_card = any(gpu["backend"] == service.backend and not _is_small(gpu) for gpu in had_gpus)
    return _all([gpu for gpu in cards if not (had_card and _is_small(gpu))])


def _by_default(service: Service, cards: list[Gpu], had_gpus: Sequence[Gpu]) -> list[Gpu]:
    """A service keeps a small GPU that it runs on: its image and its flags were chosen for that."""
    kept = {(gpu["backend"], gpu["target"]) for gpu in had_gpus}
    worthy = [gpu for gpu in cards if not _is_small(gpu) or (gpu["backend"], gpu["target"]) in kept]
    native = [gpu for gpu in worthy if gpu["backend"] != "vulkan"]
    return _all(native or [gpu for gpu in worthy if _can_use(service, gpu)])


def _all(cards: list[Gpu]) -> list[Gpu]:
    # An integrated GPU beside real ones may number first, and has crashed hosts.
    discrete = [gpu for gpu in cards if not gpu["integrated"]] or cards
    whole = [gpu for gpu in discrete if not gpu["uuid"].startswith("MIG-")]
    if not whole and len(discrete) > 1:
        raise HostlerError(f"The host has only MIG instances. Choose one with `gpus`: {_listed(discrete)}.")
    return whole or discrete


def _why_none(service: Service, cards: list[Gpu]) -> str:
    fix = "Check its driver, or set `gpus: none` to run on the CPU."
    if service.backend and not cards:
        return f"The host has no {service.backend} GPU. {fix}"
    if not cards:
        return f"The host has no GPU now, and the service has been running on one. {fix}"
    others = " ".join(why_not_chosen(service, gpu) for gpu in cards)
    return f"The host has no GPU to choose by default, and the service has been running on one. {fix} {others}"


def _require_one_backend(service: Service, chosen: list[Gpu], had_gpus: Sequence[Gpu]) -> None:
    backends = {gpu["backend"] for gpu in chosen}
    if {"rocm", "cuda"} <= backends:
        raise HostlerError("The chosen GPUs are from both AMD and NVIDIA. Set `backend` to rocm or cuda.")
    if "vulkan" not in backends or service.backend:
        return
    only_vulkan = _listed([gpu for gpu in chosen if gpu["backend"] == "vulkan"])
    if not engines.named(service.engine).has_vulkan:
        raise HostlerError(f"GPU {only_vulkan} needs Vulkan, and {service.engine} has no Vulkan build. Correct `gpus`.")
    if len(backends) > 1:
        fix = "Keep one kind in `gpus`" if "cuda" in backends else "Set `backend: vulkan` to use them together"
        raise HostlerError(f"GPU {only_vulkan} needs Vulkan, and the other chosen GPUs would not use it. {fix}.")
    # A card that has lost its driver leaves its index, and its turn, to the next one.
    if had_gpus and (before := had_gpus[0]["backend"]) != "vulkan":
        raise HostlerError(
            f"The service has been running on {before}, and would now get GPU {only_vulkan}, which needs Vulkan. "
            "Check the driver, or set `backend: vulkan`."
        )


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
