"""Whether a service fits on its GPUs and in RAM, beside everything else that runs on the host."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..engines.api.footprint import HOST_SHARE, Footprint, cache_bytes, shares_ram
from ..engines.api.verdicts import Rule, Verdict
from ..shared.sizes import amount
from . import loads
from .candidate import Candidate
from .loads import GPU_FIT, RAM, RAM_FIT, Load, Loads

_CONTEXT_STEP = 256
_LONGEST_SUGGESTED = 1 << 32
# Some of a GPU always goes to its driver.
_LARGEST_FRACTION = 0.95
# With less of its RAM left beside an integrated GPU, a host is apt to hang or to kill the server.
_LEAST_HOST_SHARE = 0.1


@dataclass(frozen=True)
class Sum:
    """Loads that have to fit in one space."""

    pool: str
    space: str
    size: int
    parts: list[Load]
    # Whether the size is a hard limit. An integrated GPU can spill into RAM.
    is_firm: bool = True

    @property
    def rule(self) -> Rule:
        return RAM_FIT if self.pool == RAM else GPU_FIT

    @property
    def excess(self) -> int:
        return loads.likely(self.parts) - self.size

    def __str__(self) -> str:
        terms = " + ".join(f"{amount(part.likely)} {part.label}" for part in self.parts if part.likely)
        return f"{self.space}: {terms} = {amount(loads.likely(self.parts))} of {amount(self.size)}."


def rules(candidate: Candidate) -> Iterator[Verdict]:
    footprint = candidate.engine.footprint(candidate)
    rule = GPU_FIT if candidate.launch.gpus else RAM_FIT
    if footprint is None:
        if candidate.service.model:
            yield rule.unknown(f"The memory that {candidate.engine.name} needs for this model is not known.")
        return
    for gpu in candidate.launch.gpus:
        if not loads.size_of(gpu, candidate):
            yield GPU_FIT.unknown(f"The driver gives no size for the GPU at {gpu['pci']}.")
    has_cache = any(share.cache for share in footprint.shares) or (
        candidate.model and cache_bytes(candidate.model["shape"], 1, 1)
    )
    if footprint.context and not has_cache:
        yield rule.unknown("The size of this model's KV cache is not known, and is not counted.")
    others = loads.of_others(candidate)
    sums = _sums(candidate, footprint, others)
    tight = next((each for each in sums if each.space == RAM and _starves_host(candidate, each)), None)
    for each in sums:
        if each is tight:
            yield _too_tight(candidate, footprint, each)
        elif each.excess <= 0 and not (tight and each.size == tight.size):
            yield each.rule.inform(str(each))
    if footprint.mapped:
        yield RAM_FIT.inform(f"{amount(footprint.mapped)} of weights are read from the file, and are not counted.")
    exceeded = [each for each in sums if each.excess > 0]
    if on_gpus := [each for each in exceeded if each.pool != RAM]:
        yield _shortfall(candidate, footprint, others, on_gpus)
    if in_ram := [each for each in exceeded if each.pool == RAM]:
        yield _shortfall(candidate, footprint, others, in_ram)


def fits(candidate: Candidate) -> bool:
    """Whether `rules` would neither refuse nor warn. It spares the search for a remedy."""
    footprint = candidate.engine.footprint(candidate)
    sums = _sums(candidate, footprint, loads.of_others(candidate)) if footprint else []
    return not any(each.excess > 0 or (each.space == RAM and _starves_host(candidate, each)) for each in sums)


def _is_unified(candidate: Candidate) -> bool:
    return any(shares_ram(gpu, candidate.snapshot["machine"]["ram"]) for gpu in candidate.launch.gpus)


def _starves_host(candidate: Candidate, ram: Sum) -> bool:
    return _is_unified(candidate) and 0 <= -ram.excess < int(ram.size * _LEAST_HOST_SHARE)


def _too_tight(candidate: Candidate, footprint: Footprint, ram: Sum) -> Verdict:
    evidence = (
        f"The GPU works in RAM, and leaves the host {amount(-ram.excess)}, so it may hang or kill the server. {ram}"
    )
    if footprint.fraction is not None:
        size = max(loads.size_of(gpu, candidate) for gpu in candidate.launch.gpus)
        hundredths = round(100 * (footprint.fraction - (ram.size * HOST_SHARE + ram.excess) / size))
        if all(share.total <= size * hundredths / 100 for share in footprint.shares):
            flag = footprint.fraction_flag
            return RAM_FIT.warn(evidence, f"It leaves room with {flag} {hundredths / 100:g}.", ("args", flag))
    return RAM_FIT.warn(
        evidence, "Choose a shorter context or a smaller model, or move a service elsewhere.", ("model",)
    )


def _shortfall(candidate: Candidate, footprint: Footprint, others: Loads, exceeded: list[Sum]) -> Verdict:
    """The ranks of a split fail alike, so the worst one speaks for all."""
    worst = max(exceeded, key=lambda each: (_is_doomed(each, footprint), each.excess))
    context = f" with a context of {footprint.context} tokens" if footprint.context else ""
    evidence = f"It is {amount(worst.excess)} short{context}. {worst} {footprint.doubt}".strip()
    say = worst.rule.refuse if _is_doomed(worst, footprint) else worst.rule.warn
    return say(evidence, *_remedy(candidate, footprint, others, worst))


def _is_doomed(each: Sum, footprint: Footprint) -> bool:
    return each.is_firm and not footprint.doubt and loads.sure(each.parts) > each.size


def _sums(candidate: Candidate, footprint: Footprint, others: Loads) -> list[Sum]:
    own = loads.of_own(candidate, footprint)
    soft = {gpu["pci"] for gpu in candidate.launch.gpus if gpu["integrated"]}
    sums = [
        Sum(pci, f"GPU {pci}", loads.size_of(gpu, candidate), own[pci] + others[pci], pci not in soft)
        for gpu in candidate.launch.gpus
        if loads.likely(own[pci := gpu["pci"]])
    ]
    if loads.likely(own[RAM]):
        sums.append(Sum(RAM, RAM, candidate.snapshot["machine"]["ram"], own[RAM] + others[RAM]))
    # An engine keeps to its claim. That is certain where the GPU's size is, which is RAM's if it has none of its own.
    soft -= {gpu["pci"] for gpu in candidate.launch.gpus if not gpu["vram"]}
    for pool, size, share in loads.placed(candidate, footprint):
        if footprint.fraction is not None:
            space = f"Its claim on {pool if pool == RAM else f'GPU {pool}'}"
            sums.append(
                Sum(pool, space, int(size * footprint.fraction), loads.needs(candidate, share), pool not in soft)
            )
        if footprint.cache_pool:
            request = Load("for one request", share.cache, share.cache)
            sums.append(Sum(pool, "The space set aside for its KV cache", footprint.cache_pool, [request]))
    return [each for each in sums if each.size and loads.likely(each.parts)]


def _remedy(candidate: Candidate, footprint: Footprint, others: Loads, worst: Sum) -> tuple[str, tuple[str, ...]]:
    """Suggests only values that the same estimate then finds to fit."""

    def fits_with(changes: dict[str, str]) -> bool:
        # `LaunchFacts.value` takes the first spelling that it meets.
        changed = replace(candidate, args={**changes, **{k: v for k, v in candidate.args.items() if k not in changes}})
        estimate = candidate.engine.footprint(changed)
        sums = _sums(changed, estimate, others) if estimate else []
        return all(each.excess <= 0 for each in sums if (each.pool == RAM) == (worst.pool == RAM))

    for changes in _changes_to_try(candidate, footprint, others):
        if not fits_with(changes):
            contexts = range(_CONTEXT_STEP, min(footprint.context or 0, _LONGEST_SUGGESTED), _CONTEXT_STEP)
            count = bisect_left(
                contexts, True, key=lambda n: not fits_with({**changes, footprint.context_flag: str(n)})
            )
            if not count:
                continue
            changes[footprint.context_flag] = str(contexts[count - 1])
        settings = " and ".join(f"{flag} {value}" for flag, value in changes.items())
        return f"It fits with {settings}.", ("args", next(iter(changes)))
    if worst.pool == RAM and footprint.ram:
        label = max(footprint.ram, key=footprint.ram.__getitem__)
        if footprint.ram[label] > worst.excess:
            return f"It fits with at most {amount(footprint.ram[label] - worst.excess)} of {label}.", ()
    sharing = ", or make room in the services beside it" if loads.likely(others[worst.pool]) else ""
    more = "a host with more RAM" if worst.pool == RAM else "more GPUs"
    return f"Choose a smaller or more quantised model, or {more}{sharing}.", ("model",)


def _changes_to_try(candidate: Candidate, footprint: Footprint, others: Loads) -> Iterator[dict[str, str]]:
    """The largest fraction that the others leave room for, and then no change but the context's."""
    if footprint.fraction is not None:
        free = [1 - loads.likely(others[pool]) / size for pool, size, _ in loads.placed(candidate, footprint) if size]
        largest = 1 - _LEAST_HOST_SHARE if _is_unified(candidate) else _LARGEST_FRACTION
        hundredths = int(min(largest, *free, 1) * 100 + 1e-6)
        if hundredths > 0 and hundredths != round(footprint.fraction * 100):
            yield {footprint.fraction_flag: f"{hundredths / 100:g}"}
    yield {}
