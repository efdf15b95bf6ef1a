"""What each engine's answers say about its load. An answer may have any shape, as `custom` runs any server."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...shared.types.loads import Reading

_SAMPLE = r"(?m)^{}(?:\{{(.*)\}})? +(\S+)"
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def blank() -> Reading:
    return {
        "at": time.monotonic(),
        "running": None,
        "waiting": None,
        "kv_share": None,
        "tokens": None,
        "counted_tokens": None,
        "request_tokens": {},
        "is_asleep": False,
        "overdue": None,
    }


def field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _numbers(values: Iterable[Any]) -> list[float]:
    return [each for each in values if type(each) in (int, float) and 0 <= each < math.inf]


def _total(values: Iterable[Any]) -> int | None:
    known = _numbers(values)
    return round(sum(known)) if known else None


def _mean_share(values: Iterable[Any]) -> float | None:
    known = _numbers(values)
    return min(sum(known) / len(known), 1.0) if known else None


def _series(metrics: str, name: str) -> list[tuple[dict[str, str], float]]:
    found = []
    for labels, text in re.findall(_SAMPLE.format(name), metrics):
        try:
            found += [(dict(_LABEL.findall(labels)), value) for value in _numbers([float(text)])]
        except ValueError:
            continue
    return found


def _values(metrics: str, name: str) -> list[float]:
    return [value for _, value in _series(metrics, name)]


def _with_tokens(reading: Reading, counted: int | None, by_request: dict[str, int] | None = None) -> Reading:
    if counted is not None or by_request is not None:
        reading["counted_tokens"], reading["request_tokens"] = counted, by_request or {}
        reading["tokens"] = (counted or 0) + sum(reading["request_tokens"].values())
    return reading


def vllm(metrics: str) -> Reading:
    """Each data-parallel engine has its own series, and a cache of the same size."""
    reading = blank()
    reading["running"] = _total(_values(metrics, "vllm:num_requests_running"))
    reading["waiting"] = _total(_values(metrics, "vllm:num_requests_waiting"))
    shares = _values(metrics, "vllm:kv_cache_usage_perc") or _values(metrics, "vllm:gpu_cache_usage_perc")
    reading["kv_share"] = _mean_share(shares)
    states = _series(metrics, "vllm:engine_sleep_state")
    awake = [value for labels, value in states if labels.get("sleep_state") == "awake"]
    reading["is_asleep"] = bool(awake) and not any(awake)
    return _with_tokens(reading, _total(_values(metrics, "vllm:generation_tokens_total")))


def sglang(metrics: str, loads: Any) -> Reading:
    """`/v1/loads` is up to date. The gauges in `/metrics` are set only when the scheduler writes to its log."""

    def each_replica(key: str, metric: str) -> list[float]:
        fresh = _numbers(field(rank, key) for rank in entries(field(loads, "loads")))
        return fresh or _of_replicas(metrics, metric)

    reading = blank()
    reading["running"] = _total(each_replica("num_running_reqs", "sglang:num_running_reqs"))
    reading["waiting"] = _total(each_replica("num_waiting_reqs", "sglang:num_queue_reqs"))
    reading["kv_share"] = _mean_share(each_replica("token_usage", "sglang:token_usage"))
    # The second moves only when a request ends. Neither is there before its first token.
    decoded = _of_replicas(metrics, "sglang:realtime_tokens_total", mode="decode")
    counted = _total(decoded or _values(metrics, "sglang:generation_tokens_total"))
    return _with_tokens(reading, (counted or 0) if "sglang:" in metrics else None)


def _of_replicas(metrics: str, name: str, mode: str | None = None) -> list[float]:
    """The tensor and pipeline ranks of one replica repeat each other, and a priority's series is part of the whole."""
    found: dict[str | None, float] = {}
    for labels, value in _series(metrics, name):
        if not labels.get("priority") and labels.get("mode") == mode:
            found[labels.get("dp_rank")] = max(value, found.get(labels.get("dp_rank"), 0))
    return list(found.values())


def llamacpp(metrics: str, slots: Any) -> Reading:
    """Its counter takes a request's tokens only when that ends. Until then they are in its slot.

    It has no figure for the KV cache, and does not say whether its slots share one.
    """
    reading = blank()
    busy = [slot for slot in entries(slots) if field(slot, "is_processing")]
    reading["running"] = _total(_values(metrics, "llamacpp:requests_processing"))
    if reading["running"] is None and entries(slots):
        reading["running"] = len(busy)
    reading["waiting"] = _total(_values(metrics, "llamacpp:requests_deferred"))
    counted = _total(_values(metrics, "llamacpp:tokens_predicted_total"))
    if not entries(slots):
        # With requests under way, the counter alone would say that nothing is made.
        return _with_tokens(reading, None if reading["running"] else counted)
    uncounted = entries(slots) if counted is None else busy
    return _with_tokens(reading, counted, {str(field(slot, "id_task")): _decoded(slot) for slot in uncounted})


def _decoded(slot: Any) -> int:
    token = field(slot, "next_token")
    token = token[0] if entries(token) else token
    # While an older one reads a prompt, it still shows the count of the slot's last request.
    is_stale = field(slot, "is_processing") and not field(token, "has_next_token")
    return 0 if is_stale else _total([field(token, "n_decoded")]) or 0


def lucebox(props: Any, status: Any) -> Reading:
    """Only later commits have `load`. The status page follows one request, and lists the last that have ended."""
    reading = blank()
    reading["running"] = _total([field(props, "load", "slots_busy")])
    reading["waiting"] = _total([field(props, "load", "waiting")])
    ended, current = _total([field(status, "total_requests")]), field(status, "current")
    if reading["running"] is None and ended is not None:
        reading["running"] = int(bool(current))
    if ended is None or reading["running"] != int(bool(current)):
        return reading
    history = entries(field(status, "perf_history"))
    numbered = enumerate([*history, current] if current else history, start=ended - len(history))
    tokens = {str(number): _total([field(each, "completion_tokens")]) or 0 for number, each in numbered}
    return _with_tokens(reading, None, tokens)


def gateway(status: Any) -> Reading:
    reading = blank()
    if (held := _total([field(status, "held")])) is not None:
        reading["running"] = _total(field(each, "in_flight") for each in entries(field(status, "replicas"))) or 0
        reading["waiting"] = held
    return reading


def together(models: dict[str, Reading]) -> Reading:
    """Those that a llama.cpp router has loaded. With none awake, the router is asleep."""
    awake = {name: each for name, each in models.items() if not each["is_asleep"]}
    reading = blank()
    reading["is_asleep"] = not awake
    reading["running"] = _total(each["running"] for each in awake.values())
    reading["waiting"] = _total(each["waiting"] for each in awake.values())
    if not awake or any(each["tokens"] is None for each in awake.values()):
        return reading
    tokens = {f"{name} {task}": made for name, each in awake.items() for task, made in each["request_tokens"].items()}
    return _with_tokens(reading, _total(each["counted_tokens"] for each in awake.values()), tokens)
