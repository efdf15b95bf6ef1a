"""Puts an image under the tag that its inputs hash to, and notes what a release needs to know about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, commands
from ...shared.failure import Failure
from ..runtime import podman
from ..state import ledgers
from . import build, from_docker, probing, unsynced_images

if TYPE_CHECKING:
    from ...shared.types.images import ImageJob, ImageName, ImageOrder, ImageRecord
    from ...shared.types.messages import FailureKind
    from ...shared.types.progress import Progress

_PULL_FAILURES: dict[FailureKind | None, str] = {
    "no-route": "This host cannot reach {registry}.",
    "no-login": "{registry} does not let this host read {name}.",
    "policy": (
        "This host's policy refuses {name}. Choose an image that it allows, or have policy.json or registries.conf "
        "in /etc/containers or ~/.config/containers changed there."
    ),
    "untrusted": (
        "This host has no trusted connection to {registry}. Put its CA in /etc/containers/certs.d/{registry}/ca.crt "
        "there. A registry with no TLS needs `insecure = true` in the host's registries.conf."
    ),
}


@actions.PROVIDE_IMAGE.handler
def provide(job: ImageJob, progress: Progress) -> None:
    order = job["image"]
    tag = order["tag"]
    if not job["was_loaded"]:
        unsynced_images.discard(progress)
    earlier: ImageRecord | None = ledgers.read("images").get(tag)
    if earlier and podman.image(earlier["facts"]["id"]):
        commands.run(["podman", "tag", earlier["facts"]["id"], tag])
    elif own := order["local"] or (order["pull"] and podman.image(order["pull"]) and order["pull"]):
        commands.run(["podman", "tag", "--", own, tag])
    elif not ("docker" in order and from_docker.provide(job["store"], order, progress)):
        if not job["was_loaded"]:
            with unsynced_images.making(order):
                _make(job["store"], order, progress)
        # Only what Hostler brought here may be pruned.
        with ledgers.editing("made") as made:
            made[tag] = int(commands.run(["podman", "image", "inspect", "--format={{.Size}}", tag]))
    facts = podman.image(tag)
    if facts is None:
        raise Failure(f"{tag} vanished just after it was made. Is something pruning images on this host?")
    # Whoever made the image, a release is about to depend on it.
    unsynced_images.settle(tag)
    if "docker_name" in order:
        from_docker.remember(order["docker_name"], order["docker"], facts["id"])
    record: ImageRecord = {"facts": facts, "probes": earlier["probes"] if earlier else {}}
    # Recorded before the probes, so that the image is not built again if one of them fails.
    _note(tag, record)
    for probe in order["probes"]:
        if probe["key"] not in record["probes"]:
            progress("inspect", "asking the engine what it supports")
            record["probes"][probe["key"]] = probing.ask(tag, probe, facts["command"])
            _note(tag, record)


@actions.NAME_IMAGE.handler
def give_name(request: ImageName, progress: Progress) -> None:
    """A prune keeps the image for as long as it has that name."""
    with ledgers.editing("named") as named:
        named[request["name"]] = request["tag"]
    commands.run(["podman", "tag", "--", request["tag"], request["name"]])


@actions.EXAMINE_IMAGE.handler
def examine(order: ImageOrder, progress: Progress) -> ImageRecord | None:
    """Probes an image that is on the host already, without tagging or recording it. None if it is not here."""
    facts = podman.image(order["local"] or order["pull"] or order["tag"]) if commands.which("podman") else None
    if facts is None:
        return None
    return {
        "facts": facts,
        "probes": {probe["key"]: probing.ask(facts["id"], probe, facts["command"]) for probe in order["probes"]},
    }


def _make(store: str, order: ImageOrder, progress: Progress) -> None:
    if order["build"]:
        return build.run(store, order["tag"], order["build"], progress)
    _pull(order["pull"] or "", progress)
    commands.run(["podman", "tag", "--", order["pull"] or "", order["tag"]])


def _pull(reference: str, progress: Progress) -> None:
    progress("pull", reference)
    try:
        commands.stream(["podman", "pull", "--", reference], lambda line: progress("pull", line))
    except Failure as failure:
        if failure.kind not in _PULL_FAILURES:
            raise
        message = _PULL_FAILURES[failure.kind].format(
            name=reference.partition("@")[0], registry=reference.partition("/")[0]
        )
        raise Failure(message, failure.log, failure.kind) from None


def _note(tag: str, record: ImageRecord) -> None:
    with ledgers.editing("images") as images:
        images[tag] = record
