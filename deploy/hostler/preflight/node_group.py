"""Whether the nodes of a group fit together. The other rules see each node alone."""

import math
from collections.abc import Iterator, Mapping

from ..engines.api.verdicts import Rule, Verdict
from .candidate import Candidate

UNLIKE = Rule("group-unlike", "The nodes of a group differ in their image, their model or their GPUs.")
SIZES = Rule("group-sizes", "The parallel sizes do not fit the group's GPUs or the model's layers.")
REACH = Rule("group-reach", "A node cannot reach another on a port that the group needs.")
RDMA = Rule("group-rdma", "`rdma` is set, and a node has no RDMA device.")

_SIZES = {"tensor": "-tp", "pipeline": "-pp", "data": "-dp"}


def rules(nodes: Mapping[str, Candidate], unreached: list[str] | None) -> Iterator[Verdict]:
    (head_name, head), *workers = nodes.items()
    for name, candidate in workers:
        for what, theirs, own in _differences(candidate, head):
            # Two builds of one source have two IDs, so for local images this is no more than a sign.
            is_sure = not (what == "image" and any(_is_local(each) for each in (candidate, head)))
            yield (UNLIKE.refuse if is_sure else UNLIKE.warn)(
                f"{name} has the {what} {theirs}, and {head_name} has {own}.", "Make them the same.", ("nodes",)
            )
    yield from _sizes(nodes, head)
    for name, candidate in nodes.items():
        if candidate.service.rdma and not candidate.snapshot["machine"]["rdma"]:
            yield RDMA.refuse(f"{name} has no /dev/infiniband.", "Load its RDMA driver, or remove `rdma`.", ("rdma",))
    if unreached is None:
        yield REACH.unknown("The links between the nodes have not been tried.")
    for evidence in unreached or ():
        fix = "vLLM also uses ports of its own choosing, so allow all TCP between the nodes, or set `node_address`."
        yield REACH.refuse(evidence, fix, ("nodes",))


def _is_local(candidate: Candidate) -> bool:
    return bool(candidate.service.image and candidate.service.image.local)


def _differences(candidate: Candidate, head: Candidate) -> Iterator[tuple[str, str, str]]:
    named = set()
    for (what, theirs), (_, own) in zip(_traits(candidate), _traits(head), strict=True):
        if theirs and own and theirs != own and what not in named:
            named.add(what)
            yield what, theirs, own


def _traits(candidate: Candidate) -> list[tuple[str, str | None]]:
    """A model's origin counts only between repos: a path, a URL or an upload may be a copy of any."""
    source = candidate.service.model
    model = candidate.model if candidate.model and candidate.model["weight_bytes"] else None
    return [
        ("backend", candidate.launch.backend),
        (
            "image",
            (candidate.image and candidate.image["id"][:12]) if _is_local(candidate) else candidate.origins["image"],
        ),
        ("model", candidate.origins.get("model") if source and source.hub else None),
        ("model", model and f"{model['architecture']} of {model['weight_bytes']:,} bytes"),
    ]


def _sizes(nodes: Mapping[str, Candidate], head: Candidate) -> Iterator[Verdict]:
    def sizes_of(candidate: Candidate) -> dict[str, int]:
        return {kind: int(candidate.number(f"--{kind}-parallel-size", short) or 1) for kind, short in _SIZES.items()}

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
    elif head.model and head.model["shape"].get("layers", math.inf) < sizes["pipeline"]:
        evidence = (
            f"The model's {head.model['shape']['layers']} layers cannot make {sizes['pipeline']} pipeline stages."
        )
        yield SIZES.refuse(evidence, "Use fewer nodes.", key)
    else:
        yield SIZES.inform(f"{', '.join(nodes)} share the model as {asked}.")
