"""One filter for each syntax that users' text ends up in."""

import re

from ..engines.api.launch import DRAFT, MODEL

_VARIABLES = {MODEL: '"$hostler_model"', DRAFT: '"$hostler_draft"'}
# Harmless as arguments, but shellcheck takes them for a missing semicolon.
_KEYWORDS = ("do", "done", "then", "fi", "esac")


def is_plain(text: str) -> bool:
    return re.fullmatch(r"[\w@%+=:,./-]+", text, re.ASCII) is not None


def shell_word(text: str) -> str:
    pieces = re.split(f"({MODEL}|{DRAFT})", text)
    return "".join(_VARIABLES.get(piece) or _shell_text(piece) for piece in pieces if piece) or "''"


def _shell_text(text: str) -> str:
    return text if is_plain(text) and text not in _KEYWORDS else "'" + text.replace("'", "'\\''") + "'"


def unit_text(text: str) -> str:
    """For a Quadlet key that takes its whole line as it is. systemd expands % and $ in the command that it becomes."""
    return text.replace("%", "%%").replace("$", "$$")


def unit_word(text: str) -> str:
    """For a Quadlet key whose line is split into words."""
    escaped = unit_text(text)
    return escaped if is_plain(text) else '"' + escaped.replace("\\", "\\\\").replace('"', '\\"') + '"'


def volume(paths: tuple[str, str], access: str = "ro", key: str = "Volume") -> str:
    """The whole line. `Volume` has no way to quote a colon or a space at its end, so odd paths need --mount."""
    if all(re.fullmatch(r"[\w@+=./()\0-]+", path) for path in paths):
        return f"{key}={paths[0]}:{paths[1]}:{access}"
    fields = [
        '"' + f"{field}={path}".replace('"', '""') + '"'
        for field, path in zip(("source", "destination"), paths, strict=True)
    ]
    mount = ",".join(["type=bind", *fields, f"ro={str(access == 'ro').lower()}"])
    return f"PodmanArgs={unit_word(f'--mount={mount}')}"


def comment(text: str) -> str:
    """One line, which cannot continue onto the next."""
    return "".join(character if character.isprintable() else " " for character in text).rstrip("\\ ")
