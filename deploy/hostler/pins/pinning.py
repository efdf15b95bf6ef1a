"""Resolves the pins that a project lacks or that are to move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..config.problems import BadConfig, did_you_mean
from ..config.project import Declared, Project
from ..errors import Invalid
from . import git, hub, registry
from .lockfile import Lockfile, Pin, Ref, refs_of

EVERYTHING = "*"
_SHORT_ID_LENGTH = 12


@dataclass(frozen=True)
class Use:
    """A ref under one key of a service, and the first host that has it."""

    host: Declared
    service: str
    key: tuple[str, ...]
    ref: Ref

    @property
    def label(self) -> str:
        return ".".join([self.service, *self.key])

    def is_chosen(self, choices: Sequence[str]) -> bool:
        return bool({EVERYTHING, self.service, f"{self.service}.{self.key[0]}", self.label} & set(choices))


@dataclass(frozen=True)
class Move:
    use: Use
    before: Pin | None
    after: Pin

    def __str__(self) -> str:
        before = f"{short(self.before)} -> " if self.before else ""
        return f"{self.use.label}: pinned {self.use.ref} at {before}{short(self.after)}"


def short(pin: Pin) -> str:
    return pin["id"].rpartition(":")[2][:_SHORT_ID_LENGTH]


def uses(project: Project) -> Iterator[Use]:
    seen = set()
    for host in project.hosts.values():
        for name, service in host.services.items():
            for key, ref in refs_of(service).items():
                if (name, key, ref) not in seen and ref.own_pin is None:
                    seen.add((name, key, ref))
                    yield Use(host, name, key, ref)


def ask_origin(ref: Ref) -> Pin:
    if ref.kind == "hub":
        return hub.resolve(ref.source, ref.name)
    return {"id": git.resolve(ref.source, ref.name) if ref.kind == "git" else registry.resolve(ref.source)}


def pin(project: Project, lockfile: Lockfile, update: Sequence[str] = ()) -> list[Move]:
    """Sets the pins in memory; the caller saves them."""
    found = list(uses(project))
    for choice in update:
        if choice != EVERYTHING and not any(use.is_chosen([choice]) for use in found):
            hint = did_you_mean(choice, [label for use in found for label in (use.service, use.label)])
            raise Invalid(f"Nothing that is pinned is called {choice}.{hint} Nothing was changed.")
    answers: dict[Ref, Pin] = {}
    moves, problems = [], []
    for use in found:
        before = lockfile.get(use.service, use.ref)
        if before and not use.is_chosen(update):
            continue
        try:
            after = answers[use.ref] = answers.get(use.ref) or ask_origin(use.ref)
        except Invalid as error:
            key = {"git": "ref", "pull": "pull", "hub": "hub"}[use.ref.kind]
            problems.append(use.host.problem(("services", use.service, *use.key, key), error.message))
            continue
        if after != before:
            lockfile.set(use.service, use.ref, after)
            moves.append(Move(use, before, after))
    if problems:
        raise BadConfig(problems)
    return moves
