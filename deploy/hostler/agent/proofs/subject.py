"""A server that has passed its smoke check, as the proofs talk to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from ...shared.failure import Failure
from ...shared.smoke import exchanges, scoring, transcribing
from ...shared.smoke.exchanges import NotReady, Refused, Transport

if TYPE_CHECKING:
    from ...shared.types.proofs import Standing
    from ...shared.types.releases import Checks
    from ..observe.local_http import SmokeClient

CHAT = "/v1/chat/completions"


def works(detail: str = "") -> Standing:
    return {"state": "works", "detail": detail}


def offered(detail: str = "") -> Standing:
    return {"state": "offered", "detail": detail}


def lacking(detail: str) -> Standing:
    return {"state": "lacking", "detail": detail}


def unknown(detail: str) -> Standing:
    return {"state": "unknown", "detail": detail}


def at(value: Any, *path: str | int) -> Any:
    """Engines differ in what they say, so whatever is not there is None."""
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return None
    return value


def count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


class Api:
    """The routes of a server. Each request is sent once."""

    def __init__(self, send: Transport, checks: Checks, model: str) -> None:
        self._send, self.checks, self.model = send, checks, model
        self.kind, self.timeout = checks.get("kind", "chat"), checks["timeout"]

    def _ask(self, ask: Callable[[], Any]) -> Any:
        return ask()

    def fetch(self, path: str, request: object = None) -> Any:
        return self._ask(lambda: exchanges.fetch_json(self._send, path, self.timeout, request))

    def peek(self, path: str, request: object = None) -> Any:
        """For a route that only some engines have."""
        try:
            return self.fetch(path, request)
        except NotReady:
            raise
        except Failure:
            return None

    def metrics(self) -> str:
        try:
            return b"".join(exchanges.exchange(self._send, "/metrics", None, self.timeout)).decode("latin-1")
        except Failure:
            return ""

    def chat_request(self, content: object, **more: object) -> dict[str, object]:
        return {"model": self.model, "messages": [{"role": "user", "content": content}], **more}

    def chat(self, content: object, max_tokens: int, **more: object) -> Any:
        return self.fetch(CHAT, self.chat_request(content, max_tokens=max_tokens, temperature=0, **more))

    def infer(self, text: str, max_tokens: int = 1) -> Any:
        """The request of the server's own kind."""
        model = {"model": self.model}
        if self.kind == "base":
            return self.fetch("/v1/completions", {**model, "prompt": text, "max_tokens": max_tokens, "temperature": 0})
        if self.kind == "embedding":
            return self.fetch("/v1/embeddings", {**model, "input": text})
        if self.kind == "rerank":
            return self.fetch("/v1/rerank", {**model, "query": "a", "documents": [text]})
        if self.kind == "transcription":
            return self.fetch(transcribing.ROUTE, transcribing.form(self.model))
        if self.kind == "classification":
            return self._ask(lambda: scoring.classify(self._send, self.timeout, {**model, "input": text})[1])
        return self.chat(text, max_tokens)


class Subject(Api):
    """It waits for a server that is busy with others."""

    def __init__(self, client: SmokeClient, checks: Checks, model: str, speed: float | None) -> None:
        """`speed` is in tokens a second, from the smoke check."""
        super().__init__(client.send, checks, model)
        self.client, self.speed = client, speed
        self.requests = 0

    def _ask(self, ask: Callable[[], Any]) -> Any:
        self.requests += 1
        return self.client.patience.insist(ask, self.timeout)

    def metrics(self) -> str:
        try:
            return super().metrics()
        finally:
            self.client.patience.close()

    def status_without_key(self) -> int:
        key, self.client.key = self.client.key, None
        try:
            self.infer("Hello")
        except Refused as refusal:
            return refusal.status
        finally:
            self.client.key = key
        return 200
