"""Takes a build's source from the controller."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, git_shipments, store_paths
from . import archives

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.sources import Holdings, MirrorQuestion, SourceParts


@actions.READ_MIRROR.handler
def read_mirror(question: MirrorQuestion, progress: Progress) -> Holdings:
    return git_shipments.holdings(question["mirror"], question["objects"])


@actions.TAKE_SOURCE.handler
def take(job: SourceParts, progress: Progress) -> None:
    progress("load", job["shipment"]["mirror"]["url"])
    lfs = store_paths.blob_file(job["store"], job["lfs"]["digest"]) if job["lfs"] else None
    git_shipments.take(job["shipment"], store_paths.blob_file(job["store"], job["pack"]["digest"]), lfs)
    archives.remove(job, progress)
