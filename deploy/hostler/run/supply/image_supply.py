"""Gets one image onto the hosts that lack it, building or pulling it only once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable
from ...remote import jobs
from ...shared import actions, store_paths
from ...shared.types.admission import AdmissionQuestion, Transport
from ...shared.types.files import Peer, WantedFile
from ...shared.types.images import ImageArchive, ImageInStore, ImageJob, ImageOrder
from ...shared.types.progress import Progress
from ...shared.types.pruning import Claim, Needs
from ..fleet.host import Host, on_each, side_by_side
from . import image_relaying, peers, relaying, source_relaying
from .cut_off import is_cut_off


def provide(host: Host, order: ImageOrder, progress: Progress, was_loaded: bool = False) -> None:
    request: ImageJob = {"store": host.plan.snapshot["store"], "image": order, "was_loaded": was_loaded}
    jobs.run_resumable(host.link, f"image-{_hash_of(order)}", actions.PROVIDE_IMAGE, request, progress)


def _hash_of(order: ImageOrder) -> str:
    return order["tag"].rpartition(":")[2]


def has(host: Host, order: ImageOrder) -> bool:
    status = host.plan.snapshot["images"].get(order["tag"])
    return bool(status and status["tagged"] == status["record"]["facts"]["id"])


def spread(order: ImageOrder, needy: Sequence[Host], alike: Sequence[Host], builder: Host | None) -> None:
    """`alike` are the hosts with the same processor architecture."""
    _claim(builder, order, is_over=False)
    _spread(order, needy, alike, builder)
    _claim(builder, order, is_over=True)


def _claim(builder: Host | None, order: ImageOrder, is_over: bool) -> None:
    """Keeps a prune on the builder off the image. No release there needs it, but a run that was cut off does."""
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
        with suppress(HostlerError):  # If the builder is lost, the build reports it.
            builder.link.call(actions.STAKE_CLAIM, claim)


def _spread(order: ImageOrder, needy: Sequence[Host], alike: Sequence[Host], builder: Host | None) -> None:
    if builder is None:
        on_each([host for host in needy if not host.declared.config.sharing], lambda host: _make(host, order))
        needy = [host for host in needy if host.declared.config.sharing]
    willing = [each for each in [*filter(None, [builder]), *alike] if each is builder or each.declared.config.sharing]
    holder = next((each for each in willing if has(each, order)), None)
    if needy and holder is None:
        commit = order["build"]["commit"] if order["build"] else None
        candidates = sorted(needy, key=lambda host: commit not in host.fetched_commits)
        holder = _on_builder(builder, order, needy) if builder else _seed(candidates[: relaying.HOSTS_THAT_TRY], order)
    if holder and (rest := [host for host in needy if host is not holder]):
        _from_holder(holder, order, rest, may_build=builder is None)


def _objection(host: Host, order: ImageOrder, transport: Transport) -> str | None:
    """What the host's policy has against getting the image that way, if anything."""
    store = host.plan.snapshot["store"]
    question: AdmissionQuestion = {"store": store, "tag": order["tag"], "pull": order["pull"], "transport": transport}
    return host.link.call(actions.FIND_IMAGE_OBJECTION, question)


def _from_holder(holder: Host, order: ImageOrder, rest: Sequence[Host], may_build: bool) -> None:
    """A host whose policy objects to the holder's archive goes to the origin, where its own podman decides."""
    objectors: list[Host] = []

    def ask(host: Host) -> None:
        if objection := _objection(host, order, "docker-archive"):
            if order["build"] and not may_build:
                raise HostlerError(f"{objection} Allow that there, or take out `builder` so that it builds for itself.")
            ACTIVITY.say(host.name, f"{objection} So it does not take the image from {holder.name}.", "yellow")
            objectors.append(host)

    def hand_on() -> None:
        try:
            if takers:
                _hand_on(holder, order, takers)
        except HostlerError as error:
            takers[0].error = HostlerError(f"{holder.name} cannot hand on {order['tag']}. {error.message}", error.log)

    on_each(rest, ask)
    takers = [host for host in rest if host not in objectors and not host.error]
    works: list[Callable[[], None]] = [hand_on, partial(on_each, objectors, partial(_make, order=order))]
    side_by_side(lambda work: work(), works)


def _from_origin(host: Host, order: ImageOrder) -> HostlerError | None:
    """Returns why, if the host cannot get at the origin."""
    with ACTIVITY.task(host.name) as progress:
        source_relaying.send_working_tree(host, order["build"], progress)
        try:
            provide(host, order, progress)
        except HostlerError as error:
            if is_cut_off(error):
                return error
            was_relayed = order["build"] and order["build"]["commit"] in host.relayed_commits
            if not was_relayed or isinstance(error, Unreachable):
                raise
            advice = "If the build needs the network, name a `builder` that has a route out."
            raise HostlerError(f"{error.message} {advice}", error.log) from None
    return None


def _make(host: Host, order: ImageOrder) -> None:
    if cause := _from_origin(host, order):
        _by_relay(host, order, cause)


def _by_relay(host: Host, order: ImageOrder, cause: HostlerError) -> None:
    if order["pull"] and (objection := _objection(host, order, "dir")):
        raise HostlerError(
            f"{cause.message} {objection} So the image does not go through the controller. "
            "Let the host pull it, from the registry or a mirror, or have that rule changed.",
            cause.log,
        )
    with ACTIVITY.task(host.name) as progress:
        progress("note", f"{cause.message} Going through the controller.")
        try:
            if order["build"]:
                source_relaying.send_source(host, order["build"], progress)
            else:
                image_relaying.send_layers(host, order["pull"] or "", order["tag"], progress)
        except Unreachable:
            raise
        except HostlerError as error:
            message = f"{cause.message} Going through the controller failed too. {error.message}"
            raise HostlerError(message, error.log or cause.log) from None
        if order["pull"]:
            return provide(host, order, progress, was_loaded=True)
    if error_again := _from_origin(host, order):
        raise error_again


def _on_builder(builder: Host, order: ImageOrder, needy: Sequence[Host]) -> Host | None:
    try:
        # The hosts that will run the image probe it themselves.
        _make(builder, order if builder in needy else {**order, "probes": []})
    except HostlerError as error:
        needy[0].error = HostlerError(f"On the builder {builder.name}: {error.message}", error.log)
        return None
    return builder


def _seed(candidates: Sequence[Host], order: ImageOrder) -> Host | None:
    """The first that can reach the image's origin or, if none can, the last by way of the controller.

    A build that fails would fail on the next host too.
    """
    for host in candidates:
        try:
            if host is candidates[-1]:
                _make(host, order)
            elif cause := _from_origin(host, order):
                ACTIVITY.say(host.name, f"{cause.message} Trying the next host.", "yellow")
                continue
        except HostlerError as error:
            host.error = error
            break
        return host
    return None


def _hand_on(holder: Host, order: ImageOrder, rest: Sequence[Host]) -> None:
    export: ImageInStore = {"store": holder.plan.snapshot["store"], "tag": order["tag"]}
    with ACTIVITY.task(holder.name) as progress:
        file = jobs.run_resumable(holder.link, f"export-{_hash_of(order)}", actions.EXPORT_IMAGE, export, progress)
    path = store_paths.blob_file(export["store"], file["digest"])
    with peers.offered(holder, {file["digest"]: path}) as peer:
        on_each(rest, lambda host: _take(host, order, file, holder, peer))
    # After a failure the archive stays, so that the next run can resume with the same bytes.
    if not any(host.error for host in rest):
        with suppress(Unreachable):
            holder.link.call(actions.REMOVE_IMAGE_PARTS, export)


def _take(host: Host, order: ImageOrder, file: WantedFile, holder: Host, peer: Peer | None) -> None:
    store, direct = host.plan.snapshot["store"], peer if host.declared.config.sharing else None
    request: ImageArchive = {"store": store, "tag": order["tag"], "file": file, "peer": direct}
    job = f"load-{_hash_of(order)}"
    with ACTIVITY.task(host.name) as progress:
        if jobs.run_resumable(host.link, job, actions.LOAD_IMAGE, request, progress):
            path = store_paths.blob_file(holder.plan.snapshot["store"], file["digest"])
            relaying.deliver(host, order["tag"], {path: file}, partial(relaying.from_host, holder), progress)
            request["peer"] = None
            jobs.run_resumable(host.link, job, actions.LOAD_IMAGE, request, progress)
        provide(host, order, progress, was_loaded=True)
