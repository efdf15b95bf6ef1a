"""The command line and the variables that the engine really gets, after any wrapper or script."""

import json
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from . import script, shell_syntax, unit_syntax, words
from .container import Container
from .proposal import Proposal
from .shell_state import Variables
from .words import Word, left_to_the_shell

_SHELLS = {"sh", "bash", "dash", "ash"}
_WRAPPERS = {"env", "exec", "tini", "dumb-init", "catatonit", "nvidia_entrypoint.sh"}


@dataclass
class Process:
    argv: list[Word]
    env: dict[str, Word]
    # False if the image's ENTRYPOINT, which cannot be seen from here, may come before `argv`.
    is_whole: bool
    # The working directory, or None for the image's own.
    folder: Word | None
    # The container's path of a script that was read, and so is no longer needed.
    script: str | None = None
    # False if a file that was not read sets more variables.
    has_all_variables: bool = True

    def variables(self, arguments: list[Word], proposal: Proposal) -> Variables:
        variables = Variables(self.env, arguments, proposal.secrecy)
        variables.is_complete = self.has_all_variables
        return variables


def of(container: Container, script_file: Path | None, proposal: Proposal) -> Process:
    entrypoint = container.last("entrypoint")
    argv = [*(_entrypoint_words(entrypoint) if entrypoint else []), *container.command]
    process = Process(argv, _env(container, proposal), entrypoint is not None, container.last("workdir"))
    process.has_all_variables = not container.all("env-file")
    process = _through_inline_script(_unwrapped(process, proposal), proposal)
    if script_file:
        process = _through_script(process, script_file, proposal)
    elif (index := _script_index(process.argv)) is not None:
        name = posixpath.basename(process.argv[index].text)
        proposal.doubt(("engine",), f"The container runs a script. To have it read, add --entrypoint {name}.")
    if process.folder:
        proposal.keep("Container", "WorkingDir", unit_syntax.as_line(process.folder.text), process.folder.places)
    return process


def _entrypoint_words(word: Word) -> list[Word]:
    """Podman takes a JSON list, and anything else as one word."""
    try:
        listed = json.loads(word.text, strict=False) if word.text.startswith("[") else None
    except (ValueError, RecursionError):
        listed = None
    return [word.saying(str(text)) for text in ([word.text] if listed is None else listed) if text]


def _env(container: Container, proposal: Proposal) -> dict[str, Word]:
    env: dict[str, Word] = {}
    for word in container.all("env"):
        name, equals, value = word.text.partition("=")
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name) or not (equals or name.isupper() or name in container.variables):
            proposal.leave(
                word.places, "a word among the variables", "is not NAME=VALUE. Quote a value that has spaces."
            )
        else:
            # Podman hands a bare name on from its own environment.
            value = value if equals else container.variables.get(name, words.left_to_systemd(f"${{{name}}}"))
            proposal.secrecy.notice(name, value)
            env[name] = Word(value, word.places + (env[name].places if name in env else ()))
    for word in container.all("secret"):
        if name := secret_variable(word):
            env[name] = word.saying(left_to_the_shell(f"${name}"))
    return env


def secret_variable(secret: Word) -> str:
    """The variable that a podman secret sets, if it sets one."""
    name, *fields = secret.text.split(",")
    options = dict(field.partition("=")[::2] for field in [name, *fields])
    return options.get("target", options.get("source", name)) if options.get("type") == "env" else ""


def _unwrapped(process: Process, proposal: Proposal) -> Process:
    argv = process.argv
    while len(argv) > 1 and (name := posixpath.basename(argv[0].text)) in _WRAPPERS:
        if argv[1].text.startswith("-") and argv[1].text != "--":
            break
        if name not in ("env", "exec"):
            proposal.leave(argv[0].places, name, "Hostler starts the engine directly.")
        argv, process.is_whole = argv[2:] if argv[1].text == "--" else argv[1:], True
        while name == "env" and argv and (found := re.fullmatch(r"(\w+)=(.*)", argv[0].text, re.DOTALL)):
            proposal.secrecy.notice(found[1], found[2])
            process.env[found[1]], argv = argv[0].saying(found[2]), argv[1:]
    process.argv = argv
    return process


def _through_inline_script(process: Process, proposal: Proposal) -> Process:
    argv = process.argv
    if len(argv) < 3 or posixpath.basename(argv[0].text) not in _SHELLS:
        return process
    index = next((index for index, word in enumerate(argv[:3]) if re.fullmatch(r"-[a-z]*c[a-z]*", word.text)), None)
    if index is None or index + 1 == len(argv):
        return process
    text = argv[index + 1]
    arguments = argv[index + 3 :]  # After `-c`, the script and its $0.
    commands = shell_syntax.commands(text.text, text.places[0].name, proposal, numbered=False)
    if (ending := script.follow(commands, process.variables(arguments, proposal), proposal)) is None:
        return process
    return _unwrapped(Process(ending.argv, ending.env, True, ending.folder or process.folder), proposal)


def _script_index(argv: list[Word], name: str = "") -> int | None:
    if argv and posixpath.basename(argv[0].text) in _SHELLS:
        index = next((index for index, word in enumerate(argv) if index and not word.text.startswith("-")), None)
        return None if index is None or " " in argv[index].text else index
    return 0 if argv and (argv[0].text.endswith(".sh") or posixpath.basename(argv[0].text) == name) else None


def _through_script(process: Process, file: Path, proposal: Proposal) -> Process:
    index = _script_index(process.argv, file.name)
    if index is None and process.is_whole and process.argv:
        index = 0
    arguments = process.argv if index is None else process.argv[index + 1 :]
    text = words.read(file)
    proposal.secrecy.notice_all(text)
    commands = shell_syntax.commands(text, str(file), proposal)
    ending = script.follow(commands, process.variables(arguments, proposal), proposal)
    if ending is None:
        proposal.doubt(("engine",), f"{file} has no final `exec` that is sure to run, so the service runs the script.")
        return process
    inside = None if index is None else process.argv[index].text
    return _unwrapped(Process(ending.argv, ending.env, True, ending.folder or process.folder, inside), proposal)
