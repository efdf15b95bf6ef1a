"""What the config asks for on a host, which a prune has to keep."""

from collections.abc import Iterator

from ...shared.types.pruning import ItemKind, Needs
from ..fleet.host import Host


def of(host: Host) -> Needs:
    """What the config asks for on this host, whether or not a release has it yet."""
    plans = host.plan.services.values()
    mounts = [mount for plan in plans for mount in plan.inputs.mounts.values()]
    images = [plan.wanted.image for plan in plans if plan.wanted and plan.wanted.image]
    releases = [each for plan in plans for each in (plan.status["release"], plan.wanted and plan.wanted.release)]
    return {
        "releases": [release["id"] for release in releases if release],
        "trees": [mount.tree for mount in mounts if mount.tree],
        "digests": [digest for mount in mounts for digest in mount.digests.values()],
        "images": [order["tag"] for order in images],
        "sources": [order["build"]["git"] for order in images if order["build"]],
        "paths": [mount.source.path for mount in mounts if mount.source.path],
    }


def unknown(host: Host) -> Iterator[tuple[ItemKind, str]]:
    """The kinds of item for which the needs cannot be told, so that a prune spares them all. Each with why."""
    for name, plan in host.plan.services.items():
        if any(key != ("image",) for key in plan.inputs.unpinned):
            why = f"weights stay, since {name} is not pinned and may need any of them. Run `hostler lock`."
            yield from ((kind, why) for kind in ("files", "weights"))
        if plan.inputs.service.state != "absent" and not (plan.wanted and plan.wanted.image):
            why = f"images stay, since it is not known which one {name} needs. See `hostler check`."
            yield from ((kind, why) for kind in ("image", "build stage", "build cache", "source"))
