"""Follows a script that runs on the host, and collects the servers that it starts. Nothing is run."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Invalid
from . import env_files, run_command, shell_syntax, words
from .container import Candidate
from .host_variables import HostVariables
from .launch_file import LaunchFile, absolute
from .proposal import Proposal
from .run_command import Invocation
from .shell_bodies import LOOP, Bodies
from .shell_flow import MESSAGES, Block, Truth, Walker, both, is_a_test, shown, split_assignments
from .shell_state import ASSIGNMENT
from .shell_syntax import Command, Token
from .words import Place, Word, left_to_the_shell

_SHELLS = {"sh", "bash", "dash", "zsh"}
_CONDITIONS = {
    None: "is in a branch, a function or a loop that only the host can decide",
    False: "is in a branch that is not taken with these variables and arguments",
}
_MOST_DEPTH = 16
_MOST_COMMANDS = 20_000


def read(file: LaunchFile, proposal: Proposal) -> list[Candidate]:
    variables = HostVariables(env_files.given(file, proposal), file.variables, file.host_folder, proposal)
    script = HostScript(file, variables, proposal)
    variables.start(f"{file.host_folder}/{file.path.name}", [Word(text) for text in file.more])
    script.follow_file(file.path, True)
    for each in (candidates := script.finish()):
        if not each.proposal.rootful:
            each.proposal.doubt((), "If root runs the script, add `rootful: true` above `services`.")
        if each.container.runtime == "docker" and each.container.all("rm"):
            why = "With --rm, a stop deletes the container, so the apply refuses. Start it again without --rm."
            each.proposal.doubt((), why)
    return candidates


def _names_gpus(value: list[Word]) -> bool:
    return any(re.search("--gpus|--device|nvidia", word.text) for word in value)


@dataclass
class _Detour:
    """A branch that may not be taken. It is followed with a copy of the variables."""

    branch: tuple[object, int]
    is_taken: Truth
    values: dict[str, list[Word]]
    undecided: set[str]


class HostScript(Walker):
    variables: HostVariables

    def __init__(self, file: LaunchFile, variables: HostVariables, proposal: Proposal) -> None:
        super().__init__(variables, proposal)
        self.file = file
        # Where the adopted file's neighbours are on the host.
        self.beside = variables.folder
        # The unit that runs the script, if any.
        self.unit = ""
        self.candidates: list[Candidate] = []
        self.bodies = Bodies()
        self.folders: list[str] = []
        self.called: set[str] = set()
        self.calling: set[str] = set()
        self.detours: list[_Detour] = []
        self.locals: list[dict[str, list[Word] | None]] = []
        # What to tell the user if no server is found.
        self.advice: list[str] = []
        self.chain: Truth = True
        self.has_returned = self.has_exited = False
        self.depth = self.count = 0

    def finish(self) -> list[Candidate]:
        for name in list(self.bodies.functions):
            if not self.candidates and name not in self.called:
                self._call(name, [], None)
        if not self.candidates:
            usual = f"{self.file.path}: starts no container with `docker run` or `podman run`, and no known engine."
            fix = "Name a Compose file, a unit, or the script that has that command."
            raise Invalid(self.advice[0] if self.advice else f"{usual} {fix}")
        return self.candidates

    def follow_file(self, path: Path, runs: Truth) -> None:
        text = words.read(path, may_be_empty=True)
        self.proposal.secrecy.notice_all(text)
        self._within(shell_syntax.commands(text, str(path), Proposal()), runs)

    def _within(self, commands: Sequence[Command], runs: Truth) -> None:
        if self.depth >= _MOST_DEPTH:
            why = f"calls functions or files more than {_MOST_DEPTH} levels deep. Adopt only its `run` line."
            raise Invalid(f"{self.file.path}: {why}")
        outer, self.depth = list(self.blocks), self.depth + 1
        self.blocks.append(Block("call", runs, True, chain=self.chain))
        self.follow(self.bodies.take_from(commands))
        self.blocks, self.depth = outer, self.depth - 1
        self._arrive(True)

    def _loop(self, name: str, values: list[Word], place: Place, runs: Truth) -> None:
        if not all(word.is_known and not re.search("[{*?]", word.text) for word in values):
            values, runs = [Word(left_to_the_shell(f"${name}"), (place,))], both(runs, None)
            self.chain = both(self.chain, None)
        chain = self.chain
        for word in values:
            self.variables.put(name, [word])
            self.chain = chain
            self._within(self.bodies.loops[place], runs)

    def _arrive(self, chain: Truth) -> None:
        variables, self.chain = self.variables, chain
        path = [((block, block.branches), both(block.active, block.chain)) for block in self.blocks]
        wanted: list[tuple[tuple[object, int], Truth]] = [each for each in path if each[1] is not True]
        if chain is not True:
            wanted.append(((object(), 0), chain))
        while [each.branch for each in self.detours] != [branch for branch, _ in wanted[: len(self.detours)]]:
            left = self.detours.pop()
            changed = {name for name, value in variables.values.items() if left.values.get(name) is not value}
            # A variable keeps its earlier value, if any. But a host with GPUs takes the branch that passes them on.
            gpus = {name: variables.values[name] for name in changed if _names_gpus(variables.values[name])}
            gpus = {name: value for name, value in gpus.items() if not _names_gpus(left.values.get(name, []))}
            variables.values = variables.values | left.values | gpus if left.is_taken is None else left.values
            variables.undecided = left.undecided | (changed - {"@"} if left.is_taken is None else set())
        for branch, is_taken in wanted[len(self.detours) :]:
            self.detours.append(_Detour(branch, is_taken, dict(variables.values), set(variables.undecided)))

    def _test(self, words: Sequence[Word]) -> Truth:
        texts = [word.text for word in words]
        if texts[-2:-1] in (["-f"], ["-e"], ["-r"]) and texts[:-2] in ([], ["!"]) and self._copy(words[-1]):
            return not texts[:-2]
        return super()._test(words)

    def _copy(self, path: Word) -> Path | None:
        return self.file.copy_of(path.saying(absolute(path.text, self.variables.folder)), self.beside, self.proposal)

    def _command(self, tokens: list[Token], command: Command, runs: Truth, is_last: bool) -> Truth:
        self.count += 1
        if self.count > _MOST_COMMANDS:
            raise Invalid(f"{self.file.path}: runs more than {_MOST_COMMANDS:,} commands. Adopt only its `run` line.")
        assignments, rest = split_assignments(tokens)
        name, place = rest[0].lead if rest else "", tokens[0].place
        runs = False if self.has_exited else runs
        if self.has_returned:
            return None
        if is_a_test(rest):
            return self._tested(rest)
        if name in MESSAGES and not (name == "printf" and rest[1:] and rest[1].lead == "-v"):
            return True
        if name in ("shift", "getopts") and self.file.more and any(block.kind == "while" for block in self.blocks):
            why = "the script reads its arguments in a loop, which is not followed. Give their values with --env."
            self.proposal.doubt((), f"{self.file.path}: {why}")
        self._substitutions(tokens, name, runs)
        if name == "local" and self.locals:
            for token in rest[1:]:
                variable = found[1] if (found := ASSIGNMENT.match(token.lead)) else token.lead
                self.locals[-1].setdefault(variable, self.variables.values.get(variable))
        if self._set_variables(assignments, rest):
            # The status of an assignment is that of a command in it.
            return None if any(part.source for token in tokens for part in token.parts) else name != "false"
        argv = [Word(word.text, (*word.places, place)) for word in self.variables.words(rest[:1])]
        argv += self.variables.words(rest[1:])
        before = dict(self.variables.values), dict(self.variables.exported)
        self._declare(assignments, True, tokens[0])
        status = self.run(argv, runs) if argv else None
        if assignments:
            self.variables.values, self.variables.exported = before
        return status

    def _substitutions(self, tokens: list[Token], name: str, runs: Truth) -> None:
        """Two idioms: `ID=$(docker run -d ...)` and `export $(grep -v '^#' .env | xargs)`."""
        for token in tokens:
            for source in (part.source[2:-1] for part in token.parts if part.source.startswith("$(")):
                commands = shell_syntax.commands(source, token.place.name, Proposal(), numbered=False)
                if re.search(r"\brun\s", source):
                    self._within(commands, runs)
                elif name == "export" and len(token.parts) == 1 and commands:
                    for path in self.variables.words(commands[0].tokens[-1:]):
                        earlier, self.variables.exports_all = self.variables.exports_all, True
                        self._source(path, runs)
                        self.variables.exports_all = earlier
                    token.parts[:] = [shell_syntax.Part("-", False)]

    def run(self, argv: list[Word], runs: Truth) -> Truth:
        """Takes a command whose words are expanded, and returns whether it succeeds."""
        variables, name, place = self.variables, argv[0].text, argv[0].places[-1]
        if name in self.bodies.functions:
            self._call(name, argv[1:], runs)
        elif name == LOOP:
            self._loop(argv[1].text, argv[3:], place, runs)
        elif name == "popd" and self.folders:
            variables.put("PWD", [Word(self.folders.pop())])
        elif name in ("cd", "pushd"):
            self.folders += [variables.folder] if name == "pushd" else []
            variables.put("PWD", [Word(absolute(argv[-1].text if argv[1:] else "~", variables.folder))])
            return True
        elif name in (".", "source") and argv[1:]:
            self._source(argv[1], runs)
        elif name == "eval":
            self._follow_text(" ".join(word.text for word in argv[1:]), place, runs)
        elif name == "getopts":
            return None if variables.values["@"] else False
        elif name in ("read", "printf"):
            for word in argv[1:] if name == "read" else argv[2:3]:
                if word.text.isidentifier():
                    variables.put(word.text, [word.saying(left_to_the_shell(f"${word.text}"))])
        elif name == "return":
            self.has_returned = bool(self.locals) and runs is True
        elif name == "exit":
            # An earlier exit is a check of the host or of the arguments, which the server that runs has passed.
            self.has_exited |= runs is True and any(not each.condition for each in self.candidates)
        else:
            self._program(run_command.unwrapped(argv, variables.env(), variables.folder), place, runs)
        return name == "mkdir" or None

    def _program(self, call: Invocation, place: Place, runs: Truth) -> None:
        texts = [word.text for word in call.argv]
        if call.argv:
            call.argv[0] = Word(texts[0], (*call.argv[0].places, place))
        is_shell = call.program in _SHELLS
        inline = next((at for at, text in enumerate(texts[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", text)), None)
        script = [word for word in call.argv[is_shell:] if not word.text.startswith("-")][:1]
        if found := run_command.candidate(call, self.proposal):
            self._add(found, runs)
        elif is_shell and inline:
            self._follow_text(texts[inline + 1], place, runs)
        elif script and (is_shell or call.program.endswith(".sh")):
            self._other_script(script[0], call.argv[call.argv.index(script[0]) + 1 :], place, runs)
        elif call.argv and texts[0].startswith("-"):
            why = "starts with a flag, so it is no part of the command above. Check the backslash that ends that line."
            for proposal in [self.proposal, *(each.proposal for each in self.candidates[-1:])]:
                proposal.doubt((), f"{place.name}: {why}")
        elif call.starts_compose:
            fix = f"Adopt its file instead: {run_command.adopting_compose(call)}"
            if self.unit:
                fix += f"\nThen keep {self.unit} from starting that server: if it runs no other, add it to `replaces`."
            self.advice.insert(0, f"{place.name}: starts Compose. {fix}")
            self.proposal.leave((place,), "Compose", fix)
        elif call.argv and runs is not False and call.program != "command":
            is_tool = call.program in ("docker", "podman") and texts[1:] and texts[1].isalpha()
            what = shown(f"{call.program} {texts[1]}" if is_tool else call.program)
            self.proposal.leave((place,), what, "Hostler runs only the server.")

    def _add(self, found: Candidate, runs: Truth) -> None:
        found.condition = _CONDITIONS.get(runs, "")
        found.proposal.defaulted += self.variables.defaulted
        if names := ", ".join(f"${name}" for name in self.variables.assumed):
            why = "A branch that only the host can decide sets"
            found.proposal.doubt((), f"{why} {names}. Compare the values here, and correct one with --env NAME=VALUE.")
        self.candidates.append(found)
        # Of those that may not run, the likelier come first.
        self.candidates.sort(key=lambda each: each.condition == _CONDITIONS[False])

    def _follow_text(self, text: str, place: Place, runs: Truth) -> None:
        self._within(shell_syntax.commands(text, place.name, Proposal(), numbered=False), runs)

    def _call(self, name: str, arguments: list[Word], runs: Truth) -> None:
        if name in self.calling:
            return  # It tries again, or shows its menu again.
        self.called.add(name)
        self.calling.add(name)
        self.locals.append({"@": self.variables.values["@"]})
        self.variables.values["@"] = arguments
        self._within(self.bodies.functions[name], runs)
        for variable, value in self.locals.pop().items():
            self.variables.values.pop(variable, None)
            self.variables.values |= {} if value is None else {variable: value}
        self.calling.remove(name)
        self.has_returned = False

    def _source(self, path: Word, runs: Truth) -> None:
        if copy := self._copy(path):
            self.follow_file(copy, runs)
        elif posixpath.basename(path.text) in ("activate", "conda.sh"):
            self.proposal.leave(path.places, "a Python environment", "The image has its own.")
        elif runs is not False:
            self.variables.is_complete = False
            why = "the file that is sourced is not here, so its variables are missing. Copy it beside this one."
            self.proposal.doubt((), f"{path.places[-1].name}: {why}")

    def _other_script(self, script: Word, arguments: list[Word], place: Place, runs: Truth) -> None:
        name = words.unmarked(posixpath.basename(script.text)) if script.text.endswith(".sh") else "a script"
        if (copy := self._copy(script)) and copy != self.file.path:
            variables = self.variables
            before = dict(variables.values)
            variables.start(absolute(script.text, variables.folder), arguments)
            self.follow_file(copy, runs)
            variables.values, self.has_exited = before, False
        elif runs is not False:
            self.advice.append(f"{place.name}: runs {name}, which is not here. Copy it beside this file.")
            self.proposal.leave((place,), name, "The script is not here, so it was not read.")
