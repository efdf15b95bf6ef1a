"""A completion as it arrives, plain or streamed, from a chat or a base model."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

from ..failure import Failure
from .exchanges import Transport, excerpt, exchange

if TYPE_CHECKING:
    from ..types.releases import Checks

CHAT = "/v1/chat/completions"
BASE = "/v1/completions"


def text_of(messages: list[dict[str, Any]]) -> str:
    """For a server that takes no messages."""
    parts = [part for each in messages for part in _parts(each.get("content"))]
    return "\n\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


def _parts(content: Any) -> list[dict[str, Any]]:
    return content if isinstance(content, list) else [{"text": content}]


class Reply:
    def __init__(self, checks: Checks) -> None:
        self.route = BASE if checks.get("kind") == "base" else CHAT
        self.content = ""
        self.reasoning = ""
        self.finish: str | None = None
        # The latest. Some servers send one with each event.
        self.usage: dict[str, Any] = {}
        # When each piece of output came, and how many tokens the server had counted by then.
        self.arrivals: list[float] = []
        self.counts: list[int | None] = []

    def request(self, model: str, messages: list[dict[str, Any]], max_tokens: int, stream: bool) -> dict[str, Any]:
        return {
            "model": model,
            **({"prompt": text_of(messages)} if self.route == BASE else {"messages": messages}),
            "max_tokens": max_tokens,
            "temperature": 0,
            "stream": stream,
            **({"stream_options": {"include_usage": True}} if stream else {}),
        }

    def receive(self, transport: Transport, request: dict[str, Any], timeout: float) -> None:
        """What has come stays here, also if it raises."""
        pending, done, stream = b"", False, request["stream"]
        try:
            for piece in exchange(transport, self.route, json.dumps(request).encode(), timeout):
                pending, arrived = pending + piece, time.monotonic()
                while stream and b"\n" in pending:
                    line, _, pending = pending.partition(b"\n")
                    data = line[len(b"data:") :].strip() if line.startswith(b"data:") else b""
                    done = done or data == b"[DONE]"
                    if data and not done:
                        self._add(json.loads(data), "delta", arrived)
            if not stream:
                self._add(json.loads(pending), "message", time.monotonic())
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Failure(
                f"{self.route} did not answer in OpenAI's format: {excerpt(pending.decode(errors='replace'))}"
            ) from None
        if stream and not done and not self.finish:
            raise Failure("The streamed completion broke off before its end.")

    def _add(self, event: Any, part: str, arrived: float) -> None:
        if "error" in event:
            raise Failure(f"{self.route} reported an error: {excerpt(json.dumps(event['error']))}")
        counted = self.tokens
        self.usage = {**self.usage, **(event.get("usage") or {})}
        if choices := event["choices"][:1]:
            choice = choices[0]
            message = {"content": choice.get("text")} if self.route == BASE else choice.get(part) or {}
            content = message.get("content") or ""
            reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
            self.content += content
            self.reasoning += reasoning
            self.finish = choice.get("finish_reason") or self.finish
            # A special token has no text, and shows only in a running count.
            has_grown = counted is not None and (self.tokens or 0) > counted
            if content or reasoning or has_grown:
                self.arrivals.append(arrived)
                self.counts.append(self.tokens)

    @property
    def tokens(self) -> int | None:
        counted = self.usage.get("completion_tokens")
        return counted if type(counted) is int else None

    @property
    def text(self) -> str:
        return self.content.strip() or self.reasoning.strip()

    def was_cut_off_thinking(self, reasons: bool) -> bool:
        """Thoughts come in a field of their own, between tags, not at all, or as plain text after a prefilled tag."""
        thinks = reasons or bool(self.reasoning) or "<think>" in self.content or not self.text
        return self.finish == "length" and thinks
