"""Walks through a script's branches. A condition is true, false, or None where only a host can tell."""

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .proposal import Proposal
from .shell_state import ASSIGNMENT, MOST_DIGITS, Variables
from .shell_syntax import Command, Token
from .words import Word

_CLOSERS = {"fi", "done", "esac", "}"}
KEYWORDS = {"if", "then", "elif", "else", "for", "while", "until", "do", "case", "{", "!", *_CLOSERS}
DECLARATIONS = {"export", "readonly", "declare", "typeset", "local"}
_TESTS = {"[", "[[", "test"}
MESSAGES = {"echo", "printf"}
NOTHING = {":", "true", "false"}
_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


Truth = bool | None


@dataclass(eq=False)
class Block:
    kind: str
    outer: Truth
    active: Truth
    taken: Truth = False
    # Whether the `&&` or `||` before it lets it run.
    chain: Truth = True
    branches: int = 0
    # For `case`: its word, and while patterns are being read, whether one of them has matched.
    subject: Word | None = None
    matches: list[Truth] | None = None

    def branch(self, condition: Truth) -> None:
        self.branches += 1
        self.active = both(_not(self.taken), condition)
        self.taken = _not(both(_not(self.taken), _not(condition)))


def both(one: Truth, other: Truth) -> Truth:
    return False if one is False or other is False else one and other


def _not(truth: Truth) -> Truth:
    return None if truth is None else not truth


class Walker(ABC):
    def __init__(self, variables: Variables, proposal: Proposal) -> None:
        self.variables = variables
        self.proposal = proposal
        self.blocks = [Block("script", True, True)]
        self.status: Truth = True
        self.has_functions = False
        self.has_background = False

    @abstractmethod
    def _command(self, tokens: list[Token], command: Command, runs: Truth, is_last: bool) -> Truth:
        """Takes one simple command, and returns whether it succeeds."""

    def _arrive(self, chain: Truth) -> None:  # noqa: B027
        """Called before words are expanded. `chain` is whether `&&` or `||` lets the command run."""

    def follow(self, commands: Sequence[Command]) -> None:
        before, defines = "\n", False
        for command in commands:
            chain = {"&&": self.status, "||": _not(self.status)}.get(before, True)
            tokens, negated = list(command.tokens), False
            if tokens and (command.end == "(" or tokens[0].lead == "function") and tokens[0].lead not in KEYWORDS:
                tokens, defines = tokens[2:] if tokens[0].lead == "function" else [], True
                self.has_functions = True
            while tokens and tokens[0].lead in KEYWORDS and len(tokens[0].parts) == 1:
                keyword = tokens.pop(0).lead
                negated ^= keyword == "!"
                if keyword != "!":
                    self._arrive(True)
                    self._keyword(keyword, None if defines else chain)
                    if keyword == "for" and not self.variables.words(tokens[2:]) and tokens[2:]:
                        self.blocks[-1].active = False
                    tokens, chain, defines = [] if keyword == "for" else tokens, True, False
                if keyword == "case" and tokens:
                    self.blocks[-1].subject, self.blocks[-1].matches = self.variables.tested(tokens[:1])[0], []
                    tokens = tokens[2:]
            if self.blocks[-1].matches is not None:
                self._pattern(tokens, command.end)
                before = "\n"
                continue
            if tokens:
                is_last = command is commands[-1]
                # In a final `X && server`, X must have succeeded for the server to have run at all.
                runs = both(self._running(), True if is_last and before == "&&" and chain is None else chain)
                self._arrive(chain)
                status = self._command(tokens, command, runs, is_last)
                if chain is not False:
                    self.status = (_not(status) if negated else status) if chain else None
            if command.end == "(":
                self.blocks.append(Block("(", self._running(), None))
            elif command.end == ")" and self.blocks[-1].kind == "(":
                self.blocks.pop()
            elif command.end.startswith(";;") and self.blocks[-1].subject:
                self.blocks[-1].matches = []
            before = command.end
            self.has_background |= before == "&"

    def _running(self) -> Truth:
        return both(self.blocks[-1].outer, self.blocks[-1].active)

    def _keyword(self, keyword: str, chain: Truth) -> None:
        block = self.blocks[-1]
        if keyword == "then":
            block.branch(self.status)
        elif keyword in ("elif", "else"):
            block.active, block.branches = _not(block.taken), block.branches + 1
        elif keyword in _CLOSERS:
            self.blocks, self.status = self.blocks[:-1] or self.blocks, None
        elif keyword != "do":
            active = keyword in ("if", "{") or None
            self.blocks.append(Block(keyword, both(self._running(), chain), active, chain=chain))
        elif block.kind == "while" and self.status is False:
            block.active, block.branches = False, block.branches + 1

    def _pattern(self, tokens: list[Token], end: str) -> None:
        block = self.blocks[-1]
        self._arrive(True)
        assert block.subject and block.matches is not None
        for word in self.variables.tested(tokens):
            is_known = word.is_known and block.subject.is_known
            block.matches.append(fnmatchcase(block.subject.text, word.text) if is_known else None)
        if end == ")":
            block.branch(any(block.matches) or (None if None in block.matches else False))
            block.matches = None

    def _set_variables(self, assignments: list[Token], rest: list[Token]) -> bool:
        """Carries out a command that only changes variables. False for any other."""
        name = rest[0].lead if rest else ""
        if not rest:
            for token in assignments:
                self.variables.assign(token)
        elif name in DECLARATIONS:
            exports = name == "export" or any(each.lead[:1] == "-" and "x" in each.lead for each in rest)
            self._declare(rest[1:], exports, [*assignments, *rest][0])
        elif name in ("set", "unset", "shift", *NOTHING):
            self._builtin(name, self.variables.words(rest[1:]))
        else:
            return False
        return True

    def _tested(self, rest: list[Token]) -> Truth:
        name, words = rest[0].lead, self.variables.tested(rest[1:])
        # Inside [[ ]], && and || belong to the test, and the right side of = is a pattern.
        return self._test(words if name == "test" else words[:-1]) if name != "[[" or rest[-1].lead == "]]" else None

    def _test(self, words: Sequence[Word]) -> Truth:
        return _test_of_text(words)

    def _declare(self, tokens: Sequence[Token], exports: bool, first: Token) -> None:
        for token in tokens:
            if ASSIGNMENT.match(token.lead):
                names = [self.variables.assign(token, (first.place,))]
            else:
                names = [self._declared(word) for word in self.variables.words([token]) if word.text[:1] != "-"]
            if exports:
                self.variables.exported.update(dict.fromkeys(names))

    def _declared(self, word: Word) -> str:
        """For `export NAME` and `export "NAME=value"`."""
        name, equals, value = word.text.partition("=")
        if "\0" in name:
            self.proposal.leave(word.places, "export", word.why_unknown())
        elif equals:
            self.proposal.secrecy.notice(name, value)
            self.variables.put(name, [word.saying(value)])
        return name

    def _builtin(self, name: str, words: list[Word]) -> None:
        values, texts = self.variables.values, [word.text for word in words]
        if name == "unset":
            for text in set(texts) - {"@"}:
                values.pop(text, None)
        elif name == "shift":
            values["@"] = values["@"][int(texts[0][:MOST_DIGITS]) if texts and texts[0].isdecimal() else 1 :]
        elif name == "set" and texts and (texts[0] == "--" or texts[0][:1] not in ("-", "+")):
            values["@"] = words[1:] if texts[0] == "--" else words
        elif name == "set":
            for text in texts:
                if text[:1] in ("-", "+") and "a" in text:
                    self.variables.exports_all = text[0] == "-"


def split_assignments(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    count = next((index for index, token in enumerate(tokens) if not ASSIGNMENT.match(token.lead)), len(tokens))
    return tokens[:count], tokens[count:]


def is_a_test(rest: list[Token]) -> bool:
    return bool(rest) and (rest[0].lead in _TESTS or rest[-1].lead == "]]")


def shown(name: str) -> str:
    """A stray word may be a credential, so only one that looks like a program's name is shown."""
    return f"the command {name}" if re.fullmatch(r"[a-z._/ -]{1,38}\d?", name) else "a command"


def _test_of_text(words: Sequence[Word]) -> Truth:
    if not all(word.is_known for word in words):
        return None
    texts = [word.text for word in words]
    negated = len(texts) > 1 and texts[0] == "!"
    match texts[1:] if negated else texts:
        case [text] | ["-n", text]:
            return bool(text) != negated
        case ["-z", text]:
            return bool(text) == negated
        case [left, "=" | "==" | "!=" as sign, right] if not set(right) & set("*?["):
            return ((left == right) == (sign != "!=")) != negated
        case [left, sign, right] if sign in _COMPARISONS and re.fullmatch(r"\d{1,18} \d{1,18}", f"{left} {right}"):
            return bool(_COMPARISONS[sign](int(left), int(right))) != negated
    return None
