"""Reads the counters that show an engine generating. Every route is tried, whatever the engine."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from typing import Any

from . import polls

# llama.cpp's; vLLM's, and the others' where it is turned on; SGLang's, new and old; lucebox's.
ROUTES = ("/slots", "/metrics", "/v1/loads", "/get_load", "/status/json")
# Only what moves with the model's own steps. Queue lengths and clocks move in a wedged server too.
# While vLLM reads a long prompt, only its cache grows.
_METRICS = re.compile(
    r"(?m)^\w+[:_](?:(?:generation|realtime)_tokens_total|iteration_tokens_total_count|tokens_predicted_total"
    r"|n_decode_total|(?:kv|gpu)_cache_usage_perc)\b.*"
)
_KEYS = ("n_decoded", "n_prompt_tokens_processed", "num_tokens", "num_used_tokens", "completion_tokens")


def fetch(endpoint: tuple[str, int], message: bytes, timeout: float) -> list[object] | None:
    """Empty if the server has no counters there, and None if it gave no usable answer."""
    try:
        status, text = polls.exchange(endpoint, message, timeout)
    except OSError:
        return None
    if status != 200:
        return None if status in (429, 503) else []
    return parse(text) or None


def parse(text: str) -> list[object]:
    try:
        return list(_numbers(json.loads(text)))
    except (ValueError, RecursionError):
        return _METRICS.findall(text)


def _numbers(value: Any) -> Iterator[object]:
    if isinstance(value, dict):
        yield from (value[key] for key in _KEYS if key in value)
        if _reads_a_prompt_uncounted(value):
            yield time.monotonic()
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _numbers(each)


def _reads_a_prompt_uncounted(slot: dict[str, Any]) -> bool:
    """An older llama.cpp has no counter for prompts. It answers only between batches, so an answer shows headway."""
    token = slot.get("next_token")
    token = token[0] if token and isinstance(token, list) else token
    if not (slot.get("is_processing") and isinstance(token, dict)) or "n_prompt_tokens_processed" in slot:
        return False
    return not (token.get("has_next_token") and token.get("n_decoded"))
