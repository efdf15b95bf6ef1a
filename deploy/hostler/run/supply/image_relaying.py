"""For a host with no route out: the controller fetches an image's source or layers, and passes them on."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import HostlerError, Unreachable
from ...pins import git, registry
from ...remote import jobs
from ...shared import actions, git_mirrors
from ...shared.failure import Failure
from ...shared.types.files import WantedFile
from ...shared.types.images import Build, ImageLayers, ImageParts, SourceBundles
from ...shared.types.progress import Progress, Step
from ..fleet.host import Host
from . import relaying


class CutOff(HostlerError):
    """The host failed while it was talking to the image's origin."""


@contextmanager
def noticing_cut_off(progress: Progress) -> Iterator[Progress]:
    """Raises CutOff for a job that fails while it fetches or pulls. Neither git nor podman has an exit code for it."""
    latest: Step | None = None

    def watch(step: Step, detail: str) -> None:
        nonlocal latest
        latest = step
        progress(step, detail)

    try:
        yield watch
    except Unreachable:
        raise
    except HostlerError as error:
        if latest in ("fetch", "pull") and error.kind != "disk-full":
            raise CutOff(error.message, error.log) from None
        raise


def send_source(host: Host, build: Build, progress: Progress) -> None:
    """One bundle for the repository, and one for each submodule."""
    with tempfile.TemporaryDirectory(prefix="hostler-") as store:
        try:
            git_mirrors.check_out(store, build["git"], build["commit"], f"{store}/checkout", progress, build["git"])
        except Failure as failure:
            raise HostlerError(failure.message, failure.log) from None
        bundles = {mirror.name: _bundle(mirror, build["git"]) for mirror in Path(store, "sources").glob("*.git")}
        places = {f"{store}/sources/{name}.bundle": file for name, file in bundles.items()}
        parts = _send(host, build["commit"], build["git"], places, relaying.from_disk, progress)
    request: SourceBundles = {**parts, "url": build["git"], "bundles": bundles}
    jobs.run_resumable(host.link, f"source-{build['commit'][:12]}", actions.UNBUNDLE_SOURCE, request, progress)
    host.relayed_commits.add(build["commit"])


def _bundle(mirror: Path, url: str) -> WantedFile:
    git.run(url, "-C", str(mirror), "bundle", "create", f"{mirror}.bundle", "--all")
    with open(f"{mirror}.bundle", "rb") as file:
        return {"digest": f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}", "size": file.tell(), "url": None}


def send_layers(host: Host, reference: str, tag: str, progress: Progress) -> None:
    """`reference` names the image by its digest. Every part is checked against that."""
    repository = registry.Repository(reference)
    try:
        manifest = _manifest_for(repository, reference, host.plan.snapshot["machine"]["architecture"])
        described = json.loads(manifest)
        places: dict[str, WantedFile] = {
            f"{repository.url}/blobs/{part['digest']}": {"digest": _checked(part), "size": part["size"], "url": None}
            for part in (described["config"], *described["layers"])
        }
    except (ValueError, KeyError, TypeError):
        raise HostlerError(f"The manifest of {reference} cannot be read. Name a `builder` that can pull it.") from None
    parts = _send(host, tag, reference, places, partial(relaying.from_origin, None, get=repository.get), progress)
    request: ImageLayers = {**parts, "manifest": manifest.decode()}
    jobs.run_resumable(host.link, f"load-{tag.rpartition(':')[2]}", actions.ASSEMBLE_IMAGE, request, progress)


def _checked(part: dict[str, Any]) -> str:
    """The digest comes from a registry and becomes a file name, so it must be well-formed."""
    digest: str = part["digest"]
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise ValueError(digest)
    return digest


def _manifest_for(repository: registry.Repository, reference: str, architecture: str) -> bytes:
    def read(digest: str) -> bytes:
        manifest = repository.manifest(digest)
        if registry.digest_of(manifest) != digest:
            raise HostlerError(f"The manifest that was sent for {reference} does not have its digest. Try again.")
        return manifest

    top = read(reference.partition("@")[2])
    choices = json.loads(top).get("manifests")
    if choices is None:
        return top
    wanted = registry.ARCHITECTURES.get(architecture, architecture)
    for choice in choices:
        platform = choice.get("platform", {})
        if (platform.get("os"), platform.get("architecture")) == ("linux", wanted):
            return read(_checked(choice))
    raise HostlerError(f"{reference} has no image for linux/{wanted}. Choose another image for this host.")


def _send(
    host: Host, tag: str, label: str, places: dict[str, WantedFile], read: relaying.Reader, progress: Progress
) -> ImageParts:
    """Returns what the host needs in order to find the files."""
    parts: ImageParts = {"store": host.plan.snapshot["store"], "tag": tag, "files": list(places.values())}
    lacking = host.link.call(actions.EXPECT_IMAGE_PARTS, parts)
    if wanted := {place: file for place, file in places.items() if file["digest"] in lacking}:
        relaying.deliver(host, label, wanted, read, progress)
    return parts
