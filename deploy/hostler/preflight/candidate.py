"""What the preflight rules are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..engines.api.engine import Engine
from ..engines.api.launch_facts import LaunchFacts
from ..release.assembly import Wanted
from ..shared.types.hosts import DeviceAccess, Podman, Snapshot
from ..shared.types.images import ImageFacts


@dataclass(frozen=True)
class Staging:
    """What a rehearsal is made from."""

    wanted: Wanted
    image_id: str
    has_files: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(LaunchFacts):
    """A service that is to run on a host: the facts of its launch, and those of the host that no engine needs."""

    name: str
    engine: Engine
    snapshot: Snapshot
    # Where the image and each source come from, in words.
    origins: Mapping[str, str] = field(default_factory=dict)
    image: ImageFacts | None = None
    access: DeviceAccess | None = None
    # None while the image is not on the host, or a pin or a path of the user's is missing.
    staging: Staging | None = None
    will_build: bool = False
    # The one that builds, which may be another host's.
    build_podman: Podman | None = None
    download_bytes: int = 0
    # The other selected services that are to run on this host.
    neighbours: list["Candidate"] = field(default_factory=list)
    # The selected services that are to stop, and so give up their memory.
    leaving: set[str] = field(default_factory=set)

    @property
    def known_architectures(self) -> list[str]:
        """As the image lists them, or else its source. Empty if neither does."""
        listed = self.launch.answer.get("architectures") if self.launch.answer else None
        return listed or (self.source["found"].get("architectures", []) if self.source else [])
