"""A script's variables, and the words that follow from them."""

import re
from collections.abc import Mapping, Sequence

from ..console import credentials
from ..errors import Invalid
from .secrecy import Secrecy
from .shell_syntax import Part, Token
from .words import Origin, Word, left_to_the_shell

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
# Most images set these, so a script's default for one is not what the engine gets.
_OF_THE_IMAGE = {"PATH", "HOME", "HOSTNAME", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH"}
_MOST_CHARACTERS = 1 << 17


class Variables:
    def __init__(self, env: Mapping[str, Word], arguments: Sequence[Word], secrecy: Secrecy) -> None:
        self.values: dict[str, list[Word]] = {name: [word] for name, word in env.items()}
        self.values["@"] = list(arguments)
        self.exported = dict.fromkeys(env)
        self.exports_all = False
        # Set in a branch that only the host can decide.
        self.undecided: set[str] = set()
        self.secrecy = secrecy

    def env(self) -> dict[str, Word]:
        return {name: self.values[name][0] for name in self.exported if self.values.get(name)}

    def assign(self, token: Token, origins: tuple[Origin, ...] = ()) -> str:
        found = ASSIGNMENT.match(token.lead)
        assert found
        name, earlier = found[1], self.values.get(found[1], []) if found[2] else []
        if token.items is not None:
            self.values[name] = earlier + self.words(token.items)
            return name
        used = [token.origin, *origins]
        text = self._joined([Part(token.lead[found.end() :], False), *token.parts[1:]], used)
        self._set(name, "".join(word.text for word in earlier[:1]) + text, used)
        return name

    def _set(self, name: str, text: str, origins: Sequence[Origin]) -> None:
        self.secrecy.notice(name, text)
        self.values[name] = [Word(text, tuple(dict.fromkeys(origins)))]
        if self.exports_all:
            self.exported[name] = None

    def tested(self, tokens: Sequence[Token]) -> list[Word]:
        """One word for each token. A variable that nothing sets is empty, as it is for `${NAME:-default}`."""
        return [
            Word(self._joined([part for part in token.parts if not self._is_unset(part)], [token.origin]))
            for token in tokens
        ]

    def _is_unset(self, part: Part) -> bool:
        is_bare = part.is_parameter and not part.operator
        return is_bare and part.text not in self.undecided and self._lookup(part.text) is None

    def words(self, tokens: Sequence[Token]) -> list[Word]:
        found: list[Word] = []
        for token in tokens:
            used = [token.origin]
            fields: list[list[Word]] = [[]]
            for piece in self._pieces(token.parts, used):
                if piece is None:
                    fields.append([])
                else:
                    fields[-1].append(piece)
            for pieces in filter(None, fields):
                origins = dict.fromkeys([*(origin for piece in pieces for origin in piece.origins), *used])
                found.append(Word("".join(piece.text for piece in pieces), tuple(origins)))
        return found

    def _joined(self, parts: Sequence[Part], used: list[Origin]) -> str:
        pieces = self._pieces(parts, used, whole=True)
        used += [origin for piece in pieces if piece for origin in piece.origins]
        return "".join(piece.text if piece else " " for piece in pieces)

    def _pieces(
        self, parts: Sequence[Part], used: list[Origin], whole: bool = False, is_operand: bool = False
    ) -> list[Word | None]:
        """None ends a word. With `whole`, nothing is split at spaces or matched against files."""
        pieces: list[Word | None] = []
        for index, part in enumerate(parts):
            if part.is_parameter:
                pieces += self._parameter(part, used, whole)
            elif part.quoted:
                pieces.append(Word(part.text))
            else:
                text = part.text if index else re.sub("^~(?=/|$)", left_to_the_shell("~"), part.text)
                pieces += _unquoted(Word(text), whole, splits=is_operand)
        if sum(len(piece.text) + 1 for piece in pieces if piece) > _MOST_CHARACTERS:
            raise Invalid(f"{used[0].place}: expands to more than a program can be given. Shorten it.")
        return pieces

    def _parameter(self, part: Part, used: list[Origin], whole: bool) -> list[Word | None]:
        name, kind = part.text, part.operator[-1:]
        values = self._lookup(name)
        is_set = bool(values) and (":" not in part.operator or any(word.text for word in values or ()))
        if (kind == "+") == is_set and kind in ("+", "-", "="):
            if kind != "=":
                return [Word("")] * part.quoted + self._pieces(part.operand, used, whole, is_operand=True)
            origins = list(used)
            self._set(name, self._joined(part.operand, origins), origins)
            values = self.values[name]
        elif kind == "+":
            return [Word("")] if part.quoted and values != [] else []
        elif kind in ("-", "=") and credentials.names_one(name):
            # A default that loses is a credential all the same.
            self.secrecy.notice(name, "".join(each.text for each in part.operand if not each.is_parameter))
        if values is None:
            return [Word(left_to_the_shell(f"${name}"))]
        if name == "*" and part.quoted:
            return [Word(" ".join(word.text for word in values))]
        pieces: list[Word | None] = []
        for index, word in enumerate(values):
            pieces += [None] * bool(index) + ([word] if part.quoted else _unquoted(word, whole, splits=True))
        return pieces

    def _lookup(self, name: str) -> list[Word] | None:
        if name.isdecimal() and name != "0":
            return self.values["@"][int(name[:6]) - 1 :][:1] or None
        if name in _OF_THE_IMAGE and name not in self.values:
            return [Word(left_to_the_shell(f"${name}"))]
        return self.values.get("@" if name == "*" else name)


def _unquoted(word: Word, whole: bool, splits: bool) -> list[Word | None]:
    if whole:
        return [word]
    pieces: list[Word | None] = []
    for index, text in enumerate(re.split(r"[ \t\n]+", word.text) if splits else [word.text]):
        pattern = left_to_the_shell("*") if "*" in text and "/" in text else ""
        pieces += [None] * bool(index) + ([word.saying(text + pattern)] if text else [])
    return pieces
