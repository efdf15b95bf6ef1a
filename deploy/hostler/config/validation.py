"""Validates merged data against the schema, and words pydantic's errors for people."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from .problems import KeyPath, did_you_mean
from .schema import Gateway, HostConfig, Image, SecretRef, Service, Source, Tuning, Watchdog
from .values import MORE, ONE

Model = TypeVar("Model", bound=BaseModel)
# A Problem before it is traced to a file and a line: the key, and what is wrong with it.
KeyProblem = tuple[KeyPath, str]

_SHAPES = {
    Gateway: "must be a mapping. `gateway: {}` runs one with the defaults.",
    SecretRef: "must not hold the secret itself. Write {env: NAME}, {file: PATH} or {command: LINE}.",
    Image: "must be a mapping with one of git, pull or local, such as {pull: docker.io/org/name:tag}.",
    Source: "must be a mapping with one of hub, url, path or upload, such as {hub: Qwen/Qwen3-8B}.",
    Tuning: "must be true or false, in lower case and without quotes, or a mapping such as {kv_offload: true}.",
    Watchdog: "must be true or false, in lower case and without quotes, or a mapping such as {every: 1m}.",
}
# What other tools call things.
_OTHER_NAMES: dict[type[BaseModel], dict[str, str]] = {
    Service: {
        "host": "listen",
        "name": "served_name",
        "environment": "env",
        "flags": "args",
        "devices": "gpus",
        "volumes": "files, or Volume under unit.Container",
    },
    Image: dict.fromkeys(["branch", "tag", "commit"], "ref"),
    Watchdog: {"interval": "every", "retries": "failures", "timeout": "smoke.timeout, in the service"},
    Source: {"repo": "hub", "branch": "revision", "ref": "revision"},
}
_MESSAGES = {
    "dict_type": "must be a mapping of `name: value` lines, not a list or a single value.",
    "model_type": "must be a mapping of `name: value` lines, not a list or a single value.",
    "list_type": "must be a list, such as [a, b].",
    "missing": "is missing.",
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
}


def validate(model: type[Model], data: Any) -> tuple[Model | None, list[KeyProblem]]:
    try:
        return model.model_validate(data), []
    except ValidationError as error:
        return None, [_key_problem(model, each) for each in error.errors(include_url=False)]


def _key_problem(model: type[BaseModel], error: Mapping[str, Any]) -> KeyProblem:
    path: KeyPath = tuple(part for part in error["loc"] if part not in ("[key]", ONE, MORE))
    kind = error["type"]
    if kind == "extra_forbidden":
        return path, _unknown_key(str(path[-1]), _section_at(model, path[:-1]))
    if kind == "value_error":
        return path, str(error["ctx"]["error"])
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace("'", "")
        return path, f"must be {choices}.{did_you_mean(str(error['input']), choices.replace(' or', ',').split(', '))}"
    if kind == "model_type" and _section_at(model, path) in _SHAPES:
        return path, _SHAPES[_section_at(model, path)]
    return path, _MESSAGES.get(kind, error["msg"].replace("Input should", "must") + ".")


def _unknown_key(key: str, section: type[BaseModel]) -> str:
    if section is HostConfig and key.startswith(("ssh_", "_")):
        return "is one of pyinfra's settings. Put it in the inventory, or in ~/.ssh/config."
    if section is not Service and section is not SecretRef and key in Service.model_fields:
        return "is not a key here. It belongs to a service, so check its indentation."
    if section is Service and key in HostConfig.model_fields:
        return "is not a key of a service. It belongs at the top of the file, so check its indentation."
    hint = did_you_mean(key, section.model_fields)
    if ours := _OTHER_NAMES.get(section, {}).get(key):
        hint = f" Did you mean {ours}?"
    return f"is not a key here.{hint or ' The keys are ' + ', '.join(section.model_fields) + '.'}"


def _section_at(model: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    for part in path:
        field = model.model_fields.get(str(part))
        model = next(sections_in(field.annotation), model) if field else model
    return model


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from sections_in(inner)
