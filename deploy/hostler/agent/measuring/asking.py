"""Sends a load test's requests in the form that the server takes, and times each."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Any

from ...shared.concealing import conceal
from ...shared.failure import Failure
from ...shared.smoke.exchanges import Refused
from ...shared.smoke.replies import Reply, text_of
from ..proofs.subject import Api, at, count
from .timings import Timing

if TYPE_CHECKING:
    from ...shared.types.measurements import Load
    from ...shared.types.releases import Checks
    from .clients import Clients
    from .prompts import Prompt

# What not every server takes, from all of it to none. `running_count` is vLLM's and SGLang's usage in each event.
OPTION_SETS = (
    ("usage", "ignore_eos", "min_tokens", "running_count", "cache_prompt"),
    ("usage", "ignore_eos"),
    ("usage", "min_tokens"),
    ("usage",),
    (),
)
# How engines refuse one prompt for its length. llama.cpp's "Context size has been exceeded" is of all slots together.
_TOO_LONG = re.compile(
    r"(?i)context[ _](length|window)|(exceeds|larger than) .{0,30}context|maximum (model|allowed) length"
    r"|is too (long|large)"
)


class Asker:
    def __init__(self, clients: Clients, checks: Checks, load: Load) -> None:
        self._clients, self._checks, self._load = clients, checks, load
        self.generates = checks.get("kind", "chat") in ("chat", "base")
        self.model = ""
        self.options: tuple[str, ...] = OPTION_SETS[0]
        # The most tokens that the server can have made for these requests.
        self.tokens_caused: list[int] = []

    def ask(self, timing: Timing, prompt: Prompt, max_tokens: int, may_end: bool = False) -> Reply:
        """Fills `timing` in as the answer comes. With `may_end`, the model can stop before `max_tokens`."""
        reply = Reply(self._checks)
        timing.arrivals, timing.counts, timing.sent = reply.arrivals, reply.counts, time.monotonic()
        try:
            if self.generates:
                reply.receive(self._clients.send, self._request(reply, prompt, max_tokens, may_end), 0)
            else:
                self._score(reply, prompt)
            timing.outcome = "whole"
        except Failure as failure:
            self._note_failure(timing, failure)
        timing.ended = time.monotonic()
        timing.prompt_tokens = count(reply.usage.get("prompt_tokens"))
        cached = at(reply.usage, "prompt_tokens_details", "cached_tokens")
        timing.cached_tokens = cached if type(cached) is int else None
        timing.tokens, timing.has_stopped = count(reply.tokens), reply.finish == "stop"
        self.tokens_caused.append((timing.outcome == "whole" and timing.tokens) or max_tokens)
        return reply

    def _request(self, reply: Reply, prompt: Prompt, max_tokens: int, may_end: bool) -> dict[str, Any]:
        request = reply.request(self.model, prompt.messages, max_tokens, stream=True)
        if "usage" not in self.options:
            del request["stream_options"]
        if "running_count" in self.options:
            request["stream_options"]["continuous_usage_stats"] = True
        if "ignore_eos" in self.options and not may_end:
            request["ignore_eos"] = True
        if "min_tokens" in self.options and not may_end:
            request["min_tokens"] = max_tokens
        # llama.cpp can also reuse what follows a part that differs.
        if "cache_prompt" in self.options and not self._load["uses_prefix_cache"]:
            request["cache_prompt"] = False
        return request

    def _score(self, reply: Reply, prompt: Prompt) -> None:
        """The whole answer counts as one arrival, of as many tokens as were read."""
        usage = at(Api(self._clients.send, self._checks, self.model).infer(text_of(prompt.messages)), "usage")
        read = count(at(usage, "prompt_tokens")) or count(at(usage, "total_tokens"))
        reply.arrivals.append(time.monotonic())
        reply.counts.append(read or prompt.tokens)
        reply.usage = {"prompt_tokens": read, "completion_tokens": read}

    def _note_failure(self, timing: Timing, failure: Failure) -> None:
        if self._clients.cut.is_set():
            timing.outcome = "cut"
            return
        timing.outcome = "too long" if not timing.arrivals and _TOO_LONG.search(failure.message) else "failed"
        timing.status = failure.status if isinstance(failure, Refused) else None
        timing.error = conceal(failure.message, [self._clients.key or ""])
        if self._load["prompts_digest"]:
            # What a server says is quoted after a colon, and may itself quote the prompt.
            timing.error = re.sub(
                r"(?s): ['\"].*", ". Its words are left out, as they may quote a prompt.", timing.error
            )
