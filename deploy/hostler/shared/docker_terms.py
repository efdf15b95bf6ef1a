"""What the controller and a host both have to know about a Docker container."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from .switch_terms import NO_WAY_BACK

if TYPE_CHECKING:
    from .types.docker import DockerContainer

# The restart policy under which Docker starts nothing by itself.
NEVER = "no"


def is_live(container: DockerContainer) -> bool:
    """Whether it runs, or Docker may start it again."""
    return container["state"] != "removing" and (container["state"] != "stopped" or container["restart"] != NEVER)


def full_name(image: str) -> str:
    """One spelling for `vllm/vllm-openai` and `docker.io/vllm/vllm-openai:latest`."""
    name = re.sub(r"^((index\.)?docker\.io/)?(library/)?", "", image)
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def describe_deletion(name: str) -> str:
    return (
        f"{name} was started with `--rm`, so Docker would delete it as it stops, and it could not come back. "
        "Start it again without `--rm`, name the unit that runs it in `replaces` too, "
        f"or let it go with `ignore: [{NO_WAY_BACK}]`."
    )
