"""Writes a service for a model in a room, and has preflight judge it. There is no arithmetic of memory here."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...config import layers
from ...config.schema import Service
from ...engines.api.footprint import HOST_SHARE, cache_bytes, shares_ram
from ...engines.api.starter import Start
from ...engines.api.verdicts import Verdict
from ...preflight import loads, memory, model
from ...preflight.candidate import Candidate
from ...release import command
from ...release.inputs import Inputs
from ...shared.sizes import GIB
from ...shared.types.models import ModelFacts
from . import rooms
from .rooms import Outline, Room
from .variants import Variant

# Contexts are multiples of this, or else the model's whole one.
STEP = 1024
_TENTHS_OF_GIB = range(1, 1 << 20)


@dataclass(frozen=True)
class Reach:
    fits: bool
    # None where it cannot be estimated. Then `fits` speaks only for the weights and the headroom.
    context: int | None = None


def trained_context(facts: ModelFacts) -> int | None:
    return facts.get("trained_context", facts["context_length"])


def why_no_context(facts: ModelFacts) -> str | None:
    if not cache_bytes(facts["shape"], 1, 1):
        return f"Hostler does not know the size of the KV cache of {facts['architecture'] or 'this architecture'}"
    return None if trained_context(facts) else "The model does not say what context it was trained for"


@dataclass(frozen=True)
class Placement:
    """One variant in one room."""

    outline: Outline
    variant: Variant
    room: Room

    @property
    def facts(self) -> ModelFacts:
        assert self.variant.facts is not None
        return self.variant.facts

    @cached_property
    def reach(self) -> Reach:
        trained = trained_context(self.facts)
        if trained is None or why_no_context(self.facts):
            return Reach(self.fits(None))
        if self.fits(trained):
            return Reach(True, trained)
        shorter = range(STEP, trained, STEP)
        count = bisect_left(shorter, True, key=lambda context: not self.fits(context))
        return Reach(True, shorter[count - 1]) if count else Reach(False)

    def fits(self, context: int | None) -> bool:
        candidate = self._candidate(self.keys(context))
        return memory.fits(candidate if candidate.launch.gpus else _with_spare_ram(candidate))

    def needs(self, context: int | None) -> int:
        """The least VRAM of a single card in which it fits, or the least RAM if this room has no GPU."""

        def fits_in(tenths: int) -> bool:
            size = round(tenths / 10 * GIB)
            cards, ram = ([size], 0) if self.room.hardware.gpus else ([], size)
            return replace(self, room=rooms.described("", cards, ram, self.room.hardware.backend)).fits(context)

        # Doubling from the size of its files saves most of the search.
        most = max(self.variant.size * 10 // GIB, 8)
        while most < len(_TENTHS_OF_GIB) and not fits_in(most):
            most *= 2
        return round((bisect_left(_TENTHS_OF_GIB[:most], True, key=fits_in) + 1) / 10 * GIB)

    def objections(self, context: int | None) -> list[Verdict]:
        """What preflight will refuse or warn of in the model itself, and in its flags."""
        candidate = self._candidate(self.keys(context))
        found = [*model.rules(candidate), *candidate.engine.rules(candidate)]
        return [verdict for verdict in found if verdict.level in ("refuse", "warn")]

    def keys(self, context: int | None) -> dict[str, Any]:
        """The service, as it is written in group data."""
        return self._keys(context, self._free_share)

    def _keys(self, context: int | None, free_share: float) -> dict[str, Any]:
        hardware = self.room.hardware
        own = self.outline.engine.starter(Start(self.facts, hardware.backend, len(hardware.gpus), context, free_share))
        keys = {
            "engine": self.outline.engine.name,
            "image": own.pop("image"),
            "model": dict(self.variant.source),
            "backend": self.outline.backend if hardware.gpus else None,
            "gpus": (list(self.outline.gpus) if self.room.is_host else None) if hardware.gpus else "none",
            "port": self.room.port,
            **own,
        }
        return {key: value for key, value in keys.items() if value}

    @cached_property
    def _free_share(self) -> float:
        candidate = self._candidate(self._keys(None, 1))
        others, ram, shares = loads.of_others(candidate), self.room.hardware.machine["ram"], [1.0]
        for gpu in candidate.launch.gpus:
            size = loads.size_of(gpu, candidate)
            shares.append(1 - loads.likely(others[gpu["pci"]]) / size)
            if shares_ram(gpu, ram):
                shares.append((ram * (1 - HOST_SHARE) - loads.likely(others[loads.RAM])) / size)
        return min(shares)

    def _candidate(self, keys: dict[str, Any]) -> Candidate:
        name, engine, room = self.outline.name, self.outline.engine, self.room
        service = Service.model_validate(layers.from_python({"services": {name: keys}}, "fit").data["services"][name])
        words = command.compose(
            Inputs(name, service, None, [], {("model",): self.variant.mount}, {}), room.hardware, None
        )
        return Candidate(
            name=name,
            engine=engine,
            launch=words.launch,
            snapshot=room.snapshot,
            args=words.args,
            rows=words.rows,
            env=words.env,
            engine_label=engine.name,
            flag_forms=engine.flag_forms,
            models={("model",): self.facts},
            neighbours=room.neighbours,
            leaving=room.leaving,
        )


def _with_spare_ram(candidate: Candidate) -> Candidate:
    """Preflight lets a server on the CPU have all the RAM, and read its weights from disk. Nobody would advise that."""
    mapped = [
        footprint.mapped for each in (candidate, *candidate.neighbours) if (footprint := each.engine.footprint(each))
    ]
    machine = candidate.snapshot["machine"]
    spare = max(int(machine["ram"] * (1 - HOST_SHARE)) - sum(mapped), 1)
    return replace(candidate, snapshot={**candidate.snapshot, "machine": {**machine, "ram": spare}})
