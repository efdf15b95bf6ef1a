"""Takes the bodies of functions and `for` loops out of a script, so that each can be followed any number of times."""

from collections.abc import Sequence

from .shell_flow import KEYWORDS
from .shell_syntax import Command, Part, Token
from .words import Place

# No script can name this command.
LOOP = "\0for\0"
_LONGEST_LOOP = 200


class Bodies:
    def __init__(self) -> None:
        self.functions: dict[str, list[Command]] = {}
        self.loops: dict[Place, list[Command]] = {}

    def take_from(self, commands: Sequence[Command]) -> list[Command]:
        """Returns the commands that remain."""
        return self._without_loops(self._without_functions(commands))

    def _without_functions(self, commands: Sequence[Command]) -> list[Command]:
        rest: list[Command] = []
        body: list[Command] | None = None
        unclosed = 0
        for command, following in zip(commands, [*commands[1:], Command()], strict=False):
            leads = [token.lead for token in command.tokens]
            has_brackets = len(leads) == 1 and command.end == "(" and not following.tokens and leads[0] not in KEYWORDS
            if body is None and (has_brackets or (leads[:1] == ["function"] and leads[1:])):
                body = self.functions[leads[0 if has_brackets else 1]] = []
                command, leads = Command(command.tokens[2:]), leads[2:]
            if body is None:
                rest.append(command)
            elif unclosed or leads:
                body.append(command)
                unclosed += leads.count("{") - leads.count("}")
                body = body if unclosed > 0 else None
        return rest

    def _without_loops(self, commands: list[Command]) -> list[Command]:
        """`for NAME in WORDS; do BODY; done` becomes one command, unless its body leaves it early."""
        rest, at = [], 0
        while at < len(commands):
            command, at = commands[at], at + 1
            if [token.lead for token in command.tokens[:3:2]] == ["for", "in"] and (end := _loop_end(commands, at)):
                self.loops[command.tokens[0].place] = commands[at:end]
                marker = Token([Part(LOOP, False)], command.tokens[0].place)
                command, at = Command([marker, *command.tokens[1:]]), end + 1
            rest.append(command)
        return rest


def _loop_end(commands: list[Command], start: int) -> int | None:
    unclosed = 0
    for at in range(start, min(len(commands), start + _LONGEST_LOOP)):
        leads = [token.lead for token in commands[at].tokens]
        if {"break", "continue"} & set(leads):
            return None
        unclosed += leads[:1].count("do") - leads[:1].count("done")
        if not unclosed:
            return at if at > start else None
    return None
