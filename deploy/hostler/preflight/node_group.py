"""Whether the nodes of a group fit together. The other rules see each node alone."""

import math
from collections.abc import Iterator, Mapping
from enum import Enum

from ..engines.api.verdicts import Rule, Verdict
from .candidate import Candidate

UNLIKE = Rule("group-unlike", "The nodes of a group differ in their image, their model or their GPUs.")
SIZES = Rule("group-sizes", "The parallel sizes do not fit the group's GPUs or the model's layers.")
REACH = Rule("group-reach", "A node cannot reach another on a port that the group needs.")
RDMA = Rule("group-rdma", "`rdma` is set, and a node has no RDMA device.")


class _Trait(Enum):
    BACKEND = "backend"
    IMAGE = "image"
    MODEL = "model"


def rules(nodes: Mapping[str, Candidate], unreached: list[str] | None) -> Iterator[Verdict]:
    (head_name, head), *workers = nodes.items()
    for name, candidate in workers:
        for trait, theirs, own in _differences(candidate, head):
            # Two builds of one source have two IDs, so for local images this is no more than a sign.
            is_sure = not (trait is _Trait.IMAGE and any(_is_local(each) for each in (candidate, head)))
            yield (UNLIKE.refuse if is_sure else UNLIKE.warn)(
                f"{name} has the {trait.value} {theirs}, and {head_name} has {own}.", "Make them the same.", ("nodes",)
            )
    yield from _sizes(nodes, head)
    for name, candidate in nodes.items():
        if candidate.service.rdma and not candidate.snapshot["machine"]["rdma"]:
            yield RDMA.refuse(f"{name} has no /dev/infiniband.", "Load its RDMA driver, or remove `rdma`.", ("rdma",))
    if unreached is None:
        yield REACH.unknown("The links between the nodes have not been tried.")
    for evidence in unreached or ():
        yield REACH.refuse(evidence, head.engine.node_link_fix, ("nodes",))


def _is_local(candidate: Candidate) -> bool:
    return bool(candidate.service.image and candidate.service.image.local)


def _differences(candidate: Candidate, head: Candidate) -> Iterator[tuple[_Trait, str, str]]:
    named = set()
    for (trait, theirs), (_, own) in zip(_traits(candidate), _traits(head), strict=True):
        if theirs and own and theirs != own and trait not in named:
            named.add(trait)
            yield trait, theirs, own


def _traits(candidate: Candidate) -> list[tuple[_Trait, str | None]]:
    """A model's origin counts only between repos: a path, a URL or an upload may be a copy of any."""
    source = candidate.service.model
    model = candidate.model if candidate.model and candidate.model["weight_bytes"] else None
    return [
        (_Trait.BACKEND, candidate.launch.backend),
        (
            _Trait.IMAGE,
            (candidate.image and candidate.image["id"][:12]) if _is_local(candidate) else candidate.origins["image"],
        ),
        (_Trait.MODEL, candidate.origins.get("model") if source and source.hub else None),
        (_Trait.MODEL, model and f"{model['architecture']} of {model['weight_bytes']:,} bytes"),
    ]


def _sizes(nodes: Mapping[str, Candidate], head: Candidate) -> Iterator[Verdict]:
    def sizes_of(candidate: Candidate) -> dict[str, int]:
        return {kind: int(candidate.number(*names) or 1) for kind, names in candidate.engine.parallel_flags.items()}

    sizes, key = sizes_of(head), ("nodes",)
    asked = " x ".join(f"{kind} {size}" for kind, size in sizes.items() if size > 1 or kind != "data")
    needed, counts = math.prod(sizes.values()), {name: len(candidate.launch.gpus) for name, candidate in nodes.items()}
    listing = ", ".join(f"{count} on {name}" for name, count in counts.items())
    gpus = f" The GPUs are {listing}." if any(counts.values()) else ""
    if any(sizes_of(candidate) != sizes for candidate in nodes.values()):
        fix = "Set them once for all nodes, or give each node as many `gpus`."
        yield SIZES.refuse(f"The parallel sizes differ between the nodes.{gpus}", fix, key)
    elif needed % len(nodes) or 0 < min(counts.values()) < needed // len(nodes):
        evidence = f"{asked} makes {needed} ranks, which {len(nodes)} nodes must share equally.{gpus}"
        yield SIZES.refuse(evidence, "Remove the sizes from `args`, and Hostler derives them.", key)
    elif head.model and head.model["shape"].get("layers", math.inf) < sizes.get("pipeline", 1):
        evidence = (
            f"The model's {head.model['shape']['layers']} layers cannot make {sizes['pipeline']} pipeline stages."
        )
        yield SIZES.refuse(evidence, "Use fewer nodes.", key)
    else:
        yield SIZES.inform(f"{', '.join(nodes)} share the model as {asked}.")
