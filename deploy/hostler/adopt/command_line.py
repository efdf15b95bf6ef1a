"""Recognises the engine from its command line, and splits the words into flags."""

import posixpath
import re
from dataclasses import dataclass, field

from .. import engines
from ..console import credentials
from ..engines.api.engine import Engine
from .words import Place, Word

_PROGRAMS = {"luce_server": "lucebox", "dflash_server": "lucebox", "llama-server": "llamacpp"}
_MODULES = {"sglang.launch_server": "sglang", "vllm.entrypoints.openai.api_server": "vllm"}
# With one of these, an engine prints something and ends.
QUERIES = {"--version", "--help", "--list-devices"}
_SHORTENED = {"--api": "--api-key", "--served": "--served-model-name"}


@dataclass
class Flag:
    """The words before the first flag have the name ""."""

    name: str
    values: list[Word] = field(default_factory=list)
    places: tuple[Place, ...] = ()

    @property
    def all_places(self) -> tuple[Place, ...]:
        return (*self.places, *(place for value in self.values for place in value.places))


@dataclass
class CommandLine:
    engine: Engine
    binary: Word | None
    flags: list[Flag]

    def take(self, *names: str) -> list[Flag]:
        taken = [flag for flag in self.flags if flag.name.replace("_", "-") in names]
        self.flags = [flag for flag in self.flags if flag.name.replace("_", "-") not in names]
        return taken

    def take_for(self, key: str) -> list[Flag]:
        """Removes and returns the flags that Hostler passes itself, from this key of the service."""
        taken = self.take(*(flag for flag, owner in self.engine.own_flags.items() if owner == key))
        if key in ("model", "draft", "listen", "port"):
            self.flags += [Flag("", flag.values[1:]) for flag in taken if flag.values[1:]]
        return taken


def recognise(argv: list[Word]) -> CommandLine | None:
    texts = [word.text for word in argv]
    program = posixpath.basename(texts[0]) if texts else ""
    binary: Word | None = argv[0] if argv else None
    if program in _PROGRAMS:
        name, start = _PROGRAMS[program], 1
    elif program in ("vllm", "sglang") and texts[1:2] == ["serve"]:
        name, start, binary = program, 2, binary if program == "vllm" else _beside(argv[0], "python3")
    elif re.fullmatch(r"python[\d.]*", program) and (modules := [each for each in texts[2:4] if each in _MODULES]):
        name, start = _MODULES[modules[0]], texts.index(modules[0]) + 1
        binary = binary if name == "sglang" else _beside(argv[0], "vllm")
    else:
        return None
    # Python's own options stand between the program and `-m MODULE`, as in `python -u -m MODULE`.
    for_python = argv[1 : start - 2] if start > 3 else []
    flags = as_flags(argv[start:])
    if name in _MODULES.values():
        for flag in flags:
            flag.name = _in_full(flag.name)
    return CommandLine(engines.named(name), binary, [*flags, *(Flag("", [word]) for word in for_python)])


def _in_full(name: str) -> str:
    """Python's parser takes the start of a flag for all of it."""
    typed = name.replace("_", "-")
    return next(
        (full for start, full in _SHORTENED.items() if typed.startswith(start) and full.startswith(typed)), name
    )


def _beside(program: Word, name: str) -> Word:
    """Hostler starts another program of the same virtual environment, which need not be on the PATH."""
    folder = posixpath.dirname(program.text)
    return program.saying(name if folder in ("/bin", "/usr/bin", "/usr/local/bin") else posixpath.join(folder, name))


def as_flags(words: list[Word]) -> list[Flag]:
    flags = [Flag("")]
    for word in words:
        if credentials.names_one(flags[-1].name) and not flags[-1].values and re.match(r"-\w.{8}", word.text):
            flags[-1].values.append(word)  # A random key may start with a dash.
        elif found := re.fullmatch(r"(--?[A-Za-z][\w.+-]*)(?:=(.*))?", word.text, re.DOTALL):
            flags.append(Flag(found[1], [] if found[2] is None else [word.saying(found[2])], word.places))
        elif not word.is_known and (flags[-1].values or re.fullmatch(r"\0.*(ARGS|FLAGS|OPT\w*S)\}?\0", word.text)):
            # An unknown word may expand to more flags. It stands alone, so that the flag before it can still be kept.
            flags.append(Flag("", [word]))
        else:
            flags[-1].values.append(word)
    return [flag for flag in flags if flag.name or flag.values]


def last_value(flags: list[Flag]) -> Word | None:
    given = [flag for flag in flags if flag.values]
    return Word(given[-1].values[0].text, given[-1].all_places) if given else None
