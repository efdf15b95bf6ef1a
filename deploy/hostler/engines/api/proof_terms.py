"""Which flags of an engine promise an ability, and what to do when a started server lacks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...shared.types.proofs import Ability


@dataclass(frozen=True)
class ProofTerms:
    # Flags and variables.
    promising: Mapping[Ability, Sequence[str]] = field(default_factory=dict)
    # Flags and variables that take a promise back, each with the values that do. Being set is the value "".
    retracting: Mapping[Ability, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    fixes: Mapping[Ability, str] = field(default_factory=dict)
    # The fix for the context of a server that embeds or reranks, if that differs.
    batch_fix: str = ""
    # The flag that limits the requests at once, for an engine that does not tell that itself.
    slots: str | None = None
