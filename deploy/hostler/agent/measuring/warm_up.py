"""Finds out what a server takes, and lets it do once what is slow the first time."""

from __future__ import annotations

import itertools
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.smoke import smoke_check
from ..proofs import statements
from ..proofs.subject import Api
from . import prompts
from .asking import OPTION_SETS, Asker
from .timings import Timing, tokens_per_piece

if TYPE_CHECKING:
    from ...shared.types.measurements import Workload
    from ...shared.types.releases import Checks
    from .clients import Clients

# Of the whole time. A server that loads on demand, or is slow when cold, may take longer for its first token.
_SHARE, _FIRST_TOKEN_SHARE = 0.2, 0.5
_ANSWER_TOKENS, _SHORT_TOKENS = 32, 2
_LEAST_SECONDS = 0.5
_BAD_REQUEST = (400, 422)


@dataclass
class Learned:
    # The tokens that one request gets, where the server says.
    context: int | None = None
    template_tokens: int = 0
    tokens_per_piece: float | None = None
    answers: list[str] = field(default_factory=list)
    is_warm: bool = False


class WarmUp:
    def __init__(self, clients: Clients, asker: Asker, checks: Checks, workload: Workload, began: float) -> None:
        self._clients, self._asker, self._checks, self._workload = clients, asker, checks, workload
        seconds = workload["load"]["seconds"]
        self._deadline, self._latest = began + seconds * _SHARE, began + seconds * _FIRST_TOKEN_SHARE
        self._learned = Learned()
        self._timings: list[Timing] = []

    def run(self) -> Learned:
        learned, models = self._learned, self._models()
        self._clients.by(self._latest, partial(self._greet, models))
        # After the greeting, since Ollama has a context only for a model that is loaded.
        self._clients.by(max(self._deadline, time.monotonic() + _LEAST_SECONDS), self._read_context)
        if learned.is_warm and self._asker.generates:
            greetings = len(self._timings)
            self._clients.by(self._deadline, self._ask_questions)
            learned.tokens_per_piece = tokens_per_piece(self._timings[greetings:])
        if learned.is_warm:
            self._try_each_load()
        return learned

    def _models(self) -> list[str]:
        try:
            listed = self._clients.by(self._latest, partial(smoke_check.listed_models, self._clients.send, 0))
        except Failure as failure:
            why = "It did not list its models in time." if self._clients.cut.is_set() else failure.message
            raise Failure(f"It cannot be measured. {why} See `hostler status` and `hostler logs`.") from None
        if self._checks["model"]:
            return [self._checks["model"]]
        if not (models := smoke_check.likeliest_first(listed or {}, self._checks)):
            raise Failure("It cannot be measured, as /v1/models lists no model. Give it one, or set `served_name`.")
        return models

    def _ask(self, prompt: prompts.Prompt, max_tokens: int, may_end: bool = False) -> tuple[Timing, str]:
        self._timings.append(timing := Timing(prompt.tokens))
        reply = self._asker.ask(timing, prompt, max_tokens, may_end)
        return timing, reply.reasoning + reply.content

    def _greet(self, models: list[str]) -> None:
        """Settles on the first model that answers, and the most options that it takes."""
        asker, prompt = self._asker, prompts.plain("Hello")
        for asker.model in models:
            for asker.options in OPTION_SETS:
                timing, _ = self._ask(prompt, 1)
                if timing.outcome in ("whole", "cut"):
                    self._learned.is_warm = timing.outcome == "whole"
                    self._learned.template_tokens = (timing.prompt_tokens or prompt.tokens) - prompt.tokens
                    return
                if timing.status not in _BAD_REQUEST:
                    break
        # The points will count its errors.
        asker.model, asker.options = models[0], OPTION_SETS[0]

    def _read_context(self) -> None:
        # As a base model, it is spared the questions about tools and images.
        api = Api(self._clients.send, {**self._checks, "kind": "base"}, self._asker.model)
        with suppress(Failure):
            self._learned.context = statements.of(api)["context"]

    def _ask_questions(self) -> None:
        for question in prompts.QUESTIONS:
            timing, answer = self._ask(prompts.plain(question), _ANSWER_TOKENS, may_end=True)
            if timing.outcome == "whole" or answer:
                self._learned.answers.append(answer)
            if timing.outcome != "whole":
                return

    def _try_each_load(self) -> None:
        """Engines compile kernels and grow buffers for each new size. One that would not end in time is left out."""
        load, answered = self._workload["load"], [each for each in self._timings if each.arrivals]
        # Seconds for each token of a prompt.
        pace = min(((each.arrivals[0] - each.sent) / (each.prompt_tokens or 1) for each in answered), default=0.0)
        lengths: list[int | None] = [*load["prompt_tokens"]] or [None]
        output_tokens = load["output_tokens"] if self._asker.generates else 0
        for length, concurrency in itertools.product(lengths, load["concurrency"]):
            # Counted from the end, so that a file's first prompts are not in a cache when their turn comes.
            numbers = range(-concurrency, 0)
            size = length or max(prompts.nth(self._workload, None, number).tokens for number in numbers)
            began, tokens = time.monotonic(), concurrency * (size + self._learned.template_tokens)
            if fits(length, self._learned, output_tokens) and began + pace * tokens < self._deadline:
                asked = [prompts.nth(self._workload, length, number) for number in numbers]
                jobs = [partial(self._ask, each, _SHORT_TOKENS) for each in asked]
                self._clients.run(jobs, lambda: time.monotonic() >= self._deadline)
                pace = (time.monotonic() - began) / tokens


def fits(length: int | None, learned: Learned, output_tokens: int) -> bool:
    """True where that is not known."""
    return not (length and learned.context) or length + learned.template_tokens + output_tokens <= learned.context
