"""How an engine is made to judge a launch without carrying it out."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from ...shared.rehearsal_terms import MARK
from ...shared.sizes import GIB

if TYPE_CHECKING:
    from .launch_facts import LaunchFacts

# "downloads" is a rejection for want of something on the Hub.
Stance = Literal["accepts", "rejects", "downloads", "unsure"]
_STANCES: Sequence[Stance] = ("accepts", "rejects", "downloads", "unsure")


@dataclass(frozen=True)
class Scene:
    """A launch, and how its rehearsal differs from the real start."""

    facts: "LaunchFacts"
    # The real start has devices, which no rehearsal is given.
    lacks_gpus: bool
    # The files are not staged yet, so only the parser can be asked.
    lacks_files: bool


@dataclass(frozen=True)
class Judgement:
    stance: Stance
    # The engine's own, on one line.
    words: str = ""


class Rehearsal:
    """With this class itself, only podman and the paths in flags are tried."""

    seconds: ClassVar[int] = 60
    memory: ClassVar[int] = 3 * GIB
    # Its help names every flag that its parser takes.
    lists_all_flags: ClassVar[bool] = True
    # Flags and variables that name a file which it has to read. A key of a flag's JSON follows a dot.
    reads: ClassVar[Sequence[str]] = ()
    # Those that may also name a repo on the Hub, each with the key of a service that stages one.
    fetches: ClassVar[Mapping[str, Literal["draft", "files"]]] = {}

    def script(self, scene: Scene) -> str | None:
        """Shell that runs where the entrypoint would start the server, with the program and its words in "$@".

        It must end by itself, and read no weights.
        """
        return None

    def judge(self, lines: Sequence[str], scene: Scene) -> Judgement:
        """Reads what the script has printed. Preflight then doubts a rejection that the rehearsal may have caused."""
        for stance in _STANCES:
            if found := [line for line in lines if line.startswith(MARK + stance)]:
                return Judgement(stance, found[0].removeprefix(MARK + stance).strip())
        return Judgement("unsure", lines[-1] if lines else "")


def python_words(script: str, scene: Scene) -> str:
    """What makes an interpreter run `script` after rehearsal_kit.py. The engine's own words are to follow."""
    kit = Path(__file__).with_name("rehearsal_kit.py").read_text()
    return shlex.join(["-c", f"{kit}\nLACKS_GPUS, LACKS_FILES = {scene.lacks_gpus}, {scene.lacks_files}\n{script}"])
