"""What an engine's rules and memory estimate are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...config.schema import Service
from ...shared.types.images import Build, SourceFacts
from ...shared.types.models import ModelFacts
from .flag_lookup import FlagLookup
from .footprint import to_number
from .launch import Launch


@dataclass(frozen=True, eq=False, kw_only=True)
class LaunchFacts:
    """A launch, its finished command line, and what has been read for it. Whatever is None is not known yet."""

    launch: Launch
    # The service's `args`, with what Hostler adds to them.
    args: Mapping[str, Any]
    # Everything after the binary, one flag to a row.
    rows: Sequence[Sequence[str]]
    env: Mapping[str, str]
    # As in "lucebox at 3f2a91c".
    engine_label: str
    # The engine's `flag_forms`.
    flag_forms: Sequence[str]
    # By key, such as ("model",) or ("adapters", "sql").
    models: Mapping[tuple[str, ...], ModelFacts | None] = field(default_factory=dict)
    build: Build | None = None
    source: SourceFacts | None = None

    @property
    def service(self) -> Service:
        return self.launch.service

    @property
    def model(self) -> ModelFacts | None:
        return self.models.get(("model",))

    def value(self, *spellings: str) -> Any:
        """The value of a flag under any of its names, or None."""
        whole = {flag: value for flag, value in self.args.items() if "." not in flag}
        flags = FlagLookup(whole, self.launch.answer, self.flag_forms, {})
        return whole[flag] if (flag := flags.flag(*spellings)) else None

    def number(self, *spellings: str) -> float | None:
        return to_number(self.value(*spellings))
