"""What is wrong with a config: where, what, and the likely fix."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import Invalid

KeyPath = tuple[str | int, ...]
_LEAST_SIMILARITY = 0.65


@dataclass(frozen=True)
class Problem:
    place: str
    path: KeyPath
    message: str

    def __str__(self) -> str:
        return ": ".join(part for part in (self.place, dotted(self.path), self.message) if part)


class BadConfig(Invalid):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join([*map(str, self.problems), "Nothing was changed."]))


def dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_plain_form = {_plain(choice): choice for choice in choices}
    matches = difflib.get_close_matches(_plain(word), by_plain_form, n=1, cutoff=_LEAST_SIMILARITY)
    return by_plain_form[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    match = closest(word, choices)
    return f" Did you mean {match}?" if match else ""


def _plain(word: str) -> str:
    return word.lower().replace("-", "_").lstrip("_")
