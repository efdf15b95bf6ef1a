"""What the keys under `tuning` do for SGLang. The user's own flags and variables are laid over these."""

from ..api.decisions import STREAMER_ARGS, VARIABLES, Decision, lacks_streamer, own_variable
from ..api.launch import Launch
from . import hicache
from .spellings import HICACHE, flags_of

_FORMAT = "--load-format"
_FIX = "Turn it off, or remove what is in its way."


def decide(launch: Launch) -> list[Decision]:
    tuning = launch.service.tuning
    decisions = [_kv_offload(launch), *(_variable(feature, launch) for feature in VARIABLES)]
    if tuning.runai_streamer:
        decisions.append(_runai_streamer(launch))
    kept = "keeps compiled code for this image and CPU" if tuning.compile_cache else "is off"
    return [*decisions, Decision("compile_cache", tuning.compile_cache, f"compile_cache {kept}.")]


def _kv_offload(launch: Launch) -> Decision:
    args, sentence = hicache.decide(launch)
    on = bool(args or flags_of(launch).value(HICACHE))
    return Decision("kv_offload", on, sentence, args, fix=_FIX if launch.service.tuning.kv_offload and not on else "")


def _variable(feature: str, launch: Launch) -> Decision:
    variable, value = VARIABLES[feature]
    if not getattr(launch.service.tuning, feature):
        return Decision(feature, False, f"{feature} is off.")
    if own_variable(launch, variable):
        return Decision(feature, False, f"{feature} is left out: you set {variable} yourself.")
    return Decision(feature, True, f"{feature} sets {variable}={value}.", env={variable: value})


def _runai_streamer(launch: Launch) -> Decision:
    feature = "runai_streamer"
    if reason := _against_streamer(launch):
        return Decision(feature, False, f"{feature} is left out: {reason}.", fix=_FIX)
    return Decision(feature, True, f"{feature} sets {_FORMAT}.", STREAMER_ARGS)


def _against_streamer(launch: Launch) -> str | None:
    if flags_of(launch).flag(_FORMAT):
        return f"`args` sets {_FORMAT}"
    if lacks_streamer(launch):
        return "the image lacks runai_model_streamer"
    if launch.answer and "runai_streamer" not in launch.answer.get("options", {}).get(_FORMAT, ()):
        return "this SGLang has no such format"
    return None
