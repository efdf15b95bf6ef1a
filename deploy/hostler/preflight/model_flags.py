"""Whether the flags suit the model."""

import re
from collections.abc import Iterator

from ..release import smoke_kind
from ..shared.types.models import ModelFacts
from .case import Case
from .verdicts import Check, Verdict

CODE = Check("model-custom-code", "The model brings code of its own, which the engine is not allowed to run.")
CONTEXT = Check("model-context", "The context length is beyond the model's.")
KIND = Check("model-kind", "The server will not answer the kind of request that the smoke check sends.")
RANK = Check("adapter-rank", "An adapter's rank is above the engine's limit.")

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


def rules(case: Case, model: ModelFacts) -> Iterator[Verdict]:
    yield from _context(case, model)
    yield from _kind(case, model)
    if case.engine.weights == "folder":
        yield from _custom_code(case, model)
        yield from _ranks(case)


def overrides_config(case: Case) -> bool:
    return any(flag.partition(".")[0].replace("_", "-") in _OVERRIDES for flag in case.args)


def _is_set(case: Case, variable: str) -> bool:
    env = {**(case.image["env"] if case.image else {}), **case.env}
    return env.get(variable, "0").lower() not in ("", "0", "false") or variable in str(case.service.unit)


def _context(case: Case, model: ModelFacts) -> Iterator[Verdict]:
    stated = model.get("trained_context", model["context_length"])
    if stated is None or overrides_config(case):
        return
    for flag in _LENGTHS:
        written = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kKmM]?)", str(case.value(flag)))
        if written is None:
            continue
        # llama.cpp shares its context out among its slots.
        slots = max(int(case.number("--parallel", "-np") or 1), 1) if flag in ("--ctx-size", "-c") else 1
        asked, variable = int(float(written[1]) * _UNITS[written[2]]), _STRICT_LENGTHS.get(flag)
        if asked > stated * slots and not (variable and _is_set(case, variable)):
            is_sure = variable and asked > model.get("longest_context", stated)
            yield (CONTEXT.refuse if is_sure else CONTEXT.warn)(
                f"{flag} is {asked}, and the model's context is {stated} tokens.",
                f"Set it to {stated * slots} or less, or configure rope scaling.",
                ("args", flag),
            )


def _kind(case: Case, model: ModelFacts) -> Iterator[Verdict]:
    if case.service.smoke.kind or smoke_kind.of_flags(case.args, case.env):
        return
    kind = model["kind"]
    if kind is None and model["architecture"] and model["format"] == "huggingface":
        evidence = f"{model['architecture']} neither generates, embeds nor reranks, so no smoke check suits it."
        yield KIND.warn(evidence, "If this server does one of those, say which in `smoke.kind`.", ("model",))
    elif kind in ("embedding", "rerank") and case.engine.weights == "gguf" and not case.engine.only_chats:
        flag = "embeddings" if kind == "embedding" else "reranking"
        evidence = f"The model is for {flag}, which {case.engine.name} serves only with --{flag}."
        yield KIND.refuse(
            evidence, f"Add `{flag}: true` to `args`, or set `smoke.kind` if it is to generate.", ("model",)
        )


def _custom_code(case: Case, model: ModelFacts) -> Iterator[Verdict]:
    if case.value("--trust-remote-code", "--config"):
        return
    answer = case.launch.answer
    known = (answer and answer.get("architectures")) or (case.source and case.source["found"].get("architectures"))
    for key in (("model",), ("draft",)):
        facts = case.models.get(key)
        if facts and facts["custom_code"] and not facts["verifier"]:
            # An engine that has the architecture built in often does without the model's code.
            is_sure = (
                facts is model and known and facts["architecture"] not in (None, *known) and not overrides_config(case)
            )
            yield (CODE.refuse if is_sure else CODE.warn)(
                f"The {key[0]} brings Python code of its own (`auto_map`), which {case.engine.name} may not run.",
                "Read that code, and then add `trust-remote-code: true` to `args`.",
                key,
            )


def _ranks(case: Case) -> Iterator[Verdict]:
    limit = case.number("--max-lora-rank")
    # SGLang takes its limit from the adapters.
    default = _VLLM_LORA_RANK if "--lora-modules" in case.engine.own_flags else None
    for key, facts in case.models.items():
        rank = facts.get("adapter_rank", 0) if facts and key[0] == "adapters" else 0
        if rank > (limit or default or rank):
            yield (RANK.refuse if limit else RANK.warn)(
                f"The adapter {key[1]} has rank {rank}, and the engine's limit is {limit or default:g}.",
                f"Set `max-lora-rank` to {rank} or more in `args`.",
                key,
            )
