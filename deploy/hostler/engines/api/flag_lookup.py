"""The flags of a launch, found under any spelling that its engine's parser takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...shared.types.images import ProbeAnswer
from .options import Options


class FlagLookup:
    def __init__(
        self, args: Mapping[str, Any], answer: ProbeAnswer | None, forms: Sequence[str], aliases: Mapping[str, str]
    ) -> None:
        """`aliases` maps other names of a flag to the one that is asked for. Other prefixes need the `answer`."""
        self._args = args
        self._typed: dict[str, str] = {}
        for typed in args:
            name = typed.partition(".")[0].replace("_", "-")
            if answer and name.startswith("--") and name not in answer["flags"]:
                found = Options(answer, forms).matching(typed)
                if len(found) == 1:
                    name = next((full for full in found[0].spellings if full.startswith(name)), name)
            self._typed.setdefault(aliases.get(name, name), typed)

    def flag(self, *names: str) -> str | None:
        """The first of these that is set, if only to false, as it was typed."""
        return next((self._typed[name] for name in names if name in self._typed), None)

    def value(self, name: str) -> Any:
        return self._args[self._typed[name]] if name in self._typed else None

    def any_on(self, *names: str) -> str | None:
        """The first of these that is passed."""
        return next((name for name in names if self.value(name)), None)

    def size(self, name: str) -> int:
        """A parallel size. It is 1 if it is unset, or is junk that the flag check reports."""
        value = str(self.value(name))
        return max(int(value), 1) if value.isdecimal() and len(value) < 10 else 1
