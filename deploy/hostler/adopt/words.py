"""Text from a hand-written file, with where it came from and the parts that only the host knows."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..config import yaml_loader
from ..errors import Invalid

# A part that only the host knows is written between two NULs. That is unambiguous, as `read` refuses NULs.
UNKNOWN = re.compile("\0([^\0]*)\0")
HOME = "\0%h\0"
# Linux's limit for one argument of a program.
MOST_CHARACTERS = 1 << 17


@dataclass(eq=False)
class Place:
    """Where something was written, such as `chat.container:12`, and the comments that were written there."""

    name: str
    comments: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Word:
    text: str
    places: tuple[Place, ...] = ()

    @property
    def is_known(self) -> bool:
        return "\0" not in self.text

    def saying(self, text: str) -> "Word":
        return replace(self, text=text)

    def why_unknown(self) -> str:
        names = dict.fromkeys(name.removeprefix("?") for name in UNKNOWN.findall(self.text))
        other = ", or add --env NAME=VALUE" if any(re.match(r"\$\{?[A-Za-z_]", name) for name in names) else ""
        return f"depends on {' and '.join(names)}, which only the host knows. Write the value in{other}."


def unmarked(text: str) -> str:
    """For a message: a part that only the host knows stands as the file has it."""
    return re.sub("\0\\??", "", text)


def left_to_systemd(source: str) -> str:
    return f"\0{source}\0"


def left_to_the_shell(source: str) -> str:
    """Marks a part that only a shell can expand. Unlike one that systemd expands, it cannot be kept in a unit."""
    return f"\0?{source}\0"


def read(path: Path, may_be_empty: bool = False) -> str:
    try:
        with open(path, "rb") as file:
            raw = file.read(yaml_loader.MOST_BYTES + 1)
    except OSError as error:
        raise Invalid(f"{path}: cannot be read: {error.strerror}. Copy it from the host, and name the copy.") from None
    if len(raw) > yaml_loader.MOST_BYTES:
        raise Invalid(f"{path}: is larger than 1 MiB, so it is not a file that starts a server. Check the name.")
    text = yaml_loader.decode(raw, str(path))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Invalid(f"{path}:{line}: holds a NUL byte, so it is not a text file. Check the name, or copy it again.")
    if not (text.strip() or may_be_empty):
        raise Invalid(f"{path}: is empty. Copy it from the host again.")
    return text
