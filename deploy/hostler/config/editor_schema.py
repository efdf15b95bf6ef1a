"""A JSON Schema for one group_data file. A file is only a layer, so any key may be missing or null."""

from typing import Any

from .schema import HostConfig

_NULL = {"type": "null"}
_NOTES = ("description", "default")


def document() -> dict[str, Any]:
    strict = HostConfig.model_json_schema()
    sections = {name: _section(each) for name, each in strict.pop("$defs").items()}
    sections["Tuning"]["type"] = sections["Watchdog"]["type"] = ["object", "boolean"]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **_section(strict),
        "title": "Hostler group data",
        "type": ["object", "null"],
        "patternProperties": {"^x-": {"description": "Ignored. It can hold anchors."}},
        "definitions": sections,
    }


def _section(strict: dict[str, Any]) -> dict[str, Any]:
    keys = {name: _removable(each) for name, each in strict["properties"].items()}
    return {"type": "object", "additionalProperties": False, "properties": keys}


def _removable(strict: dict[str, Any]) -> dict[str, Any]:
    notes = {key: strict[key] for key in _NOTES if strict.get(key) is not None}
    return {**notes, "anyOf": [*_forms(strict), _NULL]}


def _forms(strict: dict[str, Any]) -> list[dict[str, Any]]:
    """The ways to write a value. Numbers and booleans may be text, and a single item may stand for a list."""
    if choices := strict.get("anyOf") or strict.get("oneOf"):
        forms = [form for each in choices if each != _NULL for form in _forms(each)]
        return [form for index, form in enumerate(forms) if form not in forms[:index]]
    if "$ref" in strict:
        return [{"$ref": strict["$ref"].replace("$defs", "definitions")}]
    match strict.get("type"):
        case "object":
            values = strict["additionalProperties"]
            return [{"type": "object", "additionalProperties": values is True or _removable(values)}]
        case "array":
            item = _forms(strict["items"])
            return [{"type": "array", "items": {"anyOf": item}}, *item]
        case "integer" | "number" | "boolean" as kind:
            return [{"type": [kind, "string"]}]
    return [{key: strict[key] for key in ("type", "enum") if key in strict}]
