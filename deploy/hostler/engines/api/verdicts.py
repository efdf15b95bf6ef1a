"""A rule, and what it can say. Making a `Rule` enters it in the table of findings and allows it in `ignore`."""

from dataclasses import dataclass
from typing import Literal

from ...config.problems import KeyPath

Level = Literal["refuse", "warn", "unknown", "info"]
RULES: dict[str, "Rule"] = {}


@dataclass(frozen=True)
class Verdict:
    id: str
    level: Level
    evidence: str
    fix: str = ""
    # The key at fault, below the service, such as ("args", "--max-ctx").
    key: KeyPath = ()

    def __str__(self) -> str:
        return f"{self.evidence} {self.fix}".strip()


@dataclass(frozen=True)
class Rule:
    # Users write it in `ignore`, so it never changes.
    id: str
    meaning: str

    def __post_init__(self) -> None:
        assert RULES.setdefault(self.id, self) is self, f"two rules are called {self.id}"

    def refuse(self, evidence: str, fix: str, key: KeyPath = ()) -> Verdict:
        """Only for what is sure to fail."""
        return Verdict(self.id, "refuse", evidence, fix, key)

    def warn(self, evidence: str, fix: str, key: KeyPath = ()) -> Verdict:
        return Verdict(self.id, "warn", evidence, fix, key)

    def unknown(self, why: str) -> Verdict:
        return Verdict(self.id, "unknown", why)

    def inform(self, text: str) -> Verdict:
        """A sum or a decision that an operator would want to see."""
        return Verdict(self.id, "info", text)
