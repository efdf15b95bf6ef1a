"""What a service's config promises, and so what its server has to prove."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from .. import engines
from ..config.schema import Service
from ..engines.api.proof_terms import ProofTerms
from ..shared.types.proofs import Ability, Implied
from ..shared.types.releases import Checks

# For whatever an engine has no words of its own for.
_FIXES: dict[Ability, str] = {
    "gpu": "Use an image that was built for this GPU, and see why its log finds none. "
    "If the CPU is meant, set `gpus: none`.",
    "key": "This server does not read its key from the variable that `api_key` sets. Pass it the way that it wants "
    "with `secrets`, or remove `api_key` and keep `listen` on loopback, behind a `gateway` with `keys`.",
    "draft": "Use a draft that was made for this model, and see what its log says of it.",
    "vision": "Serve a model that takes images, with its projector.",
    "tools": "Serve a model whose chat template has tools, and turn the engine's parser for tool calls on.",
    "context": "Raise the engine's context length and batch size.",
}
_OFF = ("0", "false", "off", "no")


def of(service: Service, rows: Sequence[Sequence[str]], env: Mapping[str, str], checks: Checks, gpus: bool) -> Implied:
    """`rows` are the command line's, one flag to each."""
    settings = {**env, **_flags(rows)}
    engine = engines.named(service.engine)
    # A program of the user's own is often one of the engines.
    everyone = [engine.proofs] if engine.binaries else [engines.named(name).proofs for name in engines.NAMES]
    kind = checks.get("kind", "chat")
    promised: dict[Ability, bool] = {
        "gpu": gpus and kind != "http",
        "key": bool(checks["key_secret"]) and kind != "http",
        "draft": kind in ("chat", "base") and (bool(service.draft) or _promises(everyone, "draft", settings)),
        "vision": kind == "chat" and _promises(everyone, "vision", settings),
        "tools": kind == "chat" and _promises(everyone, "tools", settings),
        "context": kind in ("embedding", "rerank"),
    }
    fixes = {**_FIXES, **engine.proofs.fixes}
    if promised["context"] and engine.proofs.batch_fix:
        fixes["context"] = engine.proofs.batch_fix
    slots = settings.get(engine.proofs.slots or "", "")
    return {
        "abilities": [each for each in promised if promised[each] and not _retracts(everyone, each, settings)],
        "fixes": fixes,
        "slots": int(slots) if slots.isdecimal() and len(slots) < 10 else None,
    }


def _flags(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """Each with the word after it. A row of `command` may hold several short flags."""
    found = {}
    for row in rows:
        for word, following in pairwise([*row, ""]):
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                found[flag.replace("_", "-")] = value if equals else "" if following.startswith("--") else following
    return found


def _promises(everyone: list[ProofTerms], ability: Ability, settings: Mapping[str, str]) -> bool:
    names = (name for terms in everyone for name in terms.promising.get(ability, ()))
    return any(name in settings and settings[name].lower() not in _OFF for name in names)


def _retracts(everyone: list[ProofTerms], ability: Ability, settings: Mapping[str, str]) -> bool:
    pairs = (pair for terms in everyone for pair in terms.retracting.get(ability, {}).items())
    return any(settings.get(name) in values for name, values in pairs)
