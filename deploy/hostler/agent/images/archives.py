"""Moves images between hosts. An archive, a layer or a source pack is a blob, and travels like any other file."""

from __future__ import annotations

import os
import shutil
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk, store_paths
from ..runtime import podman
from ..state import ledgers
from ..store import blobs, large_files, partial
from ..store.fetching import Fetcher
from . import admission

if TYPE_CHECKING:
    from ...shared.types.files import WantedFile
    from ...shared.types.images import ImageArchive, ImageInStore, ImageLayers, ImageParts
    from ...shared.types.progress import Progress


@actions.EXPORT_IMAGE.handler
def export(job: ImageInStore, progress: Progress) -> WantedFile:
    store, tag = job["store"], job["tag"]
    image_id, size = commands.run(["podman", "image", "inspect", "--format={{.Id}} {{.Size}}", tag]).split()
    earlier = ledgers.read("archives").get(tag)
    if (
        earlier
        and earlier["image"] == image_id
        and os.path.isfile(store_paths.blob_file(store, earlier["file"]["digest"]))
    ):
        kept: WantedFile = earlier["file"]
        return kept
    progress("export", tag)
    temporary = f"{store}/blobs/archive-{tag.rpartition(':')[2]}.part"
    disk.require_space(store, int(size) + large_files.SPARE, f"An archive of {tag}")
    disk.make_folder(os.path.dirname(temporary))
    try:
        disk.remove(temporary)
        save = ["podman", "save", "--quiet", f"--output={temporary}", tag]
        commands.stream(save, lambda line: progress("export", line))
        large_files.drop_from_cache(temporary)
        file: WantedFile = {
            "digest": large_files.digest_like("sha256:", temporary),
            "size": os.path.getsize(temporary),
            "url": None,
        }
        blob = store_paths.blob_file(store, file["digest"])
        _note(tag, image_id, file)
        disk.rename(temporary, f"{blob}.part")
        partial.seal(blob)
    finally:
        disk.remove(temporary)
    return file


def _note(tag: str, image_id: str | None, file: WantedFile) -> None:
    with ledgers.editing("archives") as archives:
        archives[tag] = {"image": image_id, "file": file}


@actions.LOAD_IMAGE.handler
def load(job: ImageArchive, progress: Progress) -> str | None:
    """Returns the reason if this host cannot fetch the archive by itself, else None."""
    file, blob = job["file"], store_paths.blob_file(job["store"], job["file"]["digest"])
    _note(job["tag"], None, file)
    disk.require_space(podman.storage_folder(), (file["size"] or 0) + large_files.SPARE, f"The image {job['tag']}")
    lacking = [] if os.path.isfile(blob) else [file]
    if failed := Fetcher(job["store"], None, job["peer"], progress).fetch(job["tag"], lacking):
        return failed[file["digest"]]
    progress("load", job["tag"])
    commands.stream(["podman", "load", "--quiet", f"--input={blob}"], lambda line: progress("load", line))
    remove({"store": job["store"], "tag": job["tag"]}, progress)
    return None


@actions.EXPECT_IMAGE_PARTS.handler
def expect(parts: ImageParts, progress: Progress) -> list[str]:
    """Notes these files so that a prune spares them. Returns the digests of those that have not arrived yet."""
    with ledgers.editing("archives") as archives:
        archives.update({f"{parts['tag']} {file['digest']}": {"image": None, "file": file} for file in parts["files"]})
    digests = [file["digest"] for file in parts["files"]]
    return [digest for digest in digests if not os.path.isfile(store_paths.blob_file(parts["store"], digest))]


@actions.ASSEMBLE_IMAGE.handler
def assemble(job: ImageLayers, progress: Progress) -> None:
    """Lays the blobs out as podman's `dir:` transport reads them."""
    store, tag = job["store"], job["tag"]
    folder = admission.layers_folder(store, tag)
    size = sum(file["size"] or 0 for file in job["files"])
    disk.require_space(podman.storage_folder(), size + large_files.SPARE, f"The image {tag}")
    progress("load", tag)
    try:
        disk.write(f"{folder}/version", "Directory Transport Version: 1.1\n")
        disk.write(f"{folder}/manifest.json", job["manifest"])
        for digest in {file["digest"] for file in job["files"]}:
            disk.hard_link(store_paths.blob_file(store, digest), f"{folder}/{digest.partition(':')[2]}")
        commands.stream(["podman", "pull", "--quiet", f"dir:{folder}"], lambda line: progress("load", line))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # An image's ID is its config's digest.
    commands.run(["podman", "tag", job["files"][0]["digest"].partition(":")[2], tag])
    remove(job, progress)


@actions.REMOVE_IMAGE_PARTS.handler
def remove(job: ImageInStore, progress: Progress) -> None:
    """Removes an image's blobs, except those that another image in transit shares."""
    with ledgers.editing("archives") as archives:
        own = {archives.pop(key)["file"]["digest"] for key in list(archives) if key.split()[0] == job["tag"]}
        for digest in own - {entry["file"]["digest"] for entry in archives.values()}:
            blob = store_paths.blob_file(job["store"], digest)
            with blobs.locked(blob):
                disk.remove(blob)
