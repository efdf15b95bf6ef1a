"""A layer is one file's or one pyinfra scope's share of the config. Later layers win."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import yaml_loader
from .problems import BadConfig, KeyPath, Problem, closest
from .schema import HostConfig, SecretRef, Service
from .validation import validate
from .yaml_loader import Plain

_SOURCE_KEYS = {"git", "pull", "local", "hub", "url", "path", "upload"}
# In these mappings, a key with no value looks as if it sets something. YAML reads it as null, which removes the key.
_INSTEAD_OF_BLANK: dict[str | int, str] = {
    "args": "true for a flag that takes none",
    "env": '"" for an empty variable',
    "secrets": "{env: NAME}",
}


@dataclass(eq=False)
class Layer:
    name: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    unreadable: bool = False
    # It came from `--data`, and lasts for one run.
    is_override: bool = False

    def place(self, path: KeyPath) -> str:
        return f"{self.name}:{self.lines[path]}" if path in self.lines else self.name

    def has(self, path: KeyPath) -> bool:
        value: Any = self.data
        for part in path:
            if not (
                part in value if isinstance(value, dict) else isinstance(value, list) and part in range(len(value))
            ):
                return False
            value = value[part]
        return True


def from_file(path: Path, name: str) -> Layer:
    try:
        document = yaml_loader.load_file(path, name)
    except BadConfig as error:
        return Layer(name, problems=error.problems, unreadable=True)
    if document.data is not None and not isinstance(document.data, dict):
        problem = Problem(f"{name}:{document.lines[()]}", (), "must be a mapping, with keys such as `services:`.")
        return Layer(name, problems=[problem], unreadable=True)
    # Keys that start with x- only hold anchors.
    data = {key: value for key, value in (document.data or {}).items() if not key.startswith("x-")}
    layer = Layer(name, data, document.lines, document.problems)
    for blank in document.blanks:
        match blank:
            case ("services", _, mapping, _) if mapping in _INSTEAD_OF_BLANK:
                message = f"has no value. Write {_INSTEAD_OF_BLANK[mapping]}, or null to remove it."
                layer.problems.append(Problem(layer.place(blank), blank, message))
            case ("services", _, "watchdog") | ("notify",):
                example = "{env: NAME}" if len(blank) == 1 else "true"
                message = f"has no value. Write {example}, or null to remove it."
                layer.problems.append(Problem(layer.place(blank), blank, message))
            case ("gateway",) | ("gateway", "keys") | ("gateway", "keys", _) | ("gateway", "tls"):
                # As null, these would leave a host with no gateway, or a gateway open to all.
                example = "{}" if len(blank) == 1 else "its keys" if len(blank) == 2 else "{env: NAME}"
                message = f"has no value. Write {example}, or null to remove it."
                layer.problems.append(Problem(layer.place(blank), blank, message))
    return _prepared(layer)


def from_variant(service: str, keys: dict[str, Any]) -> Layer:
    return _prepared(Layer("--vary", {"services": {service: keys}}, is_override=True))


def from_python(data: Mapping[str, Any], name: str) -> Layer:
    """pyinfra's data holds other people's keys too, so only Hostler's are taken."""
    ours = {key: as_typed(data[key]) for key in HostConfig.model_fields if key in data}
    return _prepared(Layer(name, {key: value for key, value in ours.items() if not _is_anothers(key, value)}))


def _is_anothers(key: str, value: Any) -> bool:
    """Other deploys use these names as well."""
    if key == "notify" and value is not None:
        return not (isinstance(value, dict) and value.keys() & SecretRef.companions.keys())
    if key == "address" and value is not None:
        return validate(HostConfig, {key: value})[0] is None
    return key == "gateway" and isinstance(value, str | list)


def from_command_line(pair: str) -> Layer:
    """`--data services.chat.port=8001`, read again as YAML, because pyinfra makes a float of `1.10`."""
    key, _, text = pair.partition("=")
    name = f"--data {key}"
    head, *inner = key.split(".")
    if head not in HostConfig.model_fields:
        # Other keys belong to the user's own deploys. A dotted key that resembles Hostler's is probably a mistake.
        is_ours = inner and (closest(head, HostConfig.model_fields) or {head, *inner} & Service.model_fields.keys())
        problem = Problem(name, (), "is not a key. Write its whole path, as in services.chat.port=8001.")
        return Layer(name, problems=[problem] if is_ours else [])
    try:
        document = typed_value(text, name)
    except BadConfig as error:
        return Layer(name, problems=error.problems, unreadable=True)
    value = document.data
    if _is_anothers(key, value):
        return Layer(name)
    for part in reversed(key.split(".")):
        value = {part: value}
    return _prepared(Layer(name, value, problems=document.problems, is_override=True))


def typed_value(text: str, name: str) -> yaml_loader.Document:
    """A value on the command line. Unless it looks like YAML, it is text, whatever it holds."""
    is_yaml = text[:1] in tuple("{[\"'") or text in ("true", "false", "null")
    return yaml_loader.load_text(text, name) if is_yaml else yaml_loader.Document(Plain(text))


def as_typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): as_typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_typed(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Plain(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def flag_of(name: str) -> str:
    if name.startswith("-"):
        return name
    head, dot, tail = name.partition(".")  # vLLM reads `--flag.some_key` as a key of the flag's JSON.
    return ("-" if len(name) == 1 else "--") + head.replace("_", "-") + dot + tail


def _prepared(layer: Layer) -> Layer:
    for path, text in _texts(layer.data, ()):
        if "\0" in text or (not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text)):
            message = "holds a NUL or half a Unicode character, which no program can be given. Remove it."
            layer.problems.append(Problem(layer.place(path), path, message))
    services = layer.data.get("services")
    if not isinstance(services, dict):
        return layer
    for name, service in services.items():
        if isinstance(service, dict) and isinstance(service.get("args"), dict):
            service["args"] = _spell_flags(layer, ("services", name, "args"), service["args"])
    return layer


def _texts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield path, key
            yield from _texts(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, (*path, index))


def _spell_flags(layer: Layer, path: KeyPath, args: dict[str, Any]) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for name, value in args.items():
        flag = flag_of(name)
        if flag in flags:
            problem = Problem(layer.place((*path, name)), (*path, name), f"sets {flag} a second time. Keep one.")
            layer.problems.append(problem)
        elif (*path, name) in layer.lines:
            layer.lines[(*path, flag)] = layer.lines[(*path, name)]
        flags.setdefault(flag, value)
    return flags


def merge(layers: Sequence[Layer]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = _merge(merged, layer.data, ())
    return merged


def _merge(below: dict[str, Any], above: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    merged = {} if _replaces(path, above) else dict(below)
    for key, value in above.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            earlier = merged.get(key)
            merged[key] = _merge(earlier if isinstance(earlier, dict) else {}, value, (*path, key))
        else:
            merged[key] = value
    return merged


def _replaces(path: tuple[str, ...], above: dict[str, Any]) -> bool:
    """A new secret reference or source replaces the old one whole, because the keys of two kinds cannot be mixed."""
    match path:
        case ("services", _, "api_key") | ("services", _, "secrets", _) | ("gateway", "keys" | "tls", _) | ("notify",):
            return True
        case ("gateway", "image"):
            return any(above.get(key) is not None for key in _SOURCE_KEYS)
        case ("services", _, "image" | "model" | "draft") | ("services", _, "adapters" | "files", _):
            return any(above.get(key) is not None for key in _SOURCE_KEYS)
    return False


def replaced_whole(keys: Mapping[str, Any]) -> list[str]:
    """Those sections among a service's keys that take the place of a lower layer's, and are not merged with it."""
    return [key for key, value in keys.items() if isinstance(value, dict) and _replaces(("services", "", key), value)]


def locate(layers: Sequence[Layer], path: KeyPath) -> str:
    """Where the value at `path`, or else its nearest parent, was last set."""
    for length in range(len(path), 0, -1):
        for layer in reversed(layers):
            if layer.has(path[:length]):
                return layer.place(path[:length])
    return ""
