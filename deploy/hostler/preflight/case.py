"""All that is known about one launch. Whatever is None is not known yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..config.schema import Service
from ..engines.base import Engine, Launch
from ..shared.types.hosts import DeviceAccess, Podman, Snapshot
from ..shared.types.images import Build, ImageFacts, SourceFacts
from ..shared.types.models import ModelFacts
from .footprint import to_number
from .given import Given


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    engine: Engine
    launch: Launch
    snapshot: Snapshot
    # The service's `args`, with what Hostler adds to them.
    args: Mapping[str, Any]
    # Everything after the binary, one flag to a row.
    rows: Sequence[Sequence[str]]
    env: Mapping[str, str]
    # As in "lucebox at 3f2a91c".
    engine_label: str
    # Where the image and each source come from, in words.
    origins: Mapping[str, str] = field(default_factory=dict)
    # By key, such as ("model",) or ("adapters", "sql").
    models: Mapping[tuple[str, ...], ModelFacts | None] = field(default_factory=dict)
    image: ImageFacts | None = None
    build: Build | None = None
    source: SourceFacts | None = None
    access: DeviceAccess | None = None
    will_build: bool = False
    # The one that builds, which may be another host's.
    build_podman: Podman | None = None
    download_bytes: int = 0
    # The other selected services that are to run on this host.
    neighbours: list["Case"] = field(default_factory=list)
    # The selected services that are to stop, and so give up their memory.
    leaving: set[str] = field(default_factory=set)

    @property
    def service(self) -> Service:
        return self.launch.service

    @property
    def model(self) -> ModelFacts | None:
        return self.models.get(("model",))

    def value(self, *spellings: str) -> Any:
        """The value of a flag under any of its names, or None."""
        whole = {flag: value for flag, value in self.args.items() if "." not in flag}
        given = Given(whole, self.launch.answer, self.engine.flag_forms, {})
        return whole[flag] if (flag := given.flag(*spellings)) else None

    def number(self, *spellings: str) -> float | None:
        return to_number(self.value(*spellings))
