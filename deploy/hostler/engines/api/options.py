"""The options that an image said it has, looked up the way its parser would."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...shared.types.images import ProbeAnswer


@dataclass(frozen=True)
class Option:
    spellings: Sequence[str]
    is_switch: bool = False
    is_removed: bool = False
    choices: Sequence[str] = ()


class Options:
    def __init__(self, answer: ProbeAnswer, forms: Sequence[str]) -> None:
        self._forms = forms
        # The help may mention a flag only in passing.
        self._by_spelling = {flag: Option([flag]) for flag in answer["flags"]}
        for names, (values, kind, *choices) in answer.get("options", {}).items():
            option = Option(names.split(), values == "0", kind == "removed", choices)
            self._by_spelling.update(dict.fromkeys(option.spellings, option))

    @property
    def spellings(self) -> list[str]:
        return [flag for flag, option in self._by_spelling.items() if not option.is_removed]

    def matching(self, flag: str) -> list[Option]:
        """Several if it is a prefix of several."""
        if flag in self._by_spelling:
            return [self._by_spelling[flag]]
        name = flag.partition(".")[0] if "dots" in self._forms else flag
        if "underscores" in self._forms and name.startswith("--"):
            name = name.replace("_", "-")
        if name in self._by_spelling:
            return [self._by_spelling[name]]
        # lucebox's help says --no-<flag>.
        if "--no-" in self._by_spelling and name.replace("--no-", "--", 1) in self._by_spelling:
            return [Option([name])]
        if "prefixes" not in self._forms:
            return []
        longer = {tuple(each.spellings): each for known, each in self._by_spelling.items() if known.startswith(name)}
        # A value may be attached to a one-letter flag. vLLM rewrites -O3 before its parser sees it.
        attached = name[:2] == "-O" or (name[1:2] != "-" and name[:2] in self._by_spelling)
        return list(longer.values()) or ([Option([name])] if attached else [])
