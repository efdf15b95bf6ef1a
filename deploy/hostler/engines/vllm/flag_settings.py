"""Settings beyond the table. RunPod's worker takes any flag of vLLM in capitals, and so does Hostler."""

import difflib
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ...config.problems import did_you_mean
from ...config.schema import Service
from ..api.launch import Launch
from ..api.options import Options
from ..api.verdicts import Rule, Verdict
from .setting_table import ELSEWHERE, SETTINGS
from .setting_values import OBJECT, TOGGLE, is_unset
from .spellings import FLAG_FORMS, HIDING_FLAGS

UNKNOWN = Rule("setting-unknown", "A setting is not one of RunPod's own, and the pinned vLLM has no flag of its name.")

# Settings of the table go into the JSON of these flags.
_SHARED = {setting.successor[0] for setting in SETTINGS.values() if setting.successor[1:]}
# No flag of vLLM 0.35 is as like a setting as this. The nearest is CODE_REVISION, to MODEL_REVISION.
_TYPO = 0.89


def flag_of(name: str) -> str:
    return "--" + name.lower().replace("_", "-")


def problem(name: str, value: Any) -> str | None:
    """For a name that is in neither table. Most typos show only once there is a vLLM to ask."""
    if name.startswith("VLLM_"):
        return "is not a flag of vLLM. Variables go in `env`, and flags in `args`."
    if not re.fullmatch("[A-Z][A-Z0-9_]*", name) or difflib.get_close_matches(name, SETTINGS, 1, _TYPO):
        others = "A setting is a flag of vLLM in capitals. Any flag can also go in `args`, and variables go in `env`."
        return f"is not one of RunPod's settings.{did_you_mean(name, SETTINGS)} {others}"
    if is_unset(value):
        return None
    if flag_of(name) in HIDING_FLAGS and str(value).lower() not in ("0", "false", "no", "off"):
        return "would take the API off plain HTTP at /v1, which the smoke check needs. Remove it."
    try:
        _read(name, value)
    except ValueError as error:
        return str(error)
    return None


def _read(name: str, value: Any) -> Any:
    return deepcopy(OBJECT.read(value)) if flag_of(name) in _SHARED else value


def values(service: Service) -> dict[str, Any]:
    """Those that are set and well formed. Sorted, so that reordering them restarts nothing."""
    return {
        name: _read(name, value)
        for name, value in sorted(service.settings.items())
        if name not in SETTINGS and name not in ELSEWHERE and not is_unset(value) and not problem(name, value)
    }


def to_args(launch: Launch) -> dict[str, Any]:
    """Also those that this vLLM lacks. Left out, a typo would change no release, and so never come to preflight."""
    return {flag_of(name): _as_taken(name, value, launch) for name, value in values(launch.service).items()}


def _is_lacking(name: str, launch: Launch) -> bool:
    """A prefix of a flag does not count. It would let a name that was cut short pass."""
    return bool(launch.answer and launch.answer["flags"] and flag_of(name) not in launch.answer["flags"])


def _as_taken(name: str, value: Any, launch: Launch) -> Any:
    """Only the parser can say whether 1 is a number or turns a switch on. Before there is one, the name has to."""
    if _is_lacking(name, launch):
        is_switch = False
    elif launch.answer and launch.answer.get("options"):
        is_switch = Options(launch.answer, FLAG_FORMS).matching(flag_of(name))[0].is_switch
    else:
        is_switch = name.startswith(("ENABLE_", "DISABLE_")) or str(value).lower() in ("true", "false")
    if not is_switch:
        return str(value).lower() if isinstance(value, bool) else value
    try:
        return TOGGLE.read(value)
    except ValueError:
        return value  # The parser rejects it in the rehearsal.


def verdicts(launch: Launch, label: str) -> Iterator[Verdict]:
    known = [flag[2:].upper().replace("-", "_") for flag in launch.answer["flags"]] if launch.answer else []
    for name in values(launch.service):
        if _is_lacking(name, launch):
            fix = did_you_mean(name, [*known, *SETTINGS]).strip() or "Remove it. If it is a variable, it goes in `env`."
            yield UNKNOWN.refuse(f"{label} has no flag {flag_of(name)} for {name}.", fix, ("settings", name))
