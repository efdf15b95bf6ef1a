"""Writes values as YAML."""

import json
import re
from typing import Any

from .yaml_loader import Plain


def flow(value: Any) -> str:
    """YAML on one line, which Hostler would read back as the same value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"(?a)(?:[\w/.]|-[\w-]|~/)[\w/.@%=+:-]*(?<!:)", value)
    if (
        is_word
        and value not in ("true", "false", "null")
        and (isinstance(value, Plain) or not re.fullmatch(r"[-\d.eE+]+", value))
    ):
        return str(value)
    # JSON's own escapes would split an emoji into two halves, which YAML refuses.
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in json.dumps(value, ensure_ascii=False))
