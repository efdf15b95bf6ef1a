"""Whether the flags suit the model."""

import re
from collections.abc import Iterator

from ..engines.api.verdicts import Rule, Verdict
from ..release import smoke_kind
from ..shared.types.models import ModelFacts
from .candidate import Candidate

CODE = Rule("model-custom-code", "The model brings code of its own, which the engine is not allowed to run.")
CONTEXT = Rule("model-context", "The context length is beyond the model's.")
KIND = Rule("model-kind", "The server will not answer the kind of request that the smoke check sends.")
RANK = Rule("adapter-rank", "An adapter's rank is above the engine's limit.")

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "K": 1 << 10, "M": 1 << 20}


def rules(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    yield from _context(candidate, model)
    yield from _kind(candidate, model)
    yield from _custom_code(candidate, model)
    yield from _ranks(candidate)


def overrides_config(candidate: Candidate) -> bool:
    flags = candidate.engine.model_flags
    overriding = {*flags.overrides, *flags.flag_file}
    return any(flag.partition(".")[0].replace("_", "-") in overriding for flag in candidate.args)


def _is_set(candidate: Candidate, variable: str) -> bool:
    env = {**(candidate.image["env"] if candidate.image else {}), **candidate.env}
    return env.get(variable, "0").lower() not in ("", "0", "false") or variable in str(candidate.service.unit)


def _context(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    stated = model.get("trained_context", model["context_length"])
    if stated is None or overrides_config(candidate):
        return
    flags = candidate.engine.model_flags
    slots, variable = max(int(candidate.number(*flags.slots) or 1), 1), flags.longer_context_variable
    for flag in flags.context:
        written = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kKmM]?)", str(candidate.value(flag)))
        if written is None:
            continue
        asked = int(float(written[1]) * _UNITS[written[2]])
        if asked > stated * slots and not (variable and _is_set(candidate, variable)):
            is_sure = variable and asked > model.get("longest_context", stated)
            yield (CONTEXT.refuse if is_sure else CONTEXT.warn)(
                f"{flag} is {asked}, and the model's context is {stated} tokens.",
                f"Set it to {stated * slots} or less, or configure rope scaling.",
                ("args", flag),
            )


def _kind(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    if candidate.service.smoke.kind or smoke_kind.of_flags(candidate.engine, candidate.args, candidate.env):
        return
    kind = model["kind"]
    if smoke_kind.of_model(model) is None and model["architecture"] and model["format"] == "huggingface":
        evidence = f"It is not known which smoke check suits {model['architecture']}."
        yield KIND.warn(evidence, "Say which in `smoke.kind`. `http` suits any server.", ("model",))
    elif kind and kind in candidate.engine.model_flags.needed_for:
        flag = candidate.engine.model_flags.needed_for[kind].removeprefix("--")
        evidence = f"The model is for {flag}, which {candidate.engine.name} serves only with --{flag}."
        yield KIND.refuse(
            evidence, f"Add `{flag}: true` to `args`, or set `smoke.kind` if it is to generate.", ("model",)
        )


def _custom_code(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    flags = candidate.engine.model_flags
    if flags.trust_code is None or candidate.value(flags.trust_code, *flags.flag_file):
        return
    known = candidate.known_architectures
    for key in (("model",), ("draft",)):
        facts = candidate.models.get(key)
        if facts and facts["custom_code"] and not facts["verifier"]:
            # An engine that has the architecture built in often does without the model's code.
            is_sure = (
                facts is model
                and known
                and facts["architecture"] not in (None, *known)
                and not overrides_config(candidate)
            )
            yield (CODE.refuse if is_sure else CODE.warn)(
                f"The {key[0]} brings Python code of its own (`auto_map`), which {candidate.engine.name} may not run.",
                f"Read that code, and then add `{flags.trust_code.removeprefix('--')}: true` to `args`.",
                key,
            )


def _ranks(candidate: Candidate) -> Iterator[Verdict]:
    flags = candidate.engine.model_flags
    limit, default = candidate.number(*flags.adapter_rank), flags.default_adapter_rank
    for key, facts in candidate.models.items():
        rank = facts.get("adapter_rank", 0) if facts and key[0] == "adapters" else 0
        if rank > (limit or default or rank):
            yield (RANK.refuse if limit else RANK.warn)(
                f"The adapter {key[1]} has rank {rank}, and the engine's limit is {limit or default:g}.",
                f"Set `{flags.adapter_rank[0].removeprefix('--')}` to {rank} or more in `args`.",
                key,
            )
