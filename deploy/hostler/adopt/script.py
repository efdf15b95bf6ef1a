"""Follows the script that a container starts, to the command that it ends in."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .command_line import QUERIES, recognise
from .proposal import Proposal
from .shell_flow import DECLARATIONS, MESSAGES, NOTHING, Truth, Walker, is_a_test, shown, split_assignments
from .shell_state import ASSIGNMENT, Variables
from .shell_syntax import Command, Token
from .words import Word

_NO_REDIRECTION = "The engine's output goes to the journal."


@dataclass
class Ending:
    argv: list[Word]
    env: dict[str, Word]
    folder: Word | None


def follow(commands: Sequence[Command], variables: Variables, proposal: Proposal) -> Ending | None:
    listed = len(proposal.leftovers)
    follower = _Follower(variables, proposal)
    follower.follow(commands)
    ending = follower.ending
    if ending and ending.argv and "\0" not in posixpath.basename(ending.argv[0].text):
        return ending
    # The service will run the script itself, so none of its lines is a leftover.
    del proposal.leftovers[listed:]
    return None


class _Follower(Walker):
    def __init__(self, variables: Variables, proposal: Proposal) -> None:
        super().__init__(variables, proposal)
        self.ending: Ending | None = None
        self.folder: Word | None = None
        # If so, an unrecognised last command cannot be assumed to be the server.
        self.does_more = False

    def _command(self, tokens: list[Token], command: Command, runs: Truth, is_last: bool) -> Truth:
        assignments, rest = split_assignments(tokens)
        name, places = rest[0].lead if rest else "", (tokens[0].place,)
        if is_a_test(rest):
            return self._tested(rest)
        if runs is not True or self.ending:
            self._pass_over(tokens, name, runs)
            return None
        if self._set_variables(assignments, rest):
            return name != "false"
        if name == "exec" and not rest[1:]:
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
            self.proposal.leave(places, shown(name), why)
            self.variables.is_complete &= not reads
            self.does_more |= name not in MESSAGES
            return True if name in MESSAGES else None
        return True

    def _is_the_server(self, argv: list[Word], name: str, command: Command, is_last: bool) -> bool:
        if not argv or command.end == "&":
            return False
        if recognise(argv):
            return not any(word.text in QUERIES for word in argv)
        is_alone = is_last and not (self.does_more or self.has_functions) and name not in ("wait", "exit", *MESSAGES)
        return (name == "exec" or is_alone) and not self.has_background

    def _pass_over(self, tokens: list[Token], name: str, runs: Truth) -> None:
        assigned = [found[1] for token in tokens if (found := ASSIGNMENT.match(token.lead))]
        for token in tokens:
            if found := ASSIGNMENT.match(token.lead):
                self.proposal.secrecy.notice(found[1], "".join(part.text for part in token.parts)[found.end() :])
        what = ", ".join(assigned) if assigned and (not name or name in DECLARATIONS) else shown(name)
        if name in MESSAGES | NOTHING or (name in ("exit", "return") and runs is False):
            return
        if runs is None:
            self.variables.undecided.update(assigned)
            self.does_more |= name not in ("", "exit", "return", *DECLARATIONS)
        if self.ending:
            why = "comes after the engine's command."
        elif runs is False:
            why = "is in a branch that is not taken with this unit's variables."
        elif name in ("exit", "return"):
            what, why = "a check", "Hostler's entrypoint checks only that the binary and the model are there."
        else:
            why = "is in a function, a loop or a branch that only the host can decide. Add it if it applies."
        self.proposal.leave((tokens[0].place,), what, why)
