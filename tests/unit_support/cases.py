"""From YAML text to what preflight says about it."""

from dataclasses import replace

from hostler.plan import examination, service
from hostler.preflight import examiner

from . import releases, snapshots


def model_facts(**overrides):
    """An 8B chat model in 16 bits."""
    return {
        "format": "huggingface",
        "architecture": "LlamaForCausalLM",
        "kind": "chat",
        "reasons": False,
        "quantisation": None,
        "dtype": "bfloat16",
        "context_length": 8192,
        "weight_bytes": 15 * snapshots.GIB,
        "expert_bytes": 0,
        "shape": {
            "layers": 32,
            "hidden_size": 4096,
            "heads": 32,
            "kv_heads": 8,
            "head_size": 128,
            "vocabulary": 128256,
        },
        "verifier": None,
        "custom_code": False,
        "defects": [],
        **overrides,
    }


def case(root, text, snapshot=None, *, model=None, answer=None, release=None, **known):
    """`answer` adds to what the image's probe found, `release` goes to `wanted`, and the rest replaces fields."""
    snapshot = snapshots.snapshot() if snapshot is None else snapshot
    wanted = releases.wanted(root, text, snapshot, **(release or {}))
    found = examination.candidate_of(
        service.ServicePlan(wanted.inputs, snapshots.service_status(), wanted), wanted, snapshot
    )
    if answer:
        found = replace(found, launch=replace(found.launch, answer={**found.launch.answer, **answer}))
    return replace(found, **{"models": {**found.models, ("model",): model}, **known})


def verdicts(case, *levels):
    """The text of each verdict by id. By default, of refusals and warnings."""
    found = {}
    for verdict in examiner.verdicts(case):
        if verdict.level in (levels or ("refuse", "warn")):
            found[verdict.id] = f"{found.get(verdict.id, '')} {verdict}".strip()
    return found
