"""Copies an image from the host's Docker to podman, so that it is not downloaded again."""

from __future__ import annotations

import json
import os
import tarfile
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.failure import Failure
from ...shared.sizes import amount
from ..runtime import docker, podman
from ..state import ledgers
from ..store import large_files
from . import admission, unsynced_images

if TYPE_CHECKING:
    from ...shared.types.docker import CopiedImage, DockerImage
    from ...shared.types.images import ImageOrder
    from ...shared.types.progress import Progress


def provide(store: str, order: ImageOrder, progress: Progress) -> bool:
    """False if the image is to be pulled after all. One of `pull` is held to the rules that its pull would meet."""
    if not order["pull"]:
        _copy(store, order, progress)
        return True
    obstacle = admission.find_objection(
        {"store": store, "tag": order["tag"], "pull": order["pull"], "transport": "docker-archive"}, progress
    )
    try:
        if not obstacle:
            _copy(store, order, progress)
    except Failure as failure:
        obstacle = failure.message
    if obstacle:
        progress("note", f"{obstacle} So the image is pulled, and not copied from Docker.")
    return not obstacle


def _copy(store: str, order: ImageOrder, progress: Progress) -> None:
    """Through a file in the store. `podman load` would spool a pipe, and unpack the archive once more."""
    source, tag = order["docker"], order["tag"]
    if podman.image(source["id"]):
        commands.run(["podman", "tag", source["id"], tag])
        return
    archive = f"{store}/blobs/archive-{tag.rpartition(':')[2]}.part"
    disk.make_folder(os.path.dirname(archive))
    disk.remove(archive)
    _require_room(store, source)
    try:
        _save(source, archive, progress)
        image_id = _podman_id(archive)
        if podman.image(image_id):
            commands.run(["podman", "tag", image_id, tag])
            return
        # Until it has its tag, only its ID finds what a power cut has left of it.
        with unsynced_images.making({**order, "pull": image_id}):
            progress("load", "the image from Docker")
            load = ["podman", "pull", "--quiet", f"docker-archive:{archive}"]
            commands.stream(load, lambda line: progress("load", line))
            commands.run(["podman", "tag", image_id, tag])
        with ledgers.editing("made") as made:
            made[tag] = int(commands.run(["podman", "image", "inspect", "--format={{.Size}}", tag]))
    finally:
        disk.remove(archive)


def remember(name: str, source: DockerImage, image_id: str) -> None:
    copied: CopiedImage = {"source": source, "id": image_id}
    with ledgers.editing("copied") as copies:
        copies[name] = copied


def _require_room(store: str, source: DockerImage) -> None:
    """Docker and podman each keep a scratch copy while they work, one after the other."""
    size = docker.unpacked_size(source)
    podmans_scratch = commands.run(["podman", "info", "--format={{.Store.ImageCopyTmpDir}}"]).strip()
    for folders in ([store, podmans_scratch, podman.storage_folder()], [store, docker.data_folder(source["socket"])]):
        disks = [os.stat(disk.nearest(folder)).st_dev for folder in folders]
        for folder, device in zip(folders, disks):
            needed = size * disks.count(device) + large_files.SPARE
            disk.require_space(folder, needed, "Copying the image from Docker")


def _save(source: DockerImage, archive: str, progress: Progress) -> None:
    progress("export", f"the image from Docker, about {amount(source['size'])}")
    with large_files.Writer(archive) as writer:
        done = 0
        for chunk in docker.export(source):
            writer.write(chunk)
            done += len(chunk)
            progress("export", f"the image from Docker: {amount(done)} of about {amount(source['size'])}")


def _podman_id(archive: str) -> str:
    """The digest of its config, which is that file's name."""
    try:
        with tarfile.open(archive, "r:") as tar:
            listing = tar.extractfile("manifest.json")
            (image,) = json.load(listing) if listing else []
    except (tarfile.TarError, KeyError, ValueError):
        raise Failure("Docker did not give a whole archive of the image. See `journalctl -u docker`.") from None
    return str(os.path.basename(image["Config"]).removesuffix(".json"))
