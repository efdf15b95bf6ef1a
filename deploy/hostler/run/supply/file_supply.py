"""Gets one tree of files onto the hosts that lack it, from its origin only once."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ...console.activity import BOARD
from ...pins import hub
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions, store_paths
from ...shared.types.files import Peer
from ...shared.types.progress import Progress
from ..fleet.host import Target, on_each
from . import peers, relaying

if TYPE_CHECKING:
    from ...shared.types.files import TreeJob


def spread(needy: dict[Target, Mount], everyone: Sequence[Target]) -> None:
    first = next(iter(needy.values()))
    tree = first.tree or ""
    ordered = sorted(needy, key=lambda target: _files_to_fetch(target, tree))
    holders = [each for each in everyone if each not in needy and _has(each, tree)]
    # Hosts that have only to link or to hash go first, side by side, and may then serve the rest.
    alone = [target for target in ordered if not _files_to_fetch(target, tree) or not target.declared.config.sharing]
    on_each(alone, lambda target: _get(target, needy[target], None, None))
    holders += [target for target in alone if not target.error]
    rest = [target for target in ordered if target not in alone]
    holder = next((each for each in holders if each.declared.config.sharing), None)
    if rest and holder is None:
        holder = _seed(rest, needy)
        rest = [target for target in rest if target is not holder]
    if rest and holder:
        store = holder.plan.snapshot["store"]
        paths = {digest: f"{store_paths.tree_folder(store, tree)}/{name}" for name, digest in first.digests.items()}
        with peers.offered(holder, paths) as peer:
            on_each(rest, lambda target: _get(target, needy[target], holder, peer))


def _has(target: Target, tree: str) -> bool:
    status = target.plan.snapshot["trees"].get(tree)
    return status is not None and not status["problems"]


def _files_to_fetch(target: Target, tree: str) -> int:
    problems = target.plan.snapshot["trees"][tree]["problems"].values()
    return sum(problem["kind"] != "touched" and not (problem["stored"] or problem["nearby"]) for problem in problems)


def _seed(candidates: list[Target], needy: dict[Target, Mount]) -> Target | None:
    """The first that can reach the origin or, if none can, the first of all by way of the controller."""
    lacking: dict[Target, dict[str, str]] = {}

    def try_origin(target: Target) -> None:
        with BOARD.task(target.name) as progress:
            lacking[target] = _stage(target, needy[target], None, progress)

    def relay(target: Target) -> None:
        with BOARD.task(target.name) as progress:
            _relay(target, needy[target], lacking[target], None, progress)

    first = candidates[0]
    for target in [first] if needy[first].uploads else candidates[: relaying.HOSTS_THAT_TRY]:
        on_each([target], try_origin)
        if target.error:
            return None
        if not lacking[target]:
            return target
    on_each([first], relay)
    return None if first.error else first


def _get(target: Target, mount: Mount, holder: Target | None, peer: Peer | None) -> None:
    with BOARD.task(target.name) as progress:
        _relay(target, mount, _stage(target, mount, peer, progress), holder, progress)


def _stage(target: Target, mount: Mount, peer: Peer | None, progress: Progress, again: bool = False) -> dict[str, str]:
    snapshot, tree = target.plan.snapshot, mount.tree or ""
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
    return jobs.run_resumable(target.link, f"stage-{tree}", actions.STAGE_TREE, request, progress)


def _relay(target: Target, mount: Mount, lacking: dict[str, str], holder: Target | None, progress: Progress) -> None:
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
        read = partial(relaying.from_origin, partial(relaying.with_token, hub.token() if mount.source.hub else None))
    if not mount.uploads:
        progress("note", f"{next(iter(lacking.values()))} Going through the controller.")
    relaying.deliver(target, mount.origin, {places[name]: mount.files[name] for name in lacking}, read, progress)
    _stage(target, mount, None, progress, again=True)
