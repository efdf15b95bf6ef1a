"""Compose's `${NAME:-default}` and its relatives."""

import re
from collections.abc import Mapping

from ..errors import Invalid
from .secrecy import Secrecy
from .words import MOST_CHARACTERS, Place, Word, left_to_the_shell

_SIGN = re.compile(r"\$\$|\$([A-Za-z_]\w*)|\$\{(?:([A-Za-z_]\w*)(:?[-+?]|(?=\})))?", re.ASCII)
_MOST_DEPTH = 32


class Interpolation:
    def __init__(self, variables: Mapping[str, Word], secrecy: Secrecy) -> None:
        self.variables, self.secrecy = variables, secrecy
        # The variables that have no value here, and whose default was taken.
        self.defaulted: dict[str, None] = {}
        self._others: Mapping[str, Word] = {}

    def word(self, text: str, place: Place, others: Mapping[str, Word] | None = None) -> Word:
        """`others` are variables that count only for this text."""
        places, self._others = [place], others or {}
        return Word(self._text(text, places, 0), tuple(dict.fromkeys(places)))

    def _text(self, text: str, places: list[Place], depth: int) -> str:
        result, at = "", 0
        while found := _SIGN.search(text, at):
            result, at = result + text[at : found.start()], found.end()
            if found[0] == "$$":
                result += "$"
            elif found[1]:
                result += self._value(found[1], "", "", places, depth)
            elif found[2] and depth < _MOST_DEPTH and (end := _closing_brace(text, at)) is not None:
                result, at = result + self._value(found[2], found[3], text[at:end], places, depth), end + 1
            else:
                raise Invalid(f"{places[0].name}: has a ${{ that Compose cannot read. Write $$ for a dollar sign.")
            if len(result) > MOST_CHARACTERS:
                raise Invalid(f"{places[0].name}: expands to more than a program can be given. Shorten it.")
        return result + text[at:]

    def _value(self, name: str, operator: str, operand: str, places: list[Place], depth: int) -> str:
        word = self.variables.get(name, self._others.get(name))
        is_set = word is not None and (bool(word.text) or ":" not in operator)
        if word is None and operator.endswith(("-", "+")):
            self.defaulted[name] = None
        if operator.endswith("+"):
            return self._text(operand, places, depth + 1) if is_set else ""
        if operator.endswith("-"):
            if "$" not in operand:
                self.secrecy.notice(name, operand)
            if not is_set:
                return self._text(operand, places, depth + 1)
        if word is None or (operator and not is_set):
            return left_to_the_shell(f"${name}")
        places += word.places
        return word.text


def _closing_brace(text: str, start: int) -> int | None:
    unclosed = 1
    for found in re.compile("[{}]").finditer(text, start):
        unclosed += 1 if found[0] == "{" else -1
        if not unclosed:
            return found.start()
    return None
