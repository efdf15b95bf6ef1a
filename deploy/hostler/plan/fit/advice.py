"""Which variant to run in a room, or else what would fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...pins import quantisations
from ...shared.sizes import amount
from . import rooms
from .rooms import Outline, Room
from .sizing import STEP, Placement, trained_context, why_no_context
from .variants import Variant

# A more precise quantisation is not worth a context below this.
USUAL_CONTEXT = 8192
# What llama.cpp's -hf takes where no quantisation is named.
_USUAL_QUANTISATIONS = ("Q4_K_M", "Q8_0")
_UNQUANTISED = ("F16", "FP16", "F32", "FP32")


@dataclass(frozen=True)
class Offer:
    placement: Placement
    context: int | None

    @cached_property
    def keys(self) -> dict[str, Any]:
        return self.placement.keys(self.context)


@dataclass(frozen=True)
class Advice:
    room: Room
    # One for each variant that has no problem, smallest first.
    placements: list[Placement]
    # The context that the user has asked for.
    context: int | None

    @cached_property
    def offer(self) -> Offer | None:
        if enough := [each for each in self.placements if self._is_enough(each)]:
            best = _most_precise(enough)
            # Beside a cache of unknown size, the largest that fits may leave no room for it.
            best = _usual(enough) if why_no_context(best.facts) else best
        elif not self.context and (fitting := [each for each in self.placements if each.reach.fits]):
            longest = max(each.reach.context or 0 for each in fitting)
            best = _most_precise([each for each in fitting if (each.reach.context or 0) == longest])
        else:
            return None
        return Offer(best, self.context or best.reach.context)

    def _is_enough(self, each: Placement) -> bool:
        trained = trained_context(each.facts)
        if self.context and trained and self.context > trained:
            return False
        return each.fits(self.context or context_for(each, USUAL_CONTEXT))

    def what_would_fit(self) -> list[str]:
        """Sentences, for a room that has no offer."""
        smallest, room = self.placements[0], self.room
        context = context_for(smallest, self.context or STEP)
        memory = "VRAM" if room.hardware.gpus else "RAM"
        purpose = f"for a context of {context} tokens" if context else "before any context"
        subject = f"The smallest, {smallest.variant.name}," if self.placements[1:] else "It"
        found = [f"{subject} needs {amount(smallest.needs(context))} of {memory} {purpose}."]
        if smallest.reach.context:
            found.append(f"Its longest context here is {smallest.reach.context}.")
        alone = replace(room, neighbours=[], leaving=set(room.snapshot["services"]))
        if room.beside and replace(smallest, room=alone).fits(context):
            found.append(f"It fits without {', '.join(room.beside)}. With --name NAME it takes a service's place.")
            found += ["--gpus keeps it to the GPUs that are free."] if room.hardware.gpus[1:] else []
        ram = room.hardware.machine["ram"]
        on_cpu = replace(room, hardware=rooms.described("", [], ram).hardware)
        if room.hardware.gpus and ram and replace(smallest, room=on_cpu).fits(context):
            found.append("It fits in RAM, where it is far slower: add --backend cpu.")
        if smallest.outline.engine.weights != "gguf":
            found.append("A quantised copy of the model, such as its GGUF repo, may need less.")
        elif room.hardware.gpus:
            part = "its experts (`cpu-moe`)" if smallest.facts["expert_bytes"] else "some layers (`n-gpu-layers`)"
            found.append(f"A service can keep {part} in RAM, which is slower. `hostler doctor` adds that up.")
        return found


def context_for(placement: Placement, wanted: int | None) -> int | None:
    """At most what the model was trained for, which is also the default. None where no figure can be given."""
    trained = trained_context(placement.facts)
    return None if trained is None or why_no_context(placement.facts) else min(wanted or trained, trained)


def for_room(outline: Outline, variants: Sequence[Variant], room: Room, context: int | None) -> Advice:
    return Advice(room, [Placement(outline, each, room) for each in variants if not each.problem], context)


def without_hardware(advice: Advice) -> Offer:
    chosen = _usual(advice.placements)
    return Offer(chosen, context_for(chosen, advice.context or USUAL_CONTEXT) or advice.context)


def _usual(placements: Sequence[Placement]) -> Placement:
    named = {each.variant.name.upper().removeprefix("I1-"): each for each in placements}
    middle = placements[(len(placements) - 1) // 2]
    return next((named[name] for name in _USUAL_QUANTISATIONS if name in named), middle)


def _precision(variant: Variant) -> str:
    return quantisations.precision_of(variant.mount.entry or "").upper()


def _most_precise(placements: Sequence[Placement]) -> Placement:
    """Twice the size of Q8_0 buys next to nothing, so 16 bits are a last resort."""
    quantised = [each for each in placements if not _precision(each.variant).endswith(_UNQUANTISED)]
    return quantised[-1] if quantised else placements[0]
