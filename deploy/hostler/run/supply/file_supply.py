"""Gets one tree of files onto the hosts that lack it, from its origin only once."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ...console.activity import ACTIVITY
from ...pins import hub
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions, store_paths
from ...shared.types.files import Peer
from ...shared.types.progress import Progress
from ..fleet.host import Host, on_each
from . import peers, relaying

if TYPE_CHECKING:
    from ...shared.types.files import TreeJob


def spread(needy: dict[Host, Mount], everyone: Sequence[Host]) -> None:
    first = next(iter(needy.values()))
    tree = first.tree or ""
    ordered = sorted(needy, key=lambda host: _files_to_fetch(host, tree))
    holders = [each for each in everyone if each not in needy and _has(each, tree)]
    # Hosts that have only to link or to hash go first, side by side, and may then serve the rest.
    alone = [host for host in ordered if not _files_to_fetch(host, tree) or not host.declared.config.sharing]
    on_each(alone, lambda host: _get(host, needy[host], None, None))
    holders += [host for host in alone if not host.error]
    rest = [host for host in ordered if host not in alone]
    holder = next((each for each in holders if each.declared.config.sharing), None)
    if rest and holder is None:
        holder = _seed(rest, needy)
        rest = [host for host in rest if host is not holder]
    if rest and holder:
        store = holder.plan.snapshot["store"]
        paths = {digest: f"{store_paths.tree_folder(store, tree)}/{name}" for name, digest in first.digests.items()}
        with peers.offered(holder, paths) as peer:
            on_each(rest, lambda host: _get(host, needy[host], holder, peer))


def _has(host: Host, tree: str) -> bool:
    status = host.plan.snapshot["trees"].get(tree)
    return status is not None and not status["problems"]


def _files_to_fetch(host: Host, tree: str) -> int:
    problems = host.plan.snapshot["trees"][tree]["problems"].values()
    return sum(problem["kind"] != "touched" and not (problem["stored"] or problem["nearby"]) for problem in problems)


def _seed(candidates: list[Host], needy: dict[Host, Mount]) -> Host | None:
    """The first that can reach the origin or, if none can, the first of all by way of the controller."""
    lacking: dict[Host, dict[str, str]] = {}

    def try_origin(host: Host) -> None:
        with ACTIVITY.task(host.name) as progress:
            lacking[host] = _stage(host, needy[host], None, progress)

    def relay(host: Host) -> None:
        with ACTIVITY.task(host.name) as progress:
            _relay(host, needy[host], lacking[host], None, progress)

    first = candidates[0]
    # An upload has no origin, so there is no use in a second host's try.
    tries = 1 if needy[first].uploads else relaying.HOSTS_THAT_TRY
    for host in candidates[:tries]:
        on_each([host], try_origin)
        if host.error:
            return None
        if not lacking[host]:
            return host
    on_each([first], relay)
    return None if first.error else first


def _get(host: Host, mount: Mount, holder: Host | None, peer: Peer | None) -> None:
    with ACTIVITY.task(host.name) as progress:
        _relay(host, mount, _stage(host, mount, peer, progress), holder, progress)


def _stage(host: Host, mount: Mount, peer: Peer | None, progress: Progress, again: bool = False) -> dict[str, str]:
    snapshot, tree = host.plan.snapshot, mount.tree or ""
    problems = {} if again else snapshot["trees"][tree]["problems"]
    request: TreeJob = {
        "store": snapshot["store"],
        "tree": tree,
        "files": mount.files,
        "reuse": mount.source.reuse,
        "token": hub.token() if mount.source.hub else None,
        "peer": peer,
        "suspects": [name for name, problem in problems.items() if problem["kind"] == "corrupt"],
    }
    return jobs.run_resumable(host.link, f"stage-{tree}", actions.STAGE_TREE, request, progress)


def _relay(host: Host, mount: Mount, lacking: dict[str, str], holder: Host | None, progress: Progress) -> None:
    if not lacking:
        return
    read: relaying.Reader
    if mount.uploads:
        places, read = {name: str(mount.uploads[name]) for name in lacking}, relaying.from_disk
    elif holder:
        folder = store_paths.tree_folder(holder.plan.snapshot["store"], mount.tree or "")
        places, read = {name: f"{folder}/{name}" for name in lacking}, partial(relaying.from_host, holder)
    else:
        places = {name: mount.files[name]["url"] or "" for name in lacking}
        read = partial(relaying.from_origin, hub.token() if mount.source.hub else None, progress)
    if not mount.uploads:
        progress("note", f"{next(iter(lacking.values()))} Going through the controller.")
    relaying.deliver(host, mount.origin, {places[name]: mount.files[name] for name in lacking}, read, progress)
    _stage(host, mount, None, progress, again=True)
