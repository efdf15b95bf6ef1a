"""The unit and entrypoint of each service's next release. They wait where neither Quadlet nor a boot looks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, disk
from . import layout

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Release


def _paths(service: str) -> list[str]:
    return [f"{layout.STATE}/prepared/{service}.{ending}" for ending in ("container", "sh")]


@actions.WRITE_UNITS.handler
def write(releases: list[Release], progress: Progress) -> None:
    for release in releases:
        for path, text in zip(_paths(release["service"]), (release["unit"], release["entrypoint"])):
            disk.write(path, text)


def read(service: str) -> list[str] | None:
    texts = [disk.peek(path) for path in _paths(service)]
    return texts if all(texts) else None


def discard(service: str) -> None:
    for path in _paths(service):
        disk.remove(path)
