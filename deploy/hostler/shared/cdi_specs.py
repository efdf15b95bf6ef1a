"""The names and versions in the CDI spec through which podman passes NVIDIA GPUs."""

from __future__ import annotations

from .versions import version_numbers

KIND = "nvidia.com/gpu"
# The only device that WSL2's spec has.
EVERY_GPU = f"{KIND}=all"
# Leaves out the one field for which nvidia-ctk needs version 0.7.
OLDER_FORMAT = "no-additional-gids-for-device-nodes"


def is_too_new(spec_version: str | None, podman_version: str) -> bool:
    """nvidia-ctk writes 0.7 from 1.19.1 on, and podman reads that from 5.1 on."""
    return version_numbers(spec_version or "") > (0, 6) and version_numbers(podman_version) < (5, 1)
