"""`gpus` and `backend`, from the unit's devices and the variables that hide some of them."""

import re

from ..config.yaml_loader import Plain
from ..release.hardware import VULKAN_ORDER
from . import unit_syntax
from .container import Container
from .proposal import Proposal
from .words import Word

_NVIDIA = re.compile(r"nvidia\.com/gpu=(all|\d+|GPU-[\w-]+)|/dev/nvidia(\d+)|/dev/nvidia(?:ctl|-[\w-]+)")
_DRI = re.compile(r"/dev/dri(?:/|/renderD(\d{3})|/card\d+|/by-path/pci-([\da-f:.]+)-(?:render|card))?")
_VISIBLE = {
    "cuda": ["CUDA_VISIBLE_DEVICES"],
    "rocm": ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
}
_FIRST_RENDER_NODE = 128
_NVIDIA_CHOICE = "NVIDIA_VISIBLE_DEVICES"


def carry_over(container: Container, env: dict[str, Word], has_vulkan: bool, proposal: Proposal) -> None:
    """Also removes from `env` the variables that `gpus` replaces. `has_vulkan` is whether the engine may use it."""
    devices = list(container.all("device"))
    for word in _nvidia_requests(container, env, proposal):
        devices += [word.saying(f"nvidia.com/gpu={name.strip()}") for name in word.text.split(",") if name]
    paths = [re.sub(r"^-|:/dev/.*|:[rwm]+$", "", word.text) for word in devices]
    dri_backend = _dri_backend(paths, has_vulkan)
    chosen: dict[str, list[str]] = {}
    required = set()
    for word, path in zip(devices, paths, strict=True):
        if found := _NVIDIA.fullmatch(path):
            backend, name = "cuda", found[1] or found[2]
        elif dri_backend and ((found := _DRI.fullmatch(path)) or path == "/dev/kfd"):
            backend, name = dri_backend, _dri_name(found, dri_backend, proposal) if found else None
        else:
            proposal.keep("Container", "AddDevice", unit_syntax.as_word(word.text), word.places)
            continue
        chosen.setdefault(backend, [])
        if name and name not in chosen[backend]:
            chosen[backend].append(name)
        if not word.text.startswith("-"):  # Quadlet's mark for an optional device.
            required.add(backend)
        proposal.places_by_key.setdefault(("gpus",), []).extend(word.places)
    options = proposal.service.get("unit", {}).get("Container", {}).get("PodmanArgs", [])
    if not chosen and ("--privileged" in options or _NVIDIA_CHOICE in env or container.all("unknown-device")):
        proposal.put(("gpus",), "all")
        proposal.doubt(("gpus",), "The file names no GPU that is known here, and may reach all of them another way.")
    elif not chosen:
        proposal.put(("gpus",), "none")
        if container.runtime == "docker" and container.image and re.search("cuda|vllm|sglang", container.image.text):
            proposal.doubt(("gpus",), "The file asks for no GPU. If nvidia is Docker's default runtime, write `all`.")
    elif len(backends := required or set(chosen)) > 1:
        proposal.put(("gpus",), "all")
        proposal.doubt(("gpus",), "The file has devices of AMD and of NVIDIA. On a host with both, set `backend`.")
    elif "vulkan" in chosen:
        _put_vulkan(chosen["vulkan"], env, proposal)
    else:
        (backend,) = backends
        names = _visible([] if "all" in chosen[backend] else chosen[backend], backend, env, proposal)
        proposal.put(("gpus",), [Plain(name) for name in names] or "all")
        # Optional devices let the unit start on a host without them, as leaving `backend` out does.
        if required:
            proposal.put(("backend",), backend)
        if backend == "rocm" and not names:
            proposal.doubt(
                ("gpus",), "`all` leaves out an integrated GPU. If the host has one, the others' numbers may shift."
            )
    _carry_over_group_add(container, proposal)


def _nvidia_requests(container: Container, env: dict[str, Word], proposal: Proposal) -> list[Word]:
    """`--gpus` beats the variable, which NVIDIA's runtime reads. CUDA's images set it to `all`."""
    asked, runtime = container.all("gpus"), container.last("runtime")
    if not (runtime or container.runtime == "docker") or not (choice := env.get(_NVIDIA_CHOICE)):
        return asked or ([runtime.saying("all")] if runtime else [])
    del env[_NVIDIA_CHOICE]
    if asked or any(_NVIDIA.fullmatch(word.text) for word in container.all("device")):
        if choice.text not in ("all", *(word.text for word in asked)):
            why = f"{_NVIDIA_CHOICE} chooses other GPUs, and is taken to have no effect. Compare with `nvidia-smi`."
            proposal.doubt(("gpus",), why)
        return asked
    if not choice.is_known:
        proposal.doubt(("gpus",), f"{_NVIDIA_CHOICE} {choice.why_unknown()}")
        return [choice.saying("all")]
    if not runtime:
        proposal.doubt(("gpus",), f"{_NVIDIA_CHOICE} had an effect only if nvidia is Docker's default runtime.")
    return [] if choice.text in ("", "none", "void") else [choice]


def _dri_backend(paths: list[str], has_vulkan: bool) -> str | None:
    """What the unit's /dev/dri is for. Beside NVIDIA's devices, or for another engine, it stays in the unit."""
    if "/dev/kfd" in paths:
        return "rocm"
    return "vulkan" if has_vulkan and not any(map(_NVIDIA.fullmatch, paths)) else None


def _put_vulkan(names: list[str], env: dict[str, Word], proposal: Proposal) -> None:
    """`backend` is set even for optional devices, since an AMD card would get ROCm without it."""
    proposal.put(("backend",), "vulkan")
    if names and "all" not in names:
        proposal.put(("gpus",), [Plain(name) for name in sorted(names, key=lambda name: (len(name), name))])
    else:
        proposal.put(("gpus",), "all")
        proposal.doubt(("gpus",), "`all` leaves out an integrated GPU that is beside a card.")
    if VULKAN_ORDER in env:
        # Mesa orders the GPUs by what it finds on the host, so a number cannot be turned into a name from here.
        proposal.doubt(("env", VULKAN_ORDER), "Its numbers may shift. Remove it, and name PCI addresses in `gpus`.")


def _dri_name(found: re.Match[str], backend: str, proposal: Proposal) -> str | None:
    if found[1] and backend == "vulkan":
        # Beside an Intel processor's renderD128, a Radeon is renderD129 and GPU 0.
        proposal.doubt(("gpus",), f"To use only renderD{found[1]}, give its PCI address from /dev/dri/by-path.")
        return "all"
    if found[1]:
        proposal.doubt(("gpus",), "renderD128 is taken to be GPU 0, and so on. Compare with `hostler doctor`.")
        return str(int(found[1]) - _FIRST_RENDER_NODE)
    return found[2] or (None if "card" in found[0] else "all")


def _visible(names: list[str], backend: str, env: dict[str, Word], proposal: Proposal) -> list[str]:
    """Applies the *_VISIBLE_DEVICES variables in turn. Each one counts among the GPUs that the last left visible."""
    names = sorted(names, key=lambda name: (len(name), name))
    for variable in _VISIBLE[backend]:
        if variable not in env or not re.fullmatch(r"(\d{1,3}|GPU-[\w-]+)(,(\d{1,3}|GPU-[\w-]+))*", env[variable].text):
            continue
        picks = env[variable].text.split(",")
        if names and any(pick.isdecimal() and int(pick) >= len(names) for pick in picks):
            proposal.doubt(("env", variable), "This counts the GPUs in `gpus` from 0, and names one past their end.")
            continue
        names = [names[int(pick)] if names and pick.isdecimal() else pick for pick in picks]
        if picks != [str(index) for index in range(len(picks))]:
            proposal.places_by_key.setdefault(("gpus",), []).extend(env.pop(variable).places)
            proposal.doubt(("gpus",), f"This replaces {variable}. Compare the numbers with `hostler doctor`.")
        if variable == "HIP_VISIBLE_DEVICES":
            break  # HIP reads CUDA's variable only in the absence of its own.
    return names


def _carry_over_group_add(container: Container, proposal: Proposal) -> None:
    keeps_groups = proposal.service["gpus"] != "none" and not proposal.rootful
    for word in container.all("group-add"):
        if not keeps_groups:
            proposal.keep("Container", "PodmanArgs", unit_syntax.as_word(f"--group-add={word.text}"), word.places)
        elif word.text != "keep-groups":
            proposal.leave(
                word.places, "GroupAdd", "A rootless service keeps its user's groups, and can have no others."
            )
