"""What is wrong with `settings` for one particular vLLM. With no image to ask, that is today's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..api.launch import Launch
from ..api.verdicts import Rule, Verdict
from .setting_table import OVERRIDES, RETIRED, SETTINGS, TODAY
from .settings import NGRAM, route, values

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

REMOVED = Rule("setting-removed", "The pinned vLLM has no flag for a setting, so it is left out.")
VALUE = Rule("setting-value", "A setting has a value that vLLM has dropped.")
INCOMPLETE = Rule("setting-incomplete", "A setting needs another beside it.")

_NEED_A_DRAFT = ("NUM_SPECULATIVE_TOKENS", "SPECULATIVE_DRAFT_TENSOR_PARALLEL_SIZE", "SPECULATIVE_MAX_MODEL_LEN")


def rules(facts: "LaunchFacts") -> Iterator[Verdict]:
    if facts.launch.answer:
        yield from _verdicts(facts.launch, facts.engine_label)
    elif values(facts.service):
        yield REMOVED.unknown("Which settings this vLLM has is known once its image exists.")


def remarks(launch: Launch) -> list[str]:
    return [str(verdict) for verdict in _verdicts(launch, f"vLLM {TODAY}") if verdict.id not in launch.service.ignore]


def _verdicts(launch: Launch, label: str) -> Iterator[Verdict]:
    chosen = values(launch.service)
    # A vLLM that still has two block managers has the choices of that time too.
    is_old = bool(route(SETTINGS["USE_V2_BLOCK_MANAGER"], launch))
    for name, value in chosen.items():
        setting, key = SETTINGS[name], ("settings", name)
        if setting.fate != "owned" and not route(setting, launch):
            evidence = f"{name} no longer exists in {label}, which has no {setting.flag}, so it is left out."
            yield REMOVED.warn(evidence, f"Remove it. {setting.advice}".strip(), key)
        elif RETIRED.get(name) == value and not is_old:
            evidence = f"{name} is {value}, which vLLM {TODAY} no longer supports."
            yield VALUE.warn(evidence, "Choose another value, or leave it to vLLM.", key)
    yield from _speculation(launch, chosen)
    yield from _rope(launch, chosen)


def _speculation(launch: Launch, chosen: dict[str, Any]) -> Iterator[Verdict]:
    lookup = [name for name in chosen if name.startswith("NGRAM_")]
    lookup += ["SPECULATIVE_MODEL"] if chosen.get("SPECULATIVE_MODEL") in NGRAM else []
    if launch.draft:
        return
    if lookup and "NUM_SPECULATIVE_TOKENS" not in chosen:
        evidence = f"{lookup[0]} turns on n-gram speculation, which has no default length."
        yield INCOMPLETE.warn(evidence, "Set NUM_SPECULATIVE_TOKENS.", ("settings", lookup[0]))
    if not lookup and "SPECULATIVE_MODEL" not in chosen:
        for name in filter(chosen.__contains__, _NEED_A_DRAFT):
            fix = "Add a `draft` or NGRAM_PROMPT_LOOKUP_MAX, or remove it."
            yield INCOMPLETE.warn(f"{name} is set, and nothing proposes tokens.", fix, ("settings", name))


def _rope(launch: Launch, chosen: dict[str, Any]) -> Iterator[Verdict]:
    named = [name for name in ("ROPE_SCALING", "ROPE_THETA") if name in chosen]
    if len(named) != 1 or "rope_theta" in chosen.get("ROPE_SCALING", {}):
        return
    if OVERRIDES in route(SETTINGS[named[0]], launch):
        evidence = f"{named[0]} becomes rope_parameters in {OVERRIDES}, which replaces all of the model's own."
        fix = "Set both ROPE_SCALING and ROPE_THETA, taking the one that should stay from the model's config.json."
        yield INCOMPLETE.warn(evidence, fix, ("settings", named[0]))
