"""Reads a server's own gauges, and neither wakes it nor has it load a model. The engine is known by its answers."""

from __future__ import annotations

import json
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...shared.failure import Failure
from ...shared.switch_terms import is_headless
from ..runtime import secrets
from ..system import ports
from . import gauges, polls
from .gauges import entries, field

if TYPE_CHECKING:
    from ...shared.types.loads import Reading
    from ...shared.types.releases import Checks

_NO_SUCH_ROUTE = (404, 405, 501)
_TRIES_AT_A_STILL_COUNTER = 3
# By the secret's name, which has its version. Each refusal is a line in the server's log, and a call to podman.
_known_keys: dict[str | None, str | None] = {}


class _Overdue(Exception):
    """Its argument is the route."""


class Reader:
    """For one running server. It asks no route again that the server does not have."""

    def __init__(self, checks: Checks, key: str | None = None) -> None:
        self._checks = checks
        self._key = key or _known_keys.get(checks.get("key_secret"))
        self._missing: set[str] = set()
        self._deadline = 0.0

    def read(self, timeout: float) -> Reading | None:
        """None if the server has no gauges, refuses to show them, or does not listen."""
        if is_headless(self._checks):
            return None
        self._deadline = time.monotonic() + timeout
        try:
            reading = self._gateway() if self._checks.get("kind") == "gateway" else self._engine()
        except _Overdue as overdue:
            reading = gauges.blank()
            reading["overdue"] = overdue.args[0]
            return reading
        except OSError:
            return None
        figures = reading["running"], reading["waiting"], reading["kv_share"], reading["tokens"]
        return reading if reading["is_asleep"] or any(each is not None for each in figures) else None

    def _gateway(self) -> Reading:
        self._fetch_key()  # It would count a refusal among its clients' requests.
        return gauges.gateway(self._json("/hostler/status"))

    def _engine(self) -> Reading:
        if ".LLAMA_API_KEY." in (self._checks.get("key_secret") or ""):
            self._fetch_key()  # It would log a warning for each request without one.
        # First, because llama.cpp's other routes would wake it.
        props = self._json("/props")
        if field(props, "role") == "router":
            return self._router()
        if field(props, "speculative_mode") is not None:
            return gauges.lucebox(props, self._json("/status/json"))
        if field(props, "total_slots") is not None:
            return self._llamacpp(props)
        metrics = self._text("/metrics")
        if "vllm:" in metrics:
            return gauges.vllm(metrics)
        return gauges.sglang(metrics, self._json("/v1/loads?include=core"))

    def _router(self) -> Reading:
        from urllib.parse import quote

        loaded = {}
        for model in entries(field(self._json("/models"), "data")):
            if field(model, "status", "value") == "loaded":
                name = str(field(model, "id"))
                query = f"?model={quote(name, safe='')}&autoload=false"
                if props := self._json(f"/props{query}"):
                    loaded[name] = self._llamacpp(props, query)
        return gauges.together(loaded)

    def _llamacpp(self, props: Any, query: str = "") -> Reading:
        if field(props, "is_sleeping"):
            reading = gauges.blank()
            reading["is_asleep"] = True
            return reading
        metrics = self._text(f"/metrics{query}") if field(props, "endpoint_metrics") is not False else ""
        reading = gauges.llamacpp(metrics, None)
        # Asking for slots puts off its sleep, so an idle server is spared that.
        if reading["running"] == 0:
            return reading
        for _ in range(_TRIES_AT_A_STILL_COUNTER):
            slots = self._json(f"/slots{query}")
            reading = gauges.llamacpp(metrics, slots)
            if not (metrics and slots):
                break
            # A request that ends between the two answers is in neither.
            metrics = self._text(f"/metrics{query}")
            if gauges.llamacpp(metrics, slots)["counted_tokens"] == reading["counted_tokens"]:
                break
        return reading

    def _json(self, route: str) -> Any:
        try:
            return json.loads(self._text(route))
        except (ValueError, RecursionError):
            return None

    def _text(self, route: str) -> str:
        """Empty unless the server has the route and shows it."""
        if route in self._missing:
            return ""
        status, text = self._ask(route)
        if status == 401 and not self._key and self._fetch_key():
            status, text = self._ask(route)
        if status in _NO_SUCH_ROUTE:
            self._missing.add(route)
        return text if status == 200 else ""

    def _ask(self, route: str) -> tuple[int, str]:
        endpoint = ports.reachable(self._checks["address"]), self._checks["port"]
        message, timeout = polls.request(route, self._key), self._deadline - time.monotonic()
        try:
            return polls.exchange(endpoint, message, timeout, self._checks.get("tls", False))
        except socket.timeout:
            raise _Overdue(route.partition("?")[0]) from None

    def _fetch_key(self) -> str | None:
        """The time that podman takes is not held against the server."""
        began = time.monotonic()
        with suppress(Failure):
            self._key = _known_keys[self._checks["key_secret"]] = self._key or secrets.key_for(self._checks)
        self._deadline += time.monotonic() - began
        return self._key
