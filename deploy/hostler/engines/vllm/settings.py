"""Turns `settings`, which are spelt as RunPod's worker spells them, into the pinned vLLM's flags."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

from ...config.schema import Service
from ...config.validation import KeyProblem
from ..api.launch import Launch
from . import flag_settings
from .setting_table import ELSEWHERE, EXECUTOR, LOG_REQUESTS, SETTINGS, SPECULATIVE, Setting
from .setting_values import is_unset
from .spellings import ALIASES

NGRAM = ("[ngram]", "ngram")
_SERVED_NAME = "OPENAI_SERVED_MODEL_NAME_OVERRIDE"
_LONG_FORMS = {**ALIASES, **dict.fromkeys(["--spec-model", "--spec-tokens", "--spec-method"], SPECULATIVE)}


def values(service: Service) -> dict[str, Any]:
    """The settings that are set and well formed, each in its type."""
    found = {}
    for name, value in service.settings.items():
        with suppress(ValueError):
            if name in SETTINGS and not is_unset(value):
                found[name] = SETTINGS[name].kind.read(value)
    return found


def served_name(service: Service) -> str | None:
    return values(service).get(_SERVED_NAME)


def route(setting: Setting, launch: Launch) -> tuple[str, ...]:
    """The flag that carries a setting and the keys within its JSON, or nothing if this vLLM has no such flag."""
    flags = launch.answer["flags"] if launch.answer else ()
    if not flags:
        return (setting.flag,) if setting.fate == "kept" else setting.successor
    has_successor = bool(setting.successor) and setting.successor[0] in flags
    # Beside its successor, --disable-log-requests has no way to turn logging on.
    if setting.flag in flags and not (has_successor and setting.successor == (LOG_REQUESTS,)):
        return (setting.flag,)
    return setting.successor if has_successor else ()


def to_args(launch: Launch) -> dict[str, object]:
    chosen = values(launch.service)
    if not launch.draft and any(name.startswith("NGRAM_") for name in chosen):
        chosen.setdefault("SPECULATIVE_MODEL", NGRAM[0])
    args = flag_settings.to_args(launch)
    # In the table's order, so that reordering the settings restarts nothing.
    for name, setting in SETTINGS.items():
        if name in chosen and setting.fate != "owned" and (path := route(setting, launch)):
            _put(args, *_as_taken(name, path, chosen[name]))
    if launch.draft and SPECULATIVE in args:
        args[SPECULATIVE]["model"] = launch.draft
    return args


def _as_taken(name: str, path: tuple[str, ...], value: Any) -> tuple[tuple[str, ...], Any]:
    """Some successors take another form of the value. None is nothing to pass."""
    if path == (LOG_REQUESTS,):
        return path, None if value else True
    if name == "WORKER_USE_RAY" and path == (EXECUTOR,):
        return path, "ray" if value else None
    if name == "SPECULATIVE_MODEL" and value in NGRAM:
        return ((SPECULATIVE, "method"), "ngram") if path[0] == SPECULATIVE else (path, NGRAM[0])
    if name == "ROPE_SCALING" and len(path) > 1 and "rope_type" not in value:
        return path, {"rope_type" if key == "type" else key: item for key, item in value.items()}
    return path, value


def _put(args: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    if value is not None:
        for key in path[:-1]:
            args = args.setdefault(key, {})
        args[path[-1]] = dict(value) if isinstance(value, dict) else value


def problems(service: Service) -> Iterator[KeyProblem]:
    """What is wrong whichever vLLM is pinned."""
    for name, value in service.settings.items():
        if problem := _problem(name, value):
            yield ("settings", name), problem
    chosen = values(service)
    for name, problem in (
        *_said_twice(service, chosen),
        *_flags_said_twice(service, chosen),
        *_against_keys(service, chosen),
    ):
        yield ("settings", name), problem


def _problem(name: str, value: Any) -> str | None:
    setting = SETTINGS.get(name)
    if setting is None:
        if name in ELSEWHERE:
            return None if is_unset(value) else f"does not go in `settings`. {ELSEWHERE[name]}"
        return flag_settings.problem(name, value)
    if is_unset(value):
        return None
    if setting.fate == "runpod":
        return f"means something only on RunPod, and nothing to vLLM. Remove it. {setting.advice}".strip()
    try:
        setting.kind.read(value)
    except ValueError as error:
        return str(error)
    return None


def _said_twice(service: Service, chosen: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in chosen.items():
        setting = SETTINGS[name]
        silent = name == "WORKER_USE_RAY" and not value
        spellings = (setting.flag, *(() if silent else setting.successor[:1]))
        yield from _in_args_too(service, name, spellings)
    for first, second in combinations(chosen, 2):
        if SETTINGS[first].flag == SETTINGS[second].flag and chosen[first] != chosen[second]:
            yield second, f"is another name for {first}, which has another value. Keep one."
    if chosen.get("WORKER_USE_RAY") and chosen.get("DISTRIBUTED_EXECUTOR_BACKEND", "ray") != "ray":
        yield "WORKER_USE_RAY", "asks for Ray, and DISTRIBUTED_EXECUTOR_BACKEND for something else. Keep one."
    if "ROPE_THETA" in chosen and "rope_theta" in chosen.get("ROPE_SCALING", {}):
        yield "ROPE_THETA", "is in ROPE_SCALING as well. Keep one."


def _in_args_too(service: Service, name: str, spellings: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for flag in service.args:
        plain = flag.partition(".")[0].replace("_", "-").replace("--no-", "--", 1)
        if plain in spellings or _LONG_FORMS.get(plain) in spellings:
            yield name, f"sets {flag}, which is in `args` as well. Keep one."


def _flags_said_twice(service: Service, chosen: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """For the settings beyond the table. One with JSON may have the keys that no other setting fills in."""
    for name, value in flag_settings.values(service).items():
        flag = flag_settings.flag_of(name)
        yield from _in_args_too(service, name, (flag,))
        for other in chosen:
            setting = SETTINGS[other]
            is_inside = setting.successor[:1] == (flag,) and all(key in value for key in setting.successor[1:2])
            if setting.flag == flag or is_inside:
                yield name, f"sets what {other} sets as well. Keep one."
        if service.draft and (flag in ("--spec-model", "--spec-tokens") or (flag == SPECULATIVE and "model" in value)):
            yield name, "clashes with what `draft` makes. Use SPECULATIVE_CONFIG, without `model`."


def _against_keys(service: Service, chosen: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if name := chosen.get(_SERVED_NAME):
        if service.served_names and name not in service.served_names:
            yield _SERVED_NAME, "differs from `served_name`. Keep one."
        elif not name.isprintable():
            yield _SERVED_NAME, "must be one line of text."
    revision, model = chosen.get("MODEL_REVISION"), service.model
    if revision and model and not (model.hub and model.revision == revision):
        fix = f"Write `revision: {revision}` under `model`." if model.hub else "Remove it: `model` is not a Hub repo."
        yield "MODEL_REVISION", f"would do nothing, since Hostler pins and downloads the model. {fix}"
    if service.draft and "SPECULATIVE_MODEL" in chosen:
        yield "SPECULATIVE_MODEL", "names a draft, and so does `draft`. Keep `draft`."
    if service.adapters and chosen.get("ENABLE_LORA") is False:
        yield "ENABLE_LORA", "is off, and the service has `adapters`. Remove one of the two."
