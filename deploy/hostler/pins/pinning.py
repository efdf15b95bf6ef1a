"""Resolves the pins that a project lacks or that are to move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..config.problems import did_you_mean
from ..config.project import Declared, Project
from ..errors import Invalid
from . import git, hub, registry
from .errors import Unpinnable
from .lockfile import NAME, Lockfile, Pin, Ref, named_refs, refs_of

EVERYTHING = "*"
_SHORT_ID_LENGTH = 12


@dataclass(frozen=True)
class Use:
    """A ref under one key of a service, and the first host that has it."""

    host: Declared
    service: str
    key: tuple[str, ...]
    ref: Ref
    # Only `--data` names it.
    is_trial: bool = False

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
        if self.use.is_trial:
            return describe_trial(self.use.label, self.use.ref, self.after)
        return f"{self.use.label}: pinned {self.use.ref} at {before}{short(self.after)}"


def describe_trial(label: str, ref: Ref, found: Pin) -> str:
    return f"{label}: {ref} is at {short(found)}. This is a trial: only --data names it, so it is not kept in {NAME}."


def short(pin: Pin) -> str:
    return pin["id"].rpartition(":")[2][:_SHORT_ID_LENGTH]


def uses(project: Project) -> list[Use]:
    found: dict[tuple[str, tuple[str, ...], Ref], Use] = {}
    in_files: set[tuple[str, Ref]] = set()
    for host in project.hosts.values():
        for name, service in host.services.items():
            in_files.update((name, ref) for ref in named_refs(host.without_overrides(name)).values())
            for key, ref in refs_of(service).items():
                if ref.own_pin is None:
                    found.setdefault((name, key, ref), Use(host, name, key, ref))
    return [replace(use, is_trial=(use.service, use.ref) not in in_files) for use in found.values()]


def inherit(project: Project, lockfile: Lockfile) -> list[str]:
    """Gives each renamed service the pins of its former name, in memory. Returns a line for each pin that it uses."""
    renamed = [use for use in uses(project) if use.host.former_names(use.service)]
    before = [lockfile.get(use.service, use.ref) for use in renamed]
    for host in project.hosts.values():
        for name in (name for name, service in host.services.items() if service.renamed_from and refs_of(service)):
            for old, new in pairwise(reversed([name, *host.former_names(name)])):
                lockfile.hand_over(old, new, is_trial=host.without_overrides(new).renamed_from != old)
    return [
        f"{use.label}: keeps the pin of {use.host.former_names(use.service)[0]}, {use.ref} at {short(now)}"
        + (f", in the place of its own {short(own)}" if own else "")
        for use, own in zip(renamed, before, strict=True)
        if (now := lockfile.get(use.service, use.ref)) and now != own
    ]


def _declared(project: Project) -> set[str]:
    services = (each for host in project.hosts.values() for each in host.config.services.items())
    return {name for name, service in services if service.state != "absent"}


def possible_renames(project: Project, lockfile: Lockfile) -> Iterator[str]:
    """A line for each ref that lacks a pin, and has one under a name that is not declared."""
    declared = _declared(project)
    for use in uses(project):
        if use.is_trial or lockfile.get(use.service, use.ref):
            continue
        for name, held in lockfile.holders(use.ref).items():
            # The entries of `operations.image` and `operations.model` have a space, and no service's name has.
            if name not in declared and " " not in name:
                yield (
                    f"{use.label}: {use.ref} gets a pin of its own, though {NAME} has it at {short(held)} for {name}, "
                    f"which no selected host declares. If {use.service} is {name} under a new name, "
                    f"give it `renamed_from: {name}` to keep that pin."
                )


def ask_origin(ref: Ref) -> Pin:
    if ref.kind == "hub":
        return hub.resolve(ref.source, ref.name)
    return {"id": git.resolve(ref.source, ref.name) if ref.kind == "git" else registry.resolve(ref.source)}


def pin(project: Project, lockfile: Lockfile, update: Sequence[str] = (), only_trials: bool = False) -> list[Move]:
    """Sets the pins in memory; the caller saves them."""
    found = [use for use in uses(project) if use.is_trial or not only_trials]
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
            lockfile.set(use.service, use.ref, after, use.is_trial)
            moves.append(Move(use, before, after))
    if problems:
        raise Unpinnable(problems)
    return moves
