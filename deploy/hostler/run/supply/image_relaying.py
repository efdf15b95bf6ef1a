"""For a host with no route out: the controller fetches an image's layers, and passes them on."""

import json
import re
from collections.abc import Callable
from typing import Any

from ...errors import HostlerError
from ...pins import registry
from ...remote import jobs
from ...shared import actions
from ...shared.platforms import ARCHITECTURES
from ...shared.types.files import FileTail, WantedFile
from ...shared.types.images import ImageLayers
from ...shared.types.progress import Progress
from ..fleet.host import Host
from . import relaying


def send_layers(host: Host, reference: str, tag: str, progress: Progress) -> None:
    """`reference` names the image by its digest. Every part is checked against that."""
    from ...remote import patient_download

    repository, name = registry.Repository(reference), reference.partition("@")[0]

    def read_manifest(digest: str) -> bytes:
        manifest = repository.manifest(digest, insist=patient_download.Patience(name, progress).get)
        if registry.digest_of(manifest) != digest:
            raise HostlerError(f"The manifest that was sent for {reference} does not have its digest. Try again.")
        return manifest

    def read_blobs(wanted: list[FileTail]) -> relaying.Chunks:
        for tail in wanted:
            yield from patient_download.stream(repository.client.get, tail["place"], tail["start"], progress, name)
            yield b""

    try:
        manifest = _manifest_for(read_manifest, reference, host.plan.snapshot["machine"]["architecture"])
        described = json.loads(manifest)
        places: dict[str, WantedFile] = {
            f"blobs/{part['digest']}": {"digest": _checked(part), "size": part["size"], "url": None}
            for part in (described["config"], *described["layers"])
        }
    except (ValueError, KeyError, TypeError):
        raise HostlerError(f"The manifest of {reference} cannot be read. Name a `builder` that can pull it.") from None
    parts = relaying.deliver_parts(host, tag, reference, places, read_blobs, progress)
    request: ImageLayers = {**parts, "manifest": manifest.decode()}
    jobs.run_resumable(host.link, f"load-{tag.rpartition(':')[2]}", actions.ASSEMBLE_IMAGE, request, progress)


def _checked(part: dict[str, Any]) -> str:
    """The digest comes from a registry and becomes a file name, so it must be well-formed."""
    digest: str = part["digest"]
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise ValueError(digest)
    return digest


def _manifest_for(read: Callable[[str], bytes], reference: str, architecture: str) -> bytes:
    top = read(reference.partition("@")[2])
    choices = json.loads(top).get("manifests")
    if choices is None:
        return top
    wanted = ARCHITECTURES.get(architecture, architecture)
    for choice in choices:
        platform = choice.get("platform", {})
        if (platform.get("os"), platform.get("architecture")) == ("linux", wanted):
            return read(_checked(choice))
    raise HostlerError(f"{reference} has no image for linux/{wanted}. Choose another image for this host.")
