"""What an engine decides for each feature of `tuning`. It fills in only what the user left unset, and says why."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from .launch import Launch
from .verdicts import Rule, Verdict

# The features that only set a variable.
VARIABLES = {
    "fast_downloads": ("HF_XET_HIGH_PERFORMANCE", "1"),
    "tokenizer_guard": ("TOKENIZERS_PARALLELISM", "false"),
}
STREAMER_ARGS = {"--load-format": "runai_streamer"}


@dataclass(frozen=True)
class Decision:
    feature: str
    on: bool
    sentence: str
    args: Mapping[str, object] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    # Set when the user asked for the feature and is not getting it.
    fix: str = ""


def args_of(decisions: Iterable[Decision]) -> dict[str, object]:
    return {flag: value for decision in decisions for flag, value in decision.args.items()}


def env_of(decisions: Iterable[Decision]) -> dict[str, str]:
    return {name: value for decision in decisions for name, value in decision.env.items()}


def verdicts_of(decisions: Iterable[Decision], rule: Rule) -> Iterator[Verdict]:
    for decision in decisions:
        if decision.fix:
            yield rule.warn(decision.sentence, decision.fix, ("tuning", decision.feature))
        else:
            yield rule.inform(decision.sentence)


def own_variable(launch: Launch, *names: str) -> str | None:
    """The first of these that the user has set."""
    return next((name for name in names if name in launch.service.env or name in launch.service.secrets), None)


def lacks_streamer(launch: Launch) -> bool:
    return bool(launch.answer and "runai_model_streamer" not in launch.answer.get("features", ()))
