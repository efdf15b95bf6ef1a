"""What differs in the keys that make the command line, the variables and the unit."""

import re
from collections.abc import Mapping
from typing import Any

from ...console.credentials import HIDDEN
from ...engines.api.arguments import opposite
from ...shared.concealing import COVER
from ...shared.switch_terms import names_in_api
from ...shared.types.releases import Release
from . import difference
from .comparison import Comparison, leaves
from .parts import Part

_NETWORK = r"unit (PublishPort=|Network=|ExecStartPre=-timeout 60 .*/proc/net/)"
_NODES = r"flag --(nnodes|node-rank|master-|headless)|variable (VLLM_HOST_IP|\w+_SOCKET_IFNAME)|entrypoint=python3 - "
# What each of these keys can change. A key that has changed none of it was only reworded.
_REACH = {
    "engine": "",
    "binary": "command",
    "command": "command",
    "network": rf"{_NETWORK}|flag --host$",
    "rdma": r"unit .*(infiniband|IPC_LOCK|keep-groups)",
    **dict.fromkeys(["nodes", "node_address", "node_interface", "node_port"], _NODES),
}
# The keys that a release's `checks` have under a name of their own, and what each changes in the unit.
_CHECKS = {
    "address": ("listen", _NETWORK),
    "port": ("port", "unit PublishPort="),
    "load_timeout": ("load_timeout", None),
    "stop_timeout": ("stop_timeout", r"unit (TimeoutStopSec=|PodmanArgs=.*--stop-timeout=)"),
    **{
        key: (f"smoke.{key}", None)
        for key in ("kind", "prompt", "expect", "max_tokens", "timeout", "min_tokens_per_second", "max_slowdown")
    },
}
# A release has these only if the config sets them. It may lack any other because it is old.
_SET_OR_ABSENT = {key: (f"smoke.{key}", None) for key in ("path", "require", "context")}


def flags(both: Comparison) -> None:
    """`false` has no word of its own, or that of the flag's opposite."""
    configs = [each or {} for each in both.configs("args")]
    named = configs[0] | configs[1]
    for flag in named:
        own = [Part("flag", flag), *([] if opposite(flag) in named else [Part("flag", opposite(flag))])]
        if both.differs_in(*own):
            values = [_flag_value(own, config, command) for config, command in zip(configs, both.commands, strict=True)]
            _say_setting(both, ("args", flag), values)
            for part in own:
                both.open_parts.pop(part, None)


def _flag_value(own: list[Part], config: Mapping[str, Any], command: Mapping[Part, Any]) -> Any:
    if own[0] in command:
        return command[own[0]]
    return False if config.get(own[0].name) is False or own[-1] in command else None


def variables(both: Comparison) -> None:
    configs = [each or {} for each in both.configs("env")]
    for name in configs[0] | configs[1]:
        if values := both.open_parts.pop(Part("variable", name), None):
            _say_setting(both, ("env", name), list(values))


def _say_setting(both: Comparison, key: tuple[str, str], values: list[Any]) -> None:
    """The values are those that the server gets, so a side that leaves the key out has Hostler's own, if any."""
    name = key[1].removeprefix("--") if len(key[1]) > 3 else key[1]
    for path, old, new in leaves((key[0], name), *values):
        configs = both.configs(*key, *path[2:])
        texts = [both.shown(path, old), both.shown(path, new)]
        if COVER in str([*texts, *configs]):  # The other side may hold an earlier value of that secret.
            texts = [text and HIDDEN for text in texts]
        if texts[0] != texts[1]:
            for side, release in enumerate((both.old, both.new)):
                if texts[side] and "settings" in release and configs[side] is None:
                    texts[side] = f"{texts[side]} (default)"
        both.add(difference.of_values(".".join(path), texts[0], texts[1]))


def checks(both: Comparison) -> None:
    old: Mapping[str, Any] = both.old["checks"]
    new: Mapping[str, Any] = both.new["checks"]
    for check, (key, reach) in {**_CHECKS, **_SET_OR_ABSENT}.items():
        is_known = check in _SET_OR_ABSENT or (check in old and check in new)
        # A gateway expects its own release's name.
        if is_known and old.get(check) != new.get(check) and not (both.is_gateway and key.startswith("smoke")):
            both.say_values((key,), old.get(check), new.get(check))
            if reach:
                both.claim(reach)
                both.claim_echoes((key,), old.get(check), new.get(check))


def names(both: Comparison) -> None:
    old, new = both.old["service"], both.new["service"]
    if old != new:
        both.say_values(("name",), old, new)
        both.claim(rf"(unit \w+|entrypoint)=.*\b({re.escape(old)}|{re.escape(new)})\b")
    was, now = _served_names(both.old), _served_names(both.new)
    if was != now:
        both.say_values(("served_name",), was, now)
        both.claim_echoes(("served_name",), was, now)


def _served_names(release: Release) -> str | list[str] | None:
    if release["checks"]["model"] is None:
        return None
    found = names_in_api(release["checks"], release["service"])
    return found[0] if len(found) == 1 else found


def unit_keys(both: Comparison) -> None:
    for path, old, new in both.reworded("unit"):
        # A `Volume` may be written as an argument of podman's.
        lines = "|".join(re.escape(line.strip()) for line in [*(old or []), *(new or [])])
        if len(path) == 3 and both.claim(rf"unit ({re.escape(path[2])}|PodmanArgs=--volume)=({lines})$"):
            both.say_values(path, *(each[0] if each and len(each) == 1 else each for each in (old, new)))


def other_keys(both: Comparison) -> None:
    """Some keys share their reach, and another engine's takes in everything, so it is claimed last."""
    changed = [(each, reach) for key, reach in _REACH.items() for each in both.reworded(key)]
    effective = {reach for reach in dict.fromkeys(reach for _, reach in reversed(changed)) if both.claim(reach)}
    for (path, old, new), reach in changed:
        if both.claim_echoes(path, old, new) or reach in effective:
            both.say_values(path, old, new)


def engine_keys(both: Comparison, has_other_cause: bool) -> None:
    """Only the engine knows what `settings` and `tuning` turn into.

    So a key that no flag or variable repeats is named only if some have changed, and nothing else can be the cause.
    """
    changed = [*both.reworded("settings"), *both.reworded("tuning")]
    is_echoed = [both.claim_echoes(*each) for each in changed]
    is_suspect = not has_other_cause and both.has_open("flag", "variable")
    for (path, old, new), has_echo in zip(changed, is_echoed, strict=True):
        if has_echo or is_suspect:
            both.say_values(path, old, new)
