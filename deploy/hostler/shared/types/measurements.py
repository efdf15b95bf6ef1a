"""A load test of one server: what is asked of it, and what was measured."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

FigureName = Literal[
    "prefill_tokens_per_second",
    "decode_tokens_per_second",
    "total_tokens_per_second",
    "first_token_seconds",
    "first_token_p95_seconds",
    "between_tokens_seconds",
    "between_tokens_p95_seconds",
]


class Load(TypedDict):
    # For all of it, with the warm-up.
    seconds: float
    # Each length is measured at each concurrency. Both lists ascend. With a file's prompts, there are no lengths.
    prompt_tokens: list[int]
    concurrency: list[int]
    output_tokens: int
    uses_prefix_cache: bool
    # A hash of the file's prompts, which are not stored. None for synthetic ones.
    prompts_digest: str | None


class Workload(TypedDict):
    load: Load
    # Each is a chat's messages.
    prompts: list[list[dict[str, Any]]]


class _PointExtras(TypedDict, total=False):
    # The medians of what the server has counted. A prompt's tokens include its template.
    counted_prompt_tokens: int
    counted_output_tokens: int
    # From 0 to 1, where the server says how many of a prompt's tokens it had cached.
    cached_share: float


class Point(_PointExtras):
    """One prompt length at one concurrency."""

    # As asked for. None with a file's prompts.
    prompt_tokens: int | None
    concurrency: int
    requests: int
    errors: int
    first_error: str | None
    # A figure that could not be measured is missing.
    figures: dict[FigureName, float]
    # The ends of each figure's 95% confidence interval. It is missing where there were too few samples.
    spread: dict[FigureName, list[float]]


class Measurement(TypedDict):
    time: float
    load: Load
    # By prompt length, and then by concurrency.
    points: list[Point]
    # By PCI address, in bytes.
    peak_vram: dict[str, int]
    # Its greedy answers to the same few questions, in order. On a slow server they are fewer, or cut short.
    answers: list[str]
    # Sentences on what limits these figures.
    notes: list[str]


class KeptMeasurement(Measurement):
    release: str


class BenchRequest(TypedDict):
    # The declared name, and then those that the service may still run under.
    names: list[str]
    workload: Workload


class BenchReport(TypedDict):
    result: Literal["measured", "skipped", "failed"]
    # Why it was not measured.
    reason: str | None
    measurement: KeptMeasurement | None
    # The latest earlier one of the same work, with any release.
    previous: KeptMeasurement | None
