"""Sends a build's source from the controller to a host: a working tree, or a commit that the host cannot fetch."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import gevent.lock

from ...errors import HostlerError
from ...pins import working_trees
from ...release import naming
from ...remote import jobs
from ...shared import actions, git_lfs, git_mirrors, git_shipments, tree_urls
from ...shared.failure import Failure
from ...shared.git_commands import bare
from ...shared.git_shipments import Sendable
from ...shared.types.files import WantedFile
from ...shared.types.images import Build
from ...shared.types.progress import Progress
from ...shared.types.sources import Holdings, MirrorAddress, MirrorQuestion, SourceParts
from ..fleet.host import Host
from . import relaying

# By host. Two builds may have one source, and the second then finds it there.
_TURNS: dict[str, gevent.lock.RLock] = defaultdict(gevent.lock.RLock)


def send_source(host: Host, build: Build, progress: Progress) -> None:
    """The repository and each submodule, fetched here first."""
    with _scratch() as store:
        url = build["git"]
        for clone in git_mirrors.check_out(store, url, build["commit"], f"{store}/checkout", progress, url):
            tags = git_shipments.tags_of(bare(clone.mirror), f"--merged={clone.commit}")
            _send(host, Sendable(*clone, git_shipments.shallow_of(clone.mirror), tags), url, progress)
    host.relayed_commits.add(build["commit"])


def send_working_tree(host: Host, build: Build | None, progress: Progress) -> None:
    """Does nothing for any other image."""
    if build and tree_urls.is_one(build["git"]):
        for source in working_trees.behind(build).sources:
            _send(host, source, build["git"], progress)


@contextmanager
def _scratch() -> Iterator[str]:
    try:
        with tempfile.TemporaryDirectory(prefix="hostler-") as folder:
            yield folder
    except Failure as failure:
        raise HostlerError(f"On the controller: {failure.message}", failure.log) from None


def _send(host: Host, source: Sendable, main_url: str, progress: Progress) -> None:
    store = host.plan.snapshot["store"]
    address = MirrorAddress(store=store, url=source.url, commit=source.commit, main_url=main_url)

    def ask(objects: list[str]) -> Holdings:
        return host.link.call(actions.READ_MIRROR, MirrorQuestion(mirror=address, objects=objects))

    with _TURNS[host.name], _scratch() as folder:
        pack, lfs = f"{folder}/pack", f"{folder}/lfs"
        if shipment := git_shipments.pack(source, address, ask, pack):
            places = {
                path: _describe(path) for path in ([pack, lfs] if git_lfs.pack(source.repository, lfs) else [pack])
            }
            parts = relaying.deliver_parts(host, source.commit, source.url, places, relaying.from_disk, progress)
            request: SourceParts = {**parts, "shipment": shipment, "pack": places[pack], "lfs": places.get(lfs)}
            jobs.run_resumable(host.link, f"source-{naming.digest(request)}", actions.TAKE_SOURCE, request, progress)


def _describe(path: str) -> WantedFile:
    with open(path, "rb") as file:
        return {"digest": f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}", "size": file.tell(), "url": None}
