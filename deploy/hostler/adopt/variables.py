"""`env`, `secrets` and `tuning`, from the variables that the engine had."""

from .. import engines
from ..config.yaml_loader import Plain
from ..engines.api.engine import Engine
from ..engines.api.launch import ROCM_ENV
from . import unit_syntax
from .container import Container
from .process import secret_variable
from .proposal import Proposal
from .volumes import in_unit_folder
from .words import Word, left_to_the_shell

_ALL = "HF_ENABLE_OPTIMIZATIONS"
_FRACTION = "HF_LMCACHE_CPU_FRACTION"
_FEATURES = {
    "HF_ENABLE_LMCACHE": "kv_offload",
    "HF_ENABLE_EXPANDABLE_SEGMENTS": "expandable_segments",
    "HF_ENABLE_XET_HIGH_PERFORMANCE": "fast_downloads",
    "HF_ENABLE_TOKENIZERS_GUARD": "tokenizer_guard",
    "HF_ENABLE_RUNAI_STREAMER": "runai_streamer",
}
# `env` reaches only the server, and `podman exec ollama ollama list` needs this too.
_FOR_CLIENTS = {"OLLAMA_HOST"}
_SWITCH = {**dict.fromkeys(["1", "true", "yes", "on"], True), **dict.fromkeys(["0", "false", "no", "off"], False)}


def carry_over(container: Container, env: dict[str, Word], engine: Engine, proposal: Proposal) -> None:
    if "tuning" in engine.extra_keys:
        _tuning(env, proposal)
    # The smoke check needs the API key, so it must come from the controller and not from a podman secret.
    keys = {engines.named(name).key_variable for name in engines.NAMES if engine.name in (name, "custom")}
    for word in container.all("secret"):
        name = secret_variable(word)
        if name not in keys:
            proposal.keep("Container", "Secret", unit_syntax.as_word(word.text), word.places)
            if name in env and env[name].text == left_to_the_shell(f"${name}"):
                del env[name]
    for name, word in env.items():
        if name == engine.key_variable and "api_key" in proposal.service:
            proposal.secrecy.notice(name, word.text)
            proposal.leave(word.places, name, "Hostler sets it from `api_key`.")
        elif proposal.secrecy.notice(name, word.text):
            if name in keys and "api_key" not in proposal.service:
                refer(("api_key",), name, word, proposal)
            if name != engine.key_variable:
                refer(("secrets", name), name, word, proposal)
        elif word.is_known and name not in _FOR_CLIENTS:
            proposal.put(("env", name), Plain(word.text), word.places)
        elif "\0?" in word.text:
            proposal.leave(word.places, name, word.why_unknown())
        else:
            proposal.keep("Container", "Environment", unit_syntax.as_word(f"{name}={word.text}"), word.places)
    for word in container.all("env-file"):
        path = in_unit_folder(word.text, container, proposal)
        proposal.keep("Container", "EnvironmentFile", unit_syntax.as_word(path), word.places)
        proposal.doubt(
            ("unit", "Container", "EnvironmentFile"),
            "This file was not read. Its variables beat `env`, and may hold a key that the smoke check needs. "
            "Copy it beside the adopted file, and adopt again.",
        )
    if proposal.service.get("backend") == "rocm" and (added := [name for name in ROCM_ENV if name not in env]):
        proposal.doubt(("backend",), f"Hostler adds {' and '.join(f'{name}={ROCM_ENV[name]}' for name in added)}.")


def refer(key: tuple[str, ...], variable: str, word: Word, proposal: Proposal) -> None:
    proposal.put(key, {"env": variable}, word.places)
    places = " and ".join(list(dict.fromkeys(place.name for place in word.places))[:3])
    where = f" to the value from {places}" if places and word.is_known else " to what the old server had"
    proposal.doubt(key, f"Before you apply, set {variable} on this machine{where}.")


def _tuning(env: dict[str, Word], proposal: Proposal) -> None:
    names = [name for name in (_ALL, *_FEATURES, _FRACTION) if name in env]
    if not names:
        proposal.put(("tuning",), False)
        proposal.note(("tuning",), "Off, to keep the engine's flags and variables. Remove this for Hostler's defaults.")
        return
    given = {name: env.pop(name) for name in names}
    is_off = _ALL in given and _SWITCH.get(given[_ALL].text.lower()) is False
    proposal.put(("tuning",), False if is_off else {}, given[_ALL].places if _ALL in given else ())
    for name, word in given.items():
        if name != _FRACTION and word.text.lower() not in _SWITCH:
            proposal.leave(word.places, name, "is neither on nor off. Set it under `tuning`.")
        elif is_off and name != _ALL:
            proposal.leave(word.places, name, f"has no effect, because {_ALL} is off.")
        elif name == _FRACTION:
            proposal.put(("tuning", "kv_offload_fraction"), Plain(word.text), word.places)
        elif name != _ALL:
            proposal.put(("tuning", _FEATURES[name]), _SWITCH[word.text.lower()], word.places)
    if not is_off and "HF_ENABLE_LMCACHE" not in given:
        proposal.put(("tuning", "kv_offload"), True)
        proposal.doubt(("tuning", "kv_offload"), "On, as it is by default in the image that reads HF_ENABLE_*.")
