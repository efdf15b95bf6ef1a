"""A release's `checks`: how its server is reached, and what the smoke check asks of it."""

from collections.abc import Mapping
from typing import cast, get_args

from ..shared import key_lists
from ..shared.types.hosts import Snapshot
from ..shared.types.models import ModelKind
from ..shared.types.releases import Checks, Release, SmokeKind
from . import fact_keys, smoke_kind
from .command import Command
from .inputs import Inputs

_PROMPT = "What is the capital of France?"
# A base model continues a text, and even a small one follows a pattern.
_BASE_PROMPT = "The capital of Italy is Rome. The capital of Spain is Madrid. The capital of France is"


def of(
    inputs: Inputs,
    words: Command,
    snapshot: Snapshot,
    secrets: Mapping[str, str | None],
    secret_names: Mapping[str, str],
) -> Checks:
    kind, reasons = _kind(inputs, words, snapshot)
    generates = kind in ("chat", "base")
    service, engine, smoke = inputs.service, inputs.engine, inputs.service.smoke
    is_named = engine.needs_model(service) or service.served_name
    told_its_name = is_named or any("{name}" in word for word in service.command)
    asks_for_paris = kind in get_args(ModelKind) and smoke.expect is None and smoke.prompt in (None, _PROMPT)
    checks: Checks = {
        "address": service.listen,
        "port": service.port,
        "model": words.launch.name if told_its_name else None,
        "adapters": engine.listed_adapters(words.launch),
        "adapter_listing": engine.adapter_listing or "/v1/models",
        "key_secret": secret_names.get(engine.key_variable or ""),
        "kind": kind,
        "reasons": reasons,
        "prompt": smoke.prompt or (_BASE_PROMPT if kind == "base" else _PROMPT),
        "expect": "Paris" if asks_for_paris else smoke.expect,
        "max_tokens": smoke.max_tokens,
        "timeout": smoke.timeout or engine.smoke_timeout,
        "load_timeout": service.load_timeout or engine.load_timeout,
        "stop_timeout": service.stop_timeout or engine.stop_timeout,
        "min_tokens_per_second": smoke.min_tokens_per_second if generates else None,
        "max_slowdown": smoke.max_slowdown if generates else None,
        "node": words.launch.node,
    }
    if kind == "http":
        checks["path"], checks["model"] = smoke.path or "/", None
    if smoke.require:
        checks["require"] = sorted(set(smoke.require))
    if smoke.context:
        checks["context"] = smoke.context
    if words.launch.other_names:
        checks["other_names"] = list(words.launch.other_names)
    if _has_key_list(inputs, secrets, snapshot["services"][inputs.name]["release"]):
        checks["key_list"] = True
    return checks


def _has_key_list(inputs: Inputs, secrets: Mapping[str, str | None], current: Release | None) -> bool:
    variable = inputs.engine.key_variable or ""
    if len(inputs.service.api_keys) > 1:
        return True
    if not (inputs.engine.splits_key and variable in secrets):
        return False
    if (value := secrets[variable]) is None:
        return bool(current and current["checks"].get("key_list"))
    return key_lists.split(value) != [value]


def _kind(inputs: Inputs, words: Command, snapshot: Snapshot) -> tuple[SmokeKind, bool]:
    """The smoke check's kind, and whether the model reasons. With no facts, what is installed is taken to be right."""
    mount, current = inputs.mounts.get(("model",)), snapshot["services"][inputs.name]["release"]
    read: SmokeKind | None = None
    reasons = False
    if facts := fact_keys.model(mount, snapshot):
        read, reasons = smoke_kind.of_model(facts), facts["reasons"]
    elif mount and current and current["checks"].get("kind") != "gateway":
        read, reasons = cast("SmokeKind | None", current["checks"].get("kind")), current["checks"].get("reasons", False)
    return inputs.service.smoke.kind or smoke_kind.choose(inputs.engine, words.args, words.env, read), reasons
