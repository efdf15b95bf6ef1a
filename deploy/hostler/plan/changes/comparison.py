"""Two releases under comparison: what has been said about them, and which differences nothing accounts for yet.

The releases themselves say what differs, and their settings only lend it a name. So a key that was reworded to no
effect is not reported, and a release with no settings is still compared.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...console import credentials, terminal
from ...release import settings
from ...shared.types.releases import Release
from . import difference, parts
from .difference import Cause, Difference
from .parts import Part

Path = tuple[str, ...]


class Comparison:
    def __init__(self, old: Release, new: Release, secret_values: Sequence[str]) -> None:
        self.old, self.new = old, new
        self.found: list[Difference] = []
        self._secret_values = list(secret_values)
        self.has_settings = "settings" in old and "settings" in new
        self.is_gateway = "gateway" in old and "gateway" in new
        self.commands = [{} if self.is_gateway else parts.of_command(each) for each in (old, new)]
        before, after = self.commands
        # What is still unaccounted for: parts of the command with both values, and each side's own lines.
        self.open_parts = {
            part: (before.get(part), after.get(part))
            for part in {**before, **after}
            if before.get(part) != after.get(part)
        }
        self.open_lines = [parts.lines_only_in(old, new), parts.lines_only_in(new, old)]

    def configs(self, *path: str) -> tuple[Any, Any]:
        """A key's value in each release's config. None where it is left out, or the release has no settings."""

        def value_in(release: Release) -> Any:
            value: Any = release["settings"]["config"] if "settings" in release else None
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            return value

        return value_in(self.old), value_in(self.new)

    def reworded(self, *path: str) -> list[tuple[Path, Any, Any]]:
        """The keys at or under this one that the two configs give different values."""
        return [
            (key, settings.default(key) if old is None else old, settings.default(key) if new is None else new)
            for key, old, new in (leaves(path, *self.configs(*path)) if self.has_settings else ())
        ]

    def shown(self, path: Path, value: Any) -> str | None:
        """A variable that has become a secret may have held the same value in the open."""
        if value is not None and path[-1] in self.old["secrets"] | self.new["secrets"]:
            return credentials.HIDDEN
        name = next(filter(credentials.names_one, path), "")
        return difference.written(credentials.hide_in_data(value, self._secret_values, name))

    def say_values(self, path: Path, old: Any, new: Any, cause: Cause = "config", key: str | None = None) -> None:
        self.add(difference.of_values(key or self._key(path), self.shown(path, old), self.shown(path, new), cause))

    def say(self, key: str, what: str, old: str | None = None, new: str | None = None, cause: Cause = "config") -> None:
        old, new = (credentials.hide_in_data(each, self._secret_values) for each in (old, new))
        key = self._key((key,))
        words = f"{key} {what}" if cause == "secret" else f"{key}: {what}"
        self.add(Difference(key, old, new, credentials.hide_in_data(words, self._secret_values), cause))

    def _key(self, path: Path) -> str:
        is_gateways = self.is_gateway and path[0].partition(".")[0] in ("image", "listen", "port")
        return ".".join(["gateway", *path] if is_gateways else path)

    def add(self, found: Difference) -> None:
        self.found.append(replace(found, words=terminal.safe(found.words).replace("\n", "\\n")))

    def claim(self, pattern: str) -> bool:
        """Accounts for the parts and lines that match, as in `flag --port` or `unit Image=...`. Were there any?"""
        before = self._open_count()
        self.open_parts = {part: pair for part, pair in self.open_parts.items() if not re.match(pattern, str(part))}
        self.open_lines = [
            [(part, value) for part, value in lines if not re.match(pattern, f"{part}={value}")]
            for lines in self.open_lines
        ]
        return self._open_count() < before

    def claim_echoes(self, path: Path, old: Any, new: Any) -> bool:
        """Accounts for the parts of the command that only repeat a key's change, as `--port` does for `port`."""
        was, now = _tokens(path[-1], old), _tokens(path[-1], new)
        echoes = []
        for part, values in self.open_parts.items():
            before, after = (set() if each is None else _tokens(part.name, each) for each in values)
            if before != after and before - after <= was and after - before <= now:
                echoes.append(part)
        self.open_parts = {part: pair for part, pair in self.open_parts.items() if part not in echoes}
        return bool(echoes)

    def has_open(self, *kinds: str) -> bool:
        lines = (part for side in self.open_lines for part, _ in side)
        return any(part.kind in kinds for part in [*self.open_parts, *lines])

    def _open_count(self) -> int:
        return len(self.open_parts) + sum(map(len, self.open_lines))

    def differs_in(self, *some: Part) -> bool:
        return any(self.commands[0].get(part) != self.commands[1].get(part) for part in some)


def leaves(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    """Goes into mappings, also into one that comes or goes."""
    if all(each is None or isinstance(each, dict) for each in (old, new)) and (old or new):
        for key in {**(old or {}), **(new or {})}:
            yield from leaves((*path, key), (old or {}).get(key), (new or {}).get(key))
    elif old != new:
        yield path, old, new


def _tokens(name: str, value: Any) -> set[str]:
    text = "" if isinstance(value, bool) else difference.written(value) or ""
    return set(re.findall(r"[^\W_]+", f"{name} {text}".lower()))
