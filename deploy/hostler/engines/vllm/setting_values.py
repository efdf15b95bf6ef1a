"""The types of RunPod's settings. Each reads what people paste from a template, or says what it expected."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ...config.yaml_loader import Plain


class Kind(NamedTuple):
    label: str
    # Gives a value for `args`, or raises ValueError.
    read: Callable[[Any], Any]


def is_unset(value: Any) -> bool:
    return isinstance(value, str) and value.strip() in ("", "None")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text. Put it in quotes.")
    return str(value)


def _toggle(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("must be 1 or 0, or true or false.")
    return word in ("1", "true", "yes", "on")


def _numeral(pattern: str, expected: str) -> Callable[[Any], Plain]:
    def read(value: Any) -> Plain:
        word = str(value).strip()
        if not re.fullmatch(pattern, word, re.ASCII):
            raise ValueError(f"must be {expected}.")
        # JSON allows neither 08, .5 nor 5., and these may end up in it.
        word = re.sub(r"^0+(?=\d)|\.(?!\d)", "", word)
        return Plain(f"0{word}" if word.startswith(".") else word)

    return read


_decimal = _numeral(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", "a number, such as 2.5")


def _share(value: Any) -> Plain:
    share = _decimal(value)
    if not 0 < float(share) <= 1:
        raise ValueError("must be above 0 and at most 1, such as 0.9.")
    return share


def _object(value: Any) -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError('must be a mapping, or JSON such as {"key": "value"}.')
    return value


def _word(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.][\w.:-]*", value.strip()):
        raise ValueError("must be one word.")
    return value.strip()


def _load_format(value: Any) -> str:
    """The first workers named a format by its file ending, which vLLM never did."""
    word = _word(value)
    return {".safetensors": "safetensors", ".bin": "pt", ".pt": "pt"}.get(word, word)


def one_of(*choices: str) -> Kind:
    def read(value: Any) -> str:
        if str(value).strip() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}.")
        return str(value).strip()

    return Kind(", ".join(choices), read)


TEXT = Kind("text", _text)
TOGGLE = Kind("toggle", _toggle)
WHOLE = Kind("whole number", _numeral(r"\d+", "a whole number"))
COUNT = Kind("count", _numeral(r"0*[1-9]\d*", "a whole number, at least 1"))
INTEGER = Kind("integer", _numeral(r"-?\d+", "a whole number"))
TOKENS = Kind("tokens", _numeral(r"0*[1-9]\d*|\d+(\.\d+)?[kKmM]|auto|-1", "a number of tokens, such as 8192 or 32k"))
NUMBER = Kind("number", _decimal)
SHARE = Kind("share", _share)
OBJECT = Kind("JSON", _object)
# vLLM keeps adding choices to these, so the pinned parser judges them.
WORD = Kind("word", _word)
LOAD_FORMAT = Kind("word", _load_format)
