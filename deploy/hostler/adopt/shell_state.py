"""A script's variables, and the words that follow from them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ..console import credentials
from ..errors import Invalid
from .secrecy import Secrecy
from .shell_syntax import Part, Token
from .words import MOST_CHARACTERS, Place, Word, left_to_the_shell

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
# Most images set these, so a script's default for one is not what the engine gets.
_OF_THE_IMAGE = {"PATH", "HOME", "HOSTNAME", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH"}
# An argument's number is cut to this length, because int() refuses very long text.
MOST_DIGITS = 6


class Variables:
    home = left_to_the_shell("~")

    def __init__(self, env: Mapping[str, Word], arguments: Sequence[Word], secrecy: Secrecy) -> None:
        self.values: dict[str, list[Word]] = {name: [word] for name, word in env.items()}
        self.values["@"] = list(arguments)
        self.exported = dict.fromkeys(env)
        self.exports_all = False
        # Set in a branch that only the host can decide.
        self.undecided: set[str] = set()
        # False once a file that was not read may have set others.
        self.is_complete = True
        # Those that nothing sets, and whose default was taken.
        self.defaulted: dict[str, None] = {}
        self.secrecy = secrecy

    def put(self, name: str, words: list[Word]) -> None:
        self.values[name] = words
        self.undecided.discard(name)

    def env(self) -> dict[str, Word]:
        return {name: self.values[name][0] for name in self.exported if self.values.get(name)}

    def assign(self, token: Token, places: tuple[Place, ...] = ()) -> str:
        found = ASSIGNMENT.match(token.lead)
        assert found
        name, earlier = found[1], (self._lookup(found[1]) or []) if found[2] else []
        if token.items is not None:
            self.put(name, earlier + self.words(token.items))
            return name
        used = [token.place, *places]
        text = self._joined([Part(token.lead[found.end() :], False), *token.parts[1:]], used)
        self._set(name, "".join(word.text for word in earlier[:1]) + text, used)
        return name

    def _set(self, name: str, text: str, places: Sequence[Place]) -> None:
        self.secrecy.notice(name, text)
        self.put(name, [Word(text, tuple(dict.fromkeys(places)))])
        if self.exports_all:
            self.exported[name] = None

    def tested(self, tokens: Sequence[Token]) -> list[Word]:
        """One word for each token. A variable that nothing sets is empty, as it is for `${NAME:-default}`."""
        return [Word(self._joined(list(self._tested_parts(token)), [token.place])) for token in tokens]

    def _tested_parts(self, token: Token) -> Iterator[Part]:
        for part in token.parts:
            is_unset = part.is_parameter and self._lookup(part.text) is None
            is_argument = part.text.isdecimal()
            if is_unset and not is_argument and (part.text in self.undecided or not self.is_complete):
                yield Part(left_to_the_shell(f"${part.text}"), True)
            elif is_unset and not part.operator:
                self.defaulted[part.text] = None
            else:
                yield part

    def words(self, tokens: Sequence[Token]) -> list[Word]:
        found: list[Word] = []
        for token in tokens:
            used = [token.place]
            fields: list[list[Word]] = [[]]
            for piece in self._pieces(token.parts, used):
                if piece is None:
                    fields.append([])
                else:
                    fields[-1].append(piece)
            for pieces in filter(None, fields):
                places = dict.fromkeys([*(place for piece in pieces for place in piece.places), *used])
                found.append(Word("".join(piece.text for piece in pieces), tuple(places)))
        return found

    def _joined(self, parts: Sequence[Part], used: list[Place]) -> str:
        pieces = self._pieces(parts, used, whole=True)
        used += [place for piece in pieces if piece for place in piece.places]
        return "".join(piece.text if piece else " " for piece in pieces)

    def _pieces(
        self, parts: Sequence[Part], used: list[Place], whole: bool = False, is_operand: bool = False
    ) -> list[Word | None]:
        """None ends a word. With `whole`, nothing is split at spaces or matched against files."""
        pieces: list[Word | None] = []
        for index, part in enumerate(parts):
            if part.is_parameter:
                pieces += self._parameter(part, used, whole)
            elif part.source:
                pieces += self._computed(part, used, whole)
            elif part.quoted:
                pieces.append(Word(part.text))
            else:
                text = part.text if index else re.sub("^~(?=/|$)", self.home, part.text)
                pieces += _unquoted(Word(text), whole, splits=is_operand)
        if sum(len(piece.text) + 1 for piece in pieces if piece) > MOST_CHARACTERS:
            raise Invalid(f"{used[0].name}: expands to more than a program can be given. Shorten it.")
        return pieces

    def _computed(self, part: Part, used: list[Place], whole: bool) -> list[Word | None]:
        return [Word(str(len(self.values["@"])) if part.source == "$#" else part.text)]

    def _parameter(self, part: Part, used: list[Place], whole: bool) -> list[Word | None]:
        name, kind = part.text, part.operator[-1:]
        values = self._lookup(name)
        is_set = bool(values) and (":" not in part.operator or any(word.text for word in values or ()))
        if values is None and kind in ("+", "-", "="):
            self.defaulted[name] = None
        if (kind == "+") == is_set and kind in ("+", "-", "="):
            if kind != "=":
                operand = self._pieces(part.operand, used, whole, is_operand=True)
                # In quotes, even an empty operand makes a word.
                return [Word(""), *operand] if part.quoted else operand
            places = list(used)
            self._set(name, self._joined(part.operand, places), places)
            values = self.values[name]
        elif kind == "+":
            return [Word("")] if part.quoted and values != [] else []
        elif kind in ("-", "=") and credentials.names_one(name):
            # The default is not used, but it is still a credential and must not be printed.
            self.secrecy.notice(name, "".join(each.text for each in part.operand if not each.is_parameter))
        if values is None:
            return [Word(left_to_the_shell(f"${name}"))]
        values = values if part.is_array or name in ("@", "*") else values[:1]
        if name == "*" and part.quoted:
            return [Word(" ".join(word.text for word in values))]
        pieces: list[Word | None] = []
        for index, word in enumerate(values):
            if index:
                pieces.append(None)
            pieces += [word] if part.quoted else _unquoted(word, whole, splits=True)
        return pieces

    def _lookup(self, name: str) -> list[Word] | None:
        if name.isdecimal() and name != "0":
            return self.values["@"][int(name[:MOST_DIGITS]) - 1 :][:1] or None
        if name in _OF_THE_IMAGE and name not in self.values:
            return [Word(left_to_the_shell(f"${name}"))]
        return self.values.get("@" if name == "*" else name)


def _unquoted(word: Word, whole: bool, splits: bool) -> list[Word | None]:
    if whole:
        return [word]
    pieces: list[Word | None] = []
    for index, text in enumerate(re.split(r"[ \t\n]+", word.text) if splits else [word.text]):
        if index:
            pieces.append(None)
        if text:
            pattern = left_to_the_shell("*") if "*" in text and "/" in text else ""
            pieces.append(word.saying(text + pattern))
    return pieces
