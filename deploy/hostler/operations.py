"""Hostler's pyinfra operations. Each honours one of pyinfra's global arguments, or refuses it by name."""

from os import PathLike
from typing import Any

from .bridge import step_operations

# isort: split
from .plan.steps import PREPARING, DeployStep

__all__ = [
    "build_images",
    "image",
    "model",
    "prepare",
    "set_up",
    "smoke_check",
    "stage_models",
    "switch",
    "write_units",
]


def set_up(**arguments: Any) -> Any:
    """Installs what a host lacks, turns linger on, and runs preflight."""
    return step_operations.add_steps("set_up", {DeployStep.SET_UP}, arguments)


def build_images(**arguments: Any) -> Any:
    """Builds or pulls each image once, and hands it on to the other hosts."""
    return step_operations.add_steps("build_images", {DeployStep.BUILD_IMAGES}, arguments)


def stage_models(**arguments: Any) -> Any:
    """Downloads and verifies weights. Listed next to `build_images`, it runs at the same time."""
    return step_operations.add_steps("stage_models", {DeployStep.STAGE_MODELS}, arguments)


def write_units(**arguments: Any) -> Any:
    """Has the host's Quadlet check each new unit, and leaves it beside its entrypoint for `switch` to install."""
    return step_operations.add_steps("write_units", {DeployStep.WRITE_UNITS}, arguments)


def switch(**arguments: Any) -> Any:
    """Switches in waves. Each host ends with the new server answering, or the previous one back."""
    return step_operations.add_steps("switch", {DeployStep.SWITCH}, arguments)


def smoke_check(**arguments: Any) -> Any:
    """Has each running server answer, unless `switch` has just proved it. It changes nothing."""
    return step_operations.add_smoke_check(arguments)


def prepare(**arguments: Any) -> Any:
    """The four steps before `switch`, as one operation. The old servers keep serving."""
    return step_operations.add_steps("prepare", PREPARING, arguments)


def image(tag: str, **keys: Any) -> Any:
    """Builds or pulls one image, and names it `tag`. It takes the keys of `image:`, and needs no service."""
    from .bridge import standalone_operations

    return standalone_operations.add("image", tag, {"tag": tag, **keys})


def model(dest: str | PathLike[str], **keys: Any) -> Any:
    """Puts one model's files in the folder `dest`. It takes the keys of `model:`, and needs no service."""
    from .bridge import standalone_operations

    return standalone_operations.add("model", dest, {"dest": dest, **keys})
