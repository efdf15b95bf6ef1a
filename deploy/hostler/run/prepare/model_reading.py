"""Reads a model's headers wherever the model is: on the host, on the controller, or still at its origin."""

import base64
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ...errors import HostlerError
from ...pins import hub
from ...release import fact_keys
from ...release.assembly import Wanted
from ...release.mounts import Mount
from ...shared import actions, store_paths
from ...shared.digests import hasher
from ...shared.types.files import FilePiece
from ...shared.types.hosts import Snapshot
from ...shared.types.models import ModelFacts, MountedModel, StoredModel
from ..fleet.host import Host

if TYPE_CHECKING:
    from ..fleet.fleet import Fleet

# A hung network file system must not hang the run.
_HOST_SECONDS = 300


def gather(fleet: "Fleet", host: Host, wanted: Wanted) -> dict[str, Any]:
    """The facts that are new, by their key."""
    snapshot, found = host.plan.snapshot, {}
    for mount in wanted.inputs.mounts.values():
        key = fact_keys.model_key(mount, snapshot)
        if key is None or key in host.preflight_facts:
            continue
        if mount.source.path:
            # Read anew in each run: its key would not change with a link, or another part of a split file.
            found[key] = read(host, mount)
        elif key not in snapshot["preflight_facts"]:
            if snapshot["trees"][mount.tree or ""]["problems"] and not mount.uploads and not fleet.knows(key):
                key = fact_keys.preview_key(key)
            # An origin that does not answer is waited for once, not once per host.
            found[key] = fleet.once(key, partial(_read_or_empty, host, mount))
    return found


def _read_or_empty(host: Host, mount: Mount) -> object:
    return read(host, mount) or {}


def read(host: Host, mount: Mount) -> ModelFacts | None:
    """None if it cannot be known before the files are staged."""
    from ...shared.model_headers import model_facts

    snapshot = host.plan.snapshot
    if mount.source.path:
        top, inside = mount.volume(snapshot["store"], snapshot["home"])
        mounted = MountedModel(top=top, entry=None if inside == mount.inside else mount.entry)
        return host.link.call(actions.READ_MOUNTED_MODEL, mounted, limit=_HOST_SECONDS)
    verified, unverified = _stored(mount, snapshot)
    if mount.uploads and len(verified) < len(mount.files):
        paths = {name: str(path) for name, path in mount.uploads.items()}
        return model_facts.describe(model_facts.on_disk(paths), mount.entry)
    facts: ModelFacts | None
    if len(stored := verified | unverified) == len(mount.files):
        request = StoredModel(paths=stored, entry=mount.entry)
        facts = host.link.call(actions.READ_STORED_MODEL, request, limit=_HOST_SECONDS)
    else:
        facts = at_origin(mount, {name: partial(_piece, host, path) for name, path in stored.items()})
    # A damaged copy will fail its hash and be replaced, so it says nothing about the model.
    return None if unverified and facts and (facts["defects"] or facts["format"] == "unknown") else facts


def _stored(mount: Mount, snapshot: Snapshot) -> tuple[dict[str, str], dict[str, str]]:
    """Where the host has each file whose hash is known to be right, and each that has yet to be hashed."""
    store, tree = snapshot["store"], mount.tree or ""
    problems, verified, unverified = snapshot["trees"][tree]["problems"], {}, {}
    for name, digest in mount.digests.items():
        staged = f"{store_paths.tree_folder(store, tree)}/{name}"
        if name not in problems:
            verified[name] = staged
        elif problems[name]["stored"]:
            verified[name] = store_paths.blob_file(store, digest)
        elif nearby := problems[name]["nearby"]:
            unverified[name] = nearby
        elif problems[name]["kind"] == "touched":
            unverified[name] = staged
    return verified, unverified


def _piece(host: Host, path: str, start: int, length: int) -> bytes:
    return base64.b64decode(host.link.call(actions.READ_FILE_PIECE, FilePiece(path=path, start=start, length=length)))


def at_origin(mount: Mount, stored: Mapping[str, Callable[[int, int], bytes]]) -> ModelFacts | None:
    """By range requests, except for the files that `stored` has another way to read. None if the origin fails."""
    import requests

    from ...remote import ranges
    from ...shared.model_headers import model_facts
    from ...shared.model_headers.files import Files

    token = hub.token() if mount.source.hub else None
    sizes = {name: file["size"] or 0 for name, file in mount.files.items()}

    def fetch(name: str, start: int, length: int) -> bytes:
        if name in stored:
            return stored[name](start, length)
        data, size = ranges.fetch(session, mount.files[name]["url"] or "", token, start, length)
        # What the origin gets wrong says nothing about the model. The download will report it.
        if size != sizes[name] or (len(data) == size and not _has_digest(data, mount.digests[name])):
            raise ranges.Unavailable
        return data

    # One byte of the largest file that is lacking tests the access, and gives the size of what is behind a URL.
    first = max(mount.files.keys() - stored.keys(), key=lambda name: (sizes[name], name))
    with requests.Session() as session:
        try:
            _, size = ranges.fetch(session, mount.files[first]["url"] or "", token, 0, 1)
            sizes[first] = sizes[first] or size
            facts = model_facts.describe(Files(sizes, fetch, frugal=True), mount.entry)
        except ranges.Denied as denied:
            if mount.source.hub:
                raise HostlerError(_no_access(mount, denied.status, bool(token))) from None
            return None  # The server may let in the host and not the controller.
        except ranges.Unavailable:
            return None
    return facts


def _has_digest(data: bytes, digest: str) -> bool:
    running = hasher(digest, len(data))
    running.update(data)
    return bool(running.hexdigest() == digest.partition(":")[2])


def _no_access(mount: Mount, status: int, has_token: bool) -> str:
    fix = (
        "Accept its terms on the Hub with the account of HF_TOKEN, and check that the token may read gated repos."
        if has_token
        else "Accept its terms on the Hub, and set HF_TOKEN on the controller to that account's token."
    )
    return f"{mount.label}: {mount.source.repo} is gated or private: the Hub answered {status}. {fix}"
