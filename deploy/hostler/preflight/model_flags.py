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

# The engine stops at a length beyond the model's, unless the variable is set.
_STRICT_LENGTHS = {
    "--max-model-len": "VLLM_ALLOW_LONG_MAX_MODEL_LEN",
    "--context-length": "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN",
}
_LENGTHS = (*_STRICT_LENGTHS, "--ctx-size", "-c", "--max-ctx")
_OVERRIDES = (
    *("--hf-overrides", "--hf-config-path", "--json-model-override-args", "--override-kv", "--config"),
    *("--rope-scaling", "--rope-scale", "--rope-freq-scale"),
)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "K": 1 << 10, "M": 1 << 20}
_VLLM_LORA_RANK = 16


def rules(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    yield from _context(candidate, model)
    yield from _kind(candidate, model)
    if candidate.engine.weights == "folder":
        yield from _custom_code(candidate, model)
        yield from _ranks(candidate)


def overrides_config(candidate: Candidate) -> bool:
    return any(flag.partition(".")[0].replace("_", "-") in _OVERRIDES for flag in candidate.args)


def _is_set(candidate: Candidate, variable: str) -> bool:
    env = {**(candidate.image["env"] if candidate.image else {}), **candidate.env}
    return env.get(variable, "0").lower() not in ("", "0", "false") or variable in str(candidate.service.unit)


def _context(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    stated = model.get("trained_context", model["context_length"])
    if stated is None or overrides_config(candidate):
        return
    for flag in _LENGTHS:
        written = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kKmM]?)", str(candidate.value(flag)))
        if written is None:
            continue
        # llama.cpp shares its context out among its slots.
        slots = max(int(candidate.number("--parallel", "-np") or 1), 1) if flag in ("--ctx-size", "-c") else 1
        asked, variable = int(float(written[1]) * _UNITS[written[2]]), _STRICT_LENGTHS.get(flag)
        if asked > stated * slots and not (variable and _is_set(candidate, variable)):
            is_sure = variable and asked > model.get("longest_context", stated)
            yield (CONTEXT.refuse if is_sure else CONTEXT.warn)(
                f"{flag} is {asked}, and the model's context is {stated} tokens.",
                f"Set it to {stated * slots} or less, or configure rope scaling.",
                ("args", flag),
            )


def _kind(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    if candidate.service.smoke.kind or smoke_kind.of_flags(candidate.args, candidate.env):
        return
    kind = model["kind"]
    if kind is None and model["architecture"] and model["format"] == "huggingface":
        evidence = f"{model['architecture']} neither generates, embeds nor reranks, so no smoke check suits it."
        yield KIND.warn(evidence, "If this server does one of those, say which in `smoke.kind`.", ("model",))
    elif kind in ("embedding", "rerank") and candidate.engine.weights == "gguf" and not candidate.engine.only_chats:
        flag = "embeddings" if kind == "embedding" else "reranking"
        evidence = f"The model is for {flag}, which {candidate.engine.name} serves only with --{flag}."
        yield KIND.refuse(
            evidence, f"Add `{flag}: true` to `args`, or set `smoke.kind` if it is to generate.", ("model",)
        )


def _custom_code(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    if candidate.value("--trust-remote-code", "--config"):
        return
    answer = candidate.launch.answer
    known = (answer and answer.get("architectures")) or (
        candidate.source and candidate.source["found"].get("architectures")
    )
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
                "Read that code, and then add `trust-remote-code: true` to `args`.",
                key,
            )


def _ranks(candidate: Candidate) -> Iterator[Verdict]:
    limit = candidate.number("--max-lora-rank")
    # SGLang takes its limit from the adapters.
    default = _VLLM_LORA_RANK if "--lora-modules" in candidate.engine.own_flags else None
    for key, facts in candidate.models.items():
        rank = facts.get("adapter_rank", 0) if facts and key[0] == "adapters" else 0
        if rank > (limit or default or rank):
            yield (RANK.refuse if limit else RANK.warn)(
                f"The adapter {key[1]} has rank {rank}, and the engine's limit is {limit or default:g}.",
                f"Set `max-lora-rank` to {rank} or more in `args`.",
                key,
            )
