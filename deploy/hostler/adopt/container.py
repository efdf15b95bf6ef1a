"""The `podman run` or `docker run` that every kind of file amounts to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .proposal import Proposal
from .words import Place, Word


@dataclass
class Container:
    # The name of the unit, the Compose service or the container, which the service takes.
    name: str
    # The folder on the host from which relative paths start.
    folder: str = ""
    image: Word | None = None
    command: list[Word] = field(default_factory=list)
    # By podman's long name for them.
    options: dict[str, list[Word]] = field(default_factory=dict)
    # The variables of a Quadlet's [Service], which podman gets and the engine does not.
    variables: dict[str, str] = field(default_factory=dict)
    # What runs it today. With `none`, the engine is installed on the host itself.
    runtime: Literal["quadlet", "podman", "docker", "none"] = "quadlet"
    # The systemd units that have to stop for it.
    units: list[str] = field(default_factory=list)
    # The home of the account that a unit names.
    home: str | None = None
    is_built: bool = False
    is_in_pod: bool = False
    # False if the service's podman will not find the image on the host.
    has_image: bool = True

    def all(self, option: str) -> list[Word]:
        return self.options.get(option, [])

    def last(self, option: str) -> Word | None:
        return next(reversed(self.all(option)), None)

    def add(self, option: str, value: Word) -> None:
        self.options.setdefault(option, []).append(value)


@dataclass
class Candidate:
    """One of a file's containers, which may or may not be a server to adopt."""

    container: Container
    proposal: Proposal
    place: Place
    # Why it may not be running, as in "runs only with the profile gpu".
    condition: str = ""
    # The words in which it may name another container.
    mentions: Sequence[Word] = ()
    # Its further names on a network.
    aliases: Sequence[str] = ()
