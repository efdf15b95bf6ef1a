"""Follows a script to the command that it ends in. A condition is true, false, or None where only a host can tell."""

import operator
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .command_line import recognise
from .proposal import Proposal
from .shell_state import ASSIGNMENT, MOST_DIGITS, Variables
from .shell_syntax import Command, Token
from .words import Word

_CLOSERS = {"fi", "done", "esac", "}"}
_KEYWORDS = {"if", "then", "elif", "else", "for", "while", "until", "do", "case", "{", "!", *_CLOSERS}
_DECLARATIONS = {"export", "readonly", "declare", "typeset", "local"}
_TESTS = {"[", "[[", "test"}
_MESSAGES = {"echo", "printf"}
_NOTHING = {":", "true", "false"}
_NO_REDIRECTION = "The engine's output goes to the journal."
_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

_LONGEST_SHOWN_NAME = 39

Truth = bool | None


@dataclass
class Ending:
    argv: list[Word]
    env: dict[str, Word]
    folder: Word | None


@dataclass
class _Block:
    kind: str
    outer: Truth
    active: Truth
    taken: Truth = False
    # For `case`: its word, and while patterns are being read, whether one of them has matched.
    subject: Word | None = None
    matches: list[Truth] | None = None

    def branch(self, condition: Truth) -> None:
        self.active = _both(_not(self.taken), condition)
        self.taken = _not(_both(_not(self.taken), _not(condition)))


def follow(
    commands: Sequence[Command], env: Mapping[str, Word], arguments: Sequence[Word], proposal: Proposal
) -> Ending | None:
    listed = len(proposal.leftovers)
    ending = _Follower(Variables(env, arguments, proposal.secrecy), proposal).follow(commands)
    if ending and ending.argv and "\0" not in posixpath.basename(ending.argv[0].text):
        return ending
    # The service will run the script itself, so none of its lines is a leftover.
    del proposal.leftovers[listed:]
    return None


def _both(one: Truth, other: Truth) -> Truth:
    return False if one is False or other is False else one and other


def _not(truth: Truth) -> Truth:
    return None if truth is None else not truth


class _Follower:
    def __init__(self, variables: Variables, proposal: Proposal) -> None:
        self.variables = variables
        self.proposal = proposal
        self.blocks = [_Block("script", True, True)]
        self.status: Truth = True
        self.ending: Ending | None = None
        self.folder: Word | None = None
        # If either is true, an unrecognised last command cannot be assumed to be the server.
        self.does_more = False
        self.has_background = False

    def follow(self, commands: Sequence[Command]) -> Ending | None:
        before, defines = "\n", False
        for command in commands:
            chain = {"&&": self.status, "||": _not(self.status)}.get(before, True)
            tokens, negated = list(command.tokens), False
            if tokens and (command.end == "(" or tokens[0].lead == "function") and tokens[0].lead not in _KEYWORDS:
                tokens, defines = tokens[2:] if tokens[0].lead == "function" else [], True
                self.does_more = True
            while tokens and tokens[0].lead in _KEYWORDS and len(tokens[0].parts) == 1:
                keyword = tokens.pop(0).lead
                negated ^= keyword == "!"
                if keyword != "!":
                    self._keyword(keyword, None if defines else chain)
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
                runs = _both(self._running(), True if is_last and before == "&&" and chain is None else chain)
                status = self._command(tokens, command, runs, is_last)
                if chain is not False:
                    self.status = (_not(status) if negated else status) if chain else None
            if command.end == "(":
                self.blocks.append(_Block("(", self._running(), None))
            elif command.end == ")" and self.blocks[-1].kind == "(":
                self.blocks.pop()
            elif command.end.startswith(";;") and self.blocks[-1].subject:
                self.blocks[-1].matches = []
            before = command.end
            self.has_background |= before == "&"
        return self.ending

    def _running(self) -> Truth:
        return _both(self.blocks[-1].outer, self.blocks[-1].active)

    def _keyword(self, keyword: str, chain: Truth) -> None:
        block = self.blocks[-1]
        if keyword == "then":
            block.branch(self.status)
        elif keyword in ("elif", "else"):
            block.active = _not(block.taken)
        elif keyword in _CLOSERS:
            self.blocks, self.status = self.blocks[:-1] or self.blocks, None
        elif keyword != "do":
            self.blocks.append(_Block(keyword, _both(self._running(), chain), keyword in ("if", "{") or None))

    def _pattern(self, tokens: list[Token], end: str) -> None:
        block = self.blocks[-1]
        assert block.subject and block.matches is not None
        for word in self.variables.tested(tokens):
            is_known = word.is_known and block.subject.is_known
            block.matches.append(fnmatchcase(block.subject.text, word.text) if is_known else None)
        if end == ")":
            block.branch(any(block.matches) or (None if None in block.matches else False))
            block.matches = None

    def _command(self, tokens: list[Token], command: Command, runs: Truth, is_last: bool) -> Truth:
        count = next((index for index, token in enumerate(tokens) if not ASSIGNMENT.match(token.lead)), len(tokens))
        assignments, rest = tokens[:count], tokens[count:]
        name, places = rest[0].lead if rest else "", (tokens[0].place,)
        if name in _TESTS or (rest[-1:] and rest[-1].lead == "]]"):
            words = self.variables.tested(rest[1:])
            # Inside [[ ]], && and || belong to the test, and the right side of = is a pattern.
            return _test(words if name == "test" else words[:-1]) if name != "[[" or rest[-1].lead == "]]" else None
        if runs is not True or self.ending:
            self._pass_over(tokens, name, runs)
            return None
        if not rest:
            for token in assignments:
                self.variables.assign(token)
        elif name in _DECLARATIONS:
            exports = name == "export" or any(each.lead[:1] == "-" and "x" in each.lead for each in rest)
            self._declare(rest[1:], exports, tokens[0])
        elif name in ("set", "unset", "shift", *_NOTHING):
            self._builtin(name, self.variables.words(rest[1:]))
        elif name == "exec" and not rest[1:]:
            self.proposal.leave(places, "a redirection", _NO_REDIRECTION)
        elif name == "cd" and (words := self.variables.words(rest[1:])) and re.fullmatch(r"/[^\0]*", words[0].text):
            self.folder = words[0]
        elif self._is_the_server(
            argv := self.variables.words(rest[1:] if name == "exec" else rest), name, command, is_last
        ):
            self._declare(assignments, True, tokens[0])
            argv[:1] = [Word(word.text, (*places, *word.places)) for word in argv[:1]]
            self.ending = Ending(argv, self.variables.env(), self.folder)
            if command.redirects or command.end in ("|", "|&"):
                self.proposal.leave(places, "a redirection", _NO_REDIRECTION)
        else:
            reads = name in (".", "source")
            why = "The file is not read. Add its variables to `env`." if reads else "Hostler runs only the engine."
            self.proposal.leave(places, _shown(name), why)
            self.does_more |= name not in _MESSAGES
            return True if name in _MESSAGES else None
        return name != "false"

    def _is_the_server(self, argv: list[Word], name: str, command: Command, is_last: bool) -> bool:
        if not argv or command.end == "&":
            return False
        if recognise(argv):
            return not any(word.text in ("--version", "--help", "--list-devices") for word in argv)
        is_alone = is_last and not self.does_more and name not in ("wait", "exit", *_MESSAGES)
        return (name == "exec" or is_alone) and not self.has_background

    def _pass_over(self, tokens: list[Token], name: str, runs: Truth) -> None:
        assigned = [found[1] for token in tokens if (found := ASSIGNMENT.match(token.lead))]
        for token in tokens:
            if found := ASSIGNMENT.match(token.lead):
                self.proposal.secrecy.notice(found[1], "".join(part.text for part in token.parts)[found.end() :])
        what = ", ".join(assigned) if assigned and (not name or name in _DECLARATIONS) else _shown(name)
        if name in _MESSAGES | _NOTHING or (name in ("exit", "return") and runs is False):
            return
        if runs is None:
            self.variables.undecided.update(assigned)
            self.does_more |= name not in ("", "exit", "return", *_DECLARATIONS)
        if self.ending:
            why = "comes after the engine's command."
        elif runs is False:
            why = "is in a branch that is not taken with this unit's variables."
        elif name in ("exit", "return"):
            what, why = "a check", "Hostler's entrypoint checks only that the binary and the model are there."
        else:
            why = "is in a function, a loop or a branch that only the host can decide. Add it if it applies."
        self.proposal.leave((tokens[0].place,), what, why)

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
            self.variables.values[name] = [word.saying(value)]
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


def _shown(name: str) -> str:
    return f"the command {name}" if name.isprintable() and 0 < len(name) <= _LONGEST_SHOWN_NAME else "a command"


def _test(words: Sequence[Word]) -> Truth:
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
