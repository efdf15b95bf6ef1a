"""Gets one image onto the hosts that lack it, building or pulling it only once."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ...console.activity import BOARD
from ...errors import HostlerError, Unreachable
from ...remote import jobs
from ...shared import actions, store_paths
from ...shared.types.files import Peer, WantedFile
from ...shared.types.images import ImageArchive, ImageInStore, ImageJob, ImageOrder
from ...shared.types.progress import Progress
from ...shared.types.pruning import Claim, Needs
from ..fleet.host import Target, on_each
from . import image_relaying, peers, relaying
from .image_relaying import CutOff


def provide(target: Target, order: ImageOrder, progress: Progress, was_loaded: bool = False) -> None:
    request: ImageJob = {"store": target.plan.snapshot["store"], "image": order, "was_loaded": was_loaded}
    jobs.run_resumable(target.link, f"image-{_hash_of(order)}", actions.PROVIDE_IMAGE, request, progress)


def _hash_of(order: ImageOrder) -> str:
    return order["tag"].rpartition(":")[2]


def has(target: Target, order: ImageOrder) -> bool:
    status = target.plan.snapshot["images"].get(order["tag"])
    return bool(status and status["tagged"] == status["record"]["facts"]["id"])


def spread(order: ImageOrder, needy: Sequence[Target], alike: Sequence[Target], builder: Target | None) -> None:
    """`alike` are the hosts with the same processor architecture."""
    _claim(builder, order, is_over=False)
    _spread(order, needy, alike, builder)
    _claim(builder, order, is_over=True)


def _claim(builder: Target | None, order: ImageOrder, is_over: bool) -> None:
    """No release on the builder needs the image, so a prune there would take it from a run that was cut off."""
    sources = [order["build"]["git"]] if order["build"] else []
    needs: Needs = {
        "releases": [],
        "trees": [],
        "digests": [],
        "images": [order["tag"]],
        "sources": sources,
        "paths": [],
    }
    if builder:
        claim: Claim = {
            "run": f"for-{_hash_of(order)}",
            "store": builder.declared.config.store,
            "needs": None if is_over else needs,
        }
        with suppress(HostlerError):  # The work itself reports a builder that is lost.
            builder.link.call(actions.STAKE_CLAIM, claim)


def _spread(order: ImageOrder, needy: Sequence[Target], alike: Sequence[Target], builder: Target | None) -> None:
    if builder is None:
        on_each([target for target in needy if not target.declared.config.sharing], lambda target: _make(target, order))
        needy = [target for target in needy if target.declared.config.sharing]
    willing = [each for each in [*filter(None, [builder]), *alike] if each is builder or each.declared.config.sharing]
    holder = next((each for each in willing if has(each, order)), None)
    if needy and holder is None:
        commit = order["build"]["commit"] if order["build"] else None
        candidates = sorted(needy, key=lambda target: commit not in target.fetched_commits)
        holder = _on_builder(builder, order, needy) if builder else _seed(candidates[: relaying.HOSTS_THAT_TRY], order)
    if holder and (rest := [target for target in needy if target is not holder]):
        try:
            _hand_on(holder, order, rest)
        except HostlerError as error:
            rest[0].error = HostlerError(f"{holder.name} cannot hand on {order['tag']}. {error.message}", error.log)


def _from_origin(target: Target, order: ImageOrder) -> CutOff | None:
    """Returns why, if the host cannot get at the origin."""
    with BOARD.task(target.name) as progress:
        try:
            with image_relaying.noticing_cut_off(progress) as watched:
                provide(target, order, watched)
        except CutOff as error:
            return error
        except HostlerError as error:
            was_relayed = order["build"] and order["build"]["commit"] in target.relayed_commits
            if not was_relayed or isinstance(error, Unreachable):
                raise
            advice = "If the build needs the network, name a `builder` that has a route out."
            raise HostlerError(f"{error.message} {advice}", error.log) from None
    return None


def _make(target: Target, order: ImageOrder) -> None:
    if cause := _from_origin(target, order):
        _by_relay(target, order, cause)


def _by_relay(target: Target, order: ImageOrder, cause: CutOff) -> None:
    with BOARD.task(target.name) as progress:
        progress("note", f"{cause.message} Going through the controller.")
        try:
            if order["build"]:
                image_relaying.send_source(target, order["build"], progress)
            else:
                image_relaying.send_layers(target, order["pull"] or "", order["tag"], progress)
        except Unreachable:
            raise
        except HostlerError as error:
            message = f"{cause.message} Going through the controller failed too. {error.message}"
            raise HostlerError(message, error.log or cause.log) from None
        if order["pull"]:
            return provide(target, order, progress, was_loaded=True)
    if error_again := _from_origin(target, order):
        raise error_again


def _on_builder(builder: Target, order: ImageOrder, needy: Sequence[Target]) -> Target | None:
    try:
        # The hosts that will run the image probe it themselves.
        _make(builder, order if builder in needy else {**order, "probes": []})
    except HostlerError as error:
        needy[0].error = HostlerError(f"On the builder {builder.name}: {error.message}", error.log)
        return None
    return builder


def _seed(candidates: Sequence[Target], order: ImageOrder) -> Target | None:
    """The first that can reach the image's origin or, if none can, the last by way of the controller.

    A build that fails would fail on the next host too.
    """
    for target in candidates:
        try:
            if target is candidates[-1]:
                _make(target, order)
            elif cause := _from_origin(target, order):
                BOARD.say(target.name, f"{cause.message} Trying the next host.", "yellow")
                continue
        except HostlerError as error:
            target.error = error
            break
        return target
    return None


def _hand_on(holder: Target, order: ImageOrder, rest: Sequence[Target]) -> None:
    export: ImageInStore = {"store": holder.plan.snapshot["store"], "tag": order["tag"]}
    with BOARD.task(holder.name) as progress:
        file = jobs.run_resumable(holder.link, f"export-{_hash_of(order)}", actions.EXPORT_IMAGE, export, progress)
    path = store_paths.blob_file(export["store"], file["digest"])
    with peers.offered(holder, {file["digest"]: path}) as peer:
        on_each(rest, lambda target: _take(target, order, file, holder, peer))
    # After a failure it stays, so that the next run finds the same bytes to carry on with.
    if not any(target.error for target in rest):
        with suppress(Unreachable):
            holder.link.call(actions.REMOVE_IMAGE_PARTS, export)


def _take(target: Target, order: ImageOrder, file: WantedFile, holder: Target, peer: Peer | None) -> None:
    store, direct = target.plan.snapshot["store"], peer if target.declared.config.sharing else None
    request: ImageArchive = {"store": store, "tag": order["tag"], "file": file, "peer": direct}
    job = f"load-{_hash_of(order)}"
    with BOARD.task(target.name) as progress:
        if jobs.run_resumable(target.link, job, actions.LOAD_IMAGE, request, progress):
            path = store_paths.blob_file(holder.plan.snapshot["store"], file["digest"])
            relaying.deliver(target, order["tag"], {path: file}, partial(relaying.from_host, holder), progress)
            request["peer"] = None
            jobs.run_resumable(target.link, job, actions.LOAD_IMAGE, request, progress)
        provide(target, order, progress, was_loaded=True)
