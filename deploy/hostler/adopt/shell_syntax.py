"""Splits a shell script into simple commands. Hostler never runs them."""

import bisect
import re
from dataclasses import dataclass, field

from ..errors import Invalid
from .proposal import Proposal
from .words import UNKNOWN, Place, left_to_the_shell

_OPERATOR = re.compile(r"&&|\|\||;;&?|\|&|[;&|()\n]")
_REDIRECTION = re.compile(r"(?:\d*(?:<<<|<<-?|>>|[<>]&|>\||[<>])|&>>?)[ \t]*")
_PARAMETER = re.compile(r"(\w+|[@*])(\[[@*]\])?(:?[-=+?]|(?=\}))", re.ASCII)
_BARE = re.compile(r"[A-Za-z_]\w*|[\d@*]", re.ASCII)
_ANSI_C = re.compile(r"'((?:[^'\\]|\\.)*)'", re.DOTALL)
_MOST_DEPTH = 32


@dataclass
class Part:
    """Literal text, or the name of a parameter with what follows it in `${NAME:-operand}`."""

    text: str
    quoted: bool
    is_parameter: bool = False
    operator: str = ""
    operand: list["Part"] = field(default_factory=list)
    # As it was typed, for what only a shell can compute, such as `$(pwd)`.
    source: str = ""
    # Written as `${NAME[@]}`. Without that, an array stands for its first word.
    is_array: bool = False

    @property
    def is_text(self) -> bool:
        return not (self.is_parameter or self.source)


@dataclass
class Token:
    parts: list[Part]
    place: Place
    # The words of `NAME=(...)`.
    items: list["Token"] | None = None

    @property
    def lead(self) -> str:
        """The unquoted text that it starts with, which is what makes a keyword or an assignment."""
        first = self.parts[0]
        return "" if first.quoted or first.is_parameter else first.text


@dataclass
class Command:
    tokens: list[Token] = field(default_factory=list)
    redirects: bool = False
    # The operator after it.
    end: str = "\n"


def commands(text: str, name: str, proposal: Proposal, numbered: bool = True) -> list[Command]:
    return _Lexer(text, name, proposal, numbered).commands()


class _Lexer:
    def __init__(self, text: str, name: str, proposal: Proposal, numbered: bool) -> None:
        self.text, self.name, self.proposal, self.numbered = text + "\n", name, proposal, numbered
        self.at = text.find("\n") + 1 if text.startswith("#!") else 0
        self.breaks = [found.start() for found in re.finditer("\n", self.text)]
        self.comments: list[str] = []
        self.first_on_line: dict[int, Place] = {}

    def commands(self) -> list[Command]:
        found = [Command()]
        delimiters: list[str] = []  # Of the here-documents that start on the next line.
        while self._skip_blanks():
            if redirection := _REDIRECTION.match(self.text, self.at):
                self.at, found[-1].redirects = redirection.end(), True
                if self.text.startswith("(", self.at):
                    self._dollar(False, 0, self._place())  # A process substitution ends as `$(...)` does.
                word = "".join(part.text for part in self._parts(" \t\n;&|<>()", False, 0))
                if re.fullmatch(r"\d*<<-?\s*", redirection[0]):
                    delimiters.append(word)
            elif operator := _OPERATOR.match(self.text, self.at):
                self.at = operator.end()
                if found[-1].tokens or operator[0] != "\n":
                    found[-1].end = operator[0]
                    found.append(Command())
                while operator[0] == "\n" and delimiters:
                    closing = re.compile(rf"^\t*{re.escape(delimiters.pop(0))}$", re.M).search(self.text, self.at)
                    self.at = closing.end() if closing else len(self.text)
            else:
                found[-1].tokens.append(self._token())
        self.proposal.add_place(self.name, self.comments)
        return found[:-1]

    def _line(self) -> int:
        return bisect.bisect_left(self.breaks, self.at) + 1

    def _place(self) -> str:
        return f"{self.name}:{self._line()}" if self.numbered else self.name

    def _skip_blanks(self) -> bool:
        blank = re.compile(r"[ \t]+|\\\n|#+(.*)|`#([^`]*)`")
        while found := blank.match(self.text, self.at):
            if comment := (found[1] or found[2] or "").strip():
                beside = self.first_on_line.get(self._line())
                (beside.comments if beside else self.comments).append(comment)
            self.at = found.end()
        return self.at < len(self.text)

    def _token(self, may_be_array: bool = True) -> Token:
        place = self.proposal.add_place(self._place(), self.comments)
        self.comments = []
        self.first_on_line.setdefault(self._line(), place)
        token = Token(self._parts(" \t\n;&|<>()", False, 0), place)
        if not token.parts:
            raise Invalid(f"{place.name}: has an operator where a word belongs. Check the script with `bash -n`.")
        if may_be_array and re.fullmatch(r"\w+\+?=", token.lead) and self.text.startswith("(", self.at):
            self.at, token.items = self.at + 1, []
            while self._skip_blanks() and self.text[self.at] != ")":
                if self.text[self.at] == "\n":
                    self.at += 1
                else:
                    token.items.append(self._token(may_be_array=False))
            self._close(")", place.name)
        return token

    def _close(self, closing: str, place: str) -> None:
        if not self.text.startswith(closing, self.at):
            raise Invalid(f"{place}: the closing {closing} is missing. Check the script with `bash -n`.")
        self.at += 1

    def _parts(self, stops: str, quoted: bool, depth: int) -> list[Part]:
        if depth > _MOST_DEPTH:
            raise Invalid(f"{self._place()}: is nested more than {_MOST_DEPTH} levels deep. Flatten it.")
        parts: list[Part] = []
        while self.at < len(self.text) and self.text[self.at] not in stops:
            for part in self._next_parts(quoted, depth):
                last = parts[-1] if parts else None
                if last and last.quoted == part.quoted and last.is_text and part.is_text:
                    last.text += part.text
                else:
                    parts.append(part)
        return parts

    def _next_parts(self, quoted: bool, depth: int) -> list[Part]:
        if marked := UNKNOWN.match(self.text, self.at):
            self.at = marked.end()
            return [Part(marked[0], True)]
        character, place = self.text[self.at], self._place()
        self.at += 1
        if character == "\\":
            escaped, self.at = self.text[self.at], self.at + 1
            kept = "\\" if quoted and escaped not in '$`"\\' else ""
            return [] if escaped == "\n" else [Part(kept + escaped, True)]
        if character == '"':
            parts = self._parts('"', True, depth + 1)
            self._close('"', place)
            return parts or [Part("", True)]
        if character == "`" or (character == "'" and not quoted):
            start, end = self.at, self.text.find(character, self.at)
            self.at = len(self.text) if end < 0 else end
            self._close(character, place)
            if character == "`":
                return [Part(left_to_the_shell("$(...)"), True, source=f"$({self.text[start:end]})")]
            return [Part(self.text[start:end], True)]
        return [self._dollar(quoted, depth, place) if character == "$" else Part(character, quoted)]

    def _dollar(self, quoted: bool, depth: int, place: str) -> Part:
        if bare := _BARE.match(self.text, self.at):
            self.at = bare.end()
            return Part(bare[0], quoted, True)
        if not quoted and (ansi := _ANSI_C.match(self.text, self.at)):
            self.at = ansi.end()
            return Part(left_to_the_shell("$'...'") if "\\" in ansi[1] else ansi[1], True)
        opening, start = self.text[self.at], self.at - 1
        if opening not in "{(#?$!-":
            return Part("$", quoted)
        self.at += 1
        if opening == "{":
            found = _PARAMETER.match(self.text, self.at)
            self.at = found.end() if found else self.at
            operand = self._parts("}", quoted, depth + 1)
            self._close("}", place)
            if found:
                return Part(found[1], quoted, True, found[3], operand, is_array=bool(found[2]))
            return Part(left_to_the_shell("${...}"), True, source=self.text[start : self.at])
        unclosed = int(opening == "(")
        while unclosed:
            self._parts("()", False, depth + 1)
            if self.text.startswith("(", self.at):
                self.at, unclosed = self.at + 1, unclosed + 1
            else:
                self._close(")", place)
                unclosed -= 1
        shown = "$(...)" if opening == "(" else f"${opening}"
        return Part(left_to_the_shell(shown), True, source=self.text[start : self.at])
