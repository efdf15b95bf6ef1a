"""The figures of a measurement, as people name and read them."""

from dataclasses import dataclass

from ..shared.types.measurements import FigureName


@dataclass(frozen=True)
class Figure:
    name: FigureName
    # On the command line.
    word: str

    @property
    def is_rate(self) -> bool:
        """More of a rate is better, and less of a time."""
        return self.name.endswith("_per_second")

    def in_words(self, value: float) -> str:
        if self.is_rate:
            return f"{_rounded(value)} tokens/s"
        return f"{_rounded(value)} s" if value >= 1 else f"{_rounded(value * 1000)} ms"


FIGURES = {
    each.word: each
    for each in (
        Figure("prefill_tokens_per_second", "prefill"),
        Figure("decode_tokens_per_second", "decode"),
        Figure("total_tokens_per_second", "throughput"),
        Figure("first_token_seconds", "first-token"),
        Figure("first_token_p95_seconds", "first-token-p95"),
        Figure("between_tokens_seconds", "between-tokens"),
        Figure("between_tokens_p95_seconds", "between-tokens-p95"),
    )
}


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
