"""Refuses a build that the disks cannot hold, before anything is pulled or compiled."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.builds import cuda
from ...shared.failure import Failure
from ...shared.sizes import GIB, MIB, amount
from . import build_guard

if TYPE_CHECKING:
    from .workspaces import Workspace

# All of these are less than any real build takes, so that none is refused that could have ended well.
_ANY_BUILD = 2 * build_guard.DISK_RESERVE
_GPU_TOOLCHAIN_IMAGE = 3 * GIB
# For the layers of a GPU build, and again for the copy that podman makes of each while it commits it.
_GPU_LAYERS = 1024 * MIB


def has_gpu_toolchain(image: str) -> bool:
    return bool(cuda.toolkit_in(image) or re.search(r"(^|/)rocm/|-rocm:", image))


def require(bases: list[str], workspace: Workspace) -> None:
    toolchains = list(filter(has_gpu_toolchain, bases))
    to_pull = [name for name in toolchains if commands.attempt(["podman", "image", "exists", "--", name]).returncode]
    own = _ANY_BUILD + (_GPU_LAYERS if toolchains else 0)
    needs = {workspace.storage: own + len(to_pull) * _GPU_TOOLCHAIN_IMAGE, workspace.folder: own}
    for folder, needed in needs.items():
        if (free := disk.free_space(folder)) < needed:
            raise Failure(
                f"The build needs at least {amount(needed)} in {folder}, which has {amount(free)} free. "
                "Make room, as with `hostler prune`, or name a `builder`.",
                kind="disk-full",
            )
