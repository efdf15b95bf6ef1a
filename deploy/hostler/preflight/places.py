"""Finds the key of a service that another program's complaint is about."""

import re

from ..config.problems import KeyPath
from ..config.schema import Service

# A shorter value, such as 1, is in too many sentences.
_SHORTEST_VALUE = 3


def in_launch(service: Service, words: str) -> KeyPath:
    """The flag, setting or variable that is named first, or else one whose value is quoted."""
    keys = {
        (part, name): value for part in ("args", "settings", "env") for name, value in getattr(service, part).items()
    }
    named = {key: found.start() for key in keys if (found := re.search(_name_pattern(key[1]), words))}
    quoted = (key for key, value in keys.items() if _is_quoted(value, words))
    # vLLM speaks of what is in --speculative-config by the first half of that name.
    hinted = (key for key in keys if key[1].endswith("-config") and key[1][2:].removesuffix("-config") in words)
    return min(named, key=named.__getitem__, default=None) or next(quoted, None) or next(hinted, ())


def in_unit(service: Service, words: str) -> KeyPath:
    """The key under `unit.Container` that shares the most words with podman's."""
    said = _words(words)
    shared = {
        key: len(said & _words(" ".join([*re.findall("[A-Z][a-z]+", key), key, *lines])))
        for key, lines in service.unit.get("Container", {}).items()
    }
    best = max(shared, key=shared.__getitem__, default="")
    return ("unit", "Container", best) if shared.get(best) else ("unit",) if service.unit else ()


def _name_pattern(name: str) -> str:
    """Engines write --max-model-len as max_model_len too."""
    if re.match(r"-\w", name):
        return rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    parts = re.split(r"[-_]", name.lstrip("-").partition(".")[0])
    return rf"(?i)(?<![\w/])(?<!\w-){'[-_ ]?'.join(map(re.escape, parts))}(?![\w-])"


def _is_quoted(value: object, words: str) -> bool:
    if isinstance(value, dict):
        return any(_is_quoted(each, words) for each in (*value, *value.values()))
    text = "" if isinstance(value, bool) else str(value)
    is_last = bool(text) and words.endswith(f": {text}")
    return is_last or (len(text) >= _SHORTEST_VALUE and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", words)))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]{3,}", text.lower()))
