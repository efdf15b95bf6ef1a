"""What the keys under `tuning` do for SGLang. The user's own flags and variables are laid over these."""

from dataclasses import dataclass, field

from ..api.launch import Launch
from . import hicache
from .spellings import HICACHE, flags_of

_VARIABLES = {
    "fast_downloads": ("HF_XET_HIGH_PERFORMANCE", "1"),
    "tokenizer_guard": ("TOKENIZERS_PARALLELISM", "false"),
}
_FORMAT = "--load-format"


@dataclass
class Tuned:
    args: dict[str, object]
    reasons: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Features that the user turned on, and does not get.
    denied: list[str] = field(default_factory=list)


def decide(launch: Launch) -> Tuned:
    service = launch.service
    args, reason = hicache.decide(launch)
    tuned = Tuned(args, [reason])
    if service.tuning.kv_offload and not (args or flags_of(launch).value(HICACHE)):
        tuned.denied.append("kv_offload")
    for feature, (variable, value) in _VARIABLES.items():
        if not getattr(service.tuning, feature):
            tuned.reasons.append(f"{feature} is off.")
        elif variable in service.env or variable in service.secrets:
            tuned.reasons.append(f"{feature} is left out: you set {variable} yourself.")
        else:
            tuned.env[variable] = value
            tuned.reasons.append(f"{feature} sets {variable}={value}.")
    if service.tuning.runai_streamer:
        if obstacle := _against_streamer(launch):
            tuned.denied.append("runai_streamer")
            tuned.reasons.append(f"runai_streamer is left out: {obstacle}.")
        else:
            tuned.args[_FORMAT] = "runai_streamer"
            tuned.reasons.append(f"runai_streamer sets {_FORMAT}.")
    kept = "keeps compiled code for this image and CPU" if service.tuning.compile_cache else "is off"
    tuned.reasons.append(f"compile_cache {kept}.")
    return tuned


def _against_streamer(launch: Launch) -> str | None:
    if flags_of(launch).flag(_FORMAT):
        return f"`args` sets {_FORMAT}"
    if launch.answer and "runai_model_streamer" not in launch.answer.get("features", ()):
        return "the image lacks runai_model_streamer"
    if launch.answer and "runai_streamer" not in launch.answer.get("options", {}).get(_FORMAT, ()):
        return "this SGLang has no such format"
    return None
