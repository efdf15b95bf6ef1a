"""What kind of draft a service has, which decides the method that its engine is given.

Only the draft's header can say for sure. So a release has no name until that has been read, and then keeps what was
read for as long as it keeps the draft. Its name does not depend on which facts a host happens to have kept.
"""

from typing import NamedTuple

from ..shared.model_headers import draft_heads
from ..shared.types.hosts import Snapshot
from ..shared.types.models import DraftHead, ModelFacts
from ..shared.types.releases import ReadDraft
from . import fact_keys, naming
from .inputs import Inputs
from .mounts import Mount

# A head has a few layers. Anything deeper is a whole model, whatever it is called.
_MOST_LAYERS = 8


class Draft(NamedTuple):
    head: DraftHead | None = None
    # For the release to keep.
    read: ReadDraft | None = None
    is_settled: bool = True


def of(inputs: Inputs, snapshot: Snapshot | None) -> Draft:
    mount = inputs.mounts.get(("draft",))
    if mount is None or inputs.dialect < 5 or not inputs.engine.draft_methods:
        return Draft()
    if snapshot is None:
        return Draft(_head(mount, None))
    source = naming.digest(mount.tree, mount.entry, mount.watched_path, mount.path_digest)
    installed = snapshot["services"][inputs.name]["release"]
    if installed and (before := installed.get("draft")) and before["source"] == source:
        return Draft(before["head"], before)
    if inputs.service.state != "running":
        return Draft(_head(mount, None))  # Nothing is read for a service until it is to start.
    head = _head(mount, fact_keys.model(mount, snapshot))
    if fact_keys.model_key(mount, snapshot) not in snapshot["preflight_facts"]:
        return Draft(head, is_settled=False)
    return Draft(head, {"source": source, "head": head})


def _head(mount: Mount, facts: ModelFacts | None) -> DraftHead | None:
    """The first EAGLE heads call themselves LlamaForCausalLM, so their name has to tell."""
    source = mount.source
    where = (source.repo or source.upload or source.path or "").rstrip("/").rpartition("/")[2]
    named = draft_heads.named_in(mount.entry or "") or draft_heads.named_in(where)
    if facts is None:
        return named
    if stated := draft_heads.named_in(facts["architecture"] or "") or facts.get("draft_head"):
        return stated
    # An MTP head often comes with the config of its whole model.
    could_be = facts["format"] != "gguf" and (named == "mtp" or facts["shape"].get("layers", 0) <= _MOST_LAYERS)
    return named if could_be else None
