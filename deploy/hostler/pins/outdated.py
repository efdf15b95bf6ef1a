"""How far each pin is behind its ref. Asks the origins, and writes nothing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .. import engines
from ..config.project import Project
from ..console import terminal
from ..errors import HostlerError, Invalid
from . import file_selection, git, pinning
from .errors import Gone
from .lockfile import Lockfile, Pin, Ref, refs_of
from .pinning import Use

State = Literal["current", "behind", "rewritten", "moved", "gone", "unpinned", "error"]
_FILES_NAMED = 3


@dataclass
class Review:
    name: str
    ref: str
    pinned: str | None
    latest: str | None = None
    state: State = "current"
    detail: str = "up to date"
    commits_behind: int | None = None
    # Of a Hub repo: the staged files that an update would add, change or remove.
    changed_files: list[str] | None = None


def review(project: Project, lockfile: Lockfile) -> list[Review]:
    """If an origin fails, that is noted in its own review and the others are still asked."""
    ask, distance = functools.cache(pinning.ask_origin), functools.cache(git.commits_between)
    pinning.inherit(project, lockfile)
    reviews = []
    for use in pinning.uses(project):
        pin = lockfile.get(use.service, use.ref)
        found = Review(use.label, str(use.ref), pin["id"] if pin else None)
        try:
            _compare(found, use, pin, project, ask, distance)
        except Gone:
            found.state, found.detail = "gone", "the ref is gone"
        except HostlerError as error:
            found.state, found.detail = "error", " ".join([error.message, *error.log[:1]])
        reviews.append(found)
    return reviews


def _compare(
    found: Review,
    use: Use,
    pin: Pin | None,
    project: Project,
    ask: Callable[[Ref], Pin],
    distance: Callable[[str, str, str], int | None],
) -> None:
    latest = ask(use.ref)
    found.latest = latest["id"]
    if pin is None:
        found.state, found.detail = "unpinned", "a trial, which is not pinned" if use.is_trial else "not pinned yet"
    elif pin["id"] == latest["id"]:
        return
    elif use.ref.kind == "pull":
        found.state, found.detail = "moved", "the tag has a new digest"
    elif use.ref.kind == "hub":
        found.state = "moved"
        try:
            found.changed_files = _changed_files(project, use, pin, latest)
        except Invalid as error:
            found.detail = f"a new revision, which cannot be staged. {error.message}"
        else:
            found.detail = f"a new revision; {_in_words(found.changed_files)}"
    elif count := distance(use.ref.source, pin["id"], latest["id"]):
        found.state, found.detail, found.commits_behind = "behind", f"{terminal.count(count, 'commit')} behind", count
    else:
        found.state, found.detail = "rewritten", "rewritten: the pinned commit is no longer on this ref"


def _changed_files(project: Project, use: Use, before: Pin, after: Pin) -> list[str]:
    """Hosts that share a pin may each stage other files of it."""
    changed = set()
    for host in project.hosts.values():
        service = host.services.get(use.service)
        if service and refs_of(service).get(use.key) == use.ref:
            source = service.sources()[use.key]
            weights = None if use.key[0] == "files" else engines.named(service.engine).weights
            old, new = (
                {
                    (name, pin["files"][name]["digest"])
                    for name in file_selection.select(pin["files"], source, weights, use.key == ("draft",))[0]
                }
                for pin in (before, after)
            )
            changed |= {name for name, _ in old ^ new}
    return sorted(changed)


def _in_words(changed: list[str]) -> str:
    if not changed:
        return "the staged files are the same"
    more = f" and {len(changed) - _FILES_NAMED} more" if len(changed) > _FILES_NAMED else ""
    return f"staged files differ: {', '.join(changed[:_FILES_NAMED])}{more}"


def show(reviews: list[Review]) -> None:
    if not reviews:
        return terminal.say("Nothing here has a ref that can move.")
    rows = [
        [
            each.name,
            each.ref,
            *(pinning.short({"id": pin}) if pin else "-" for pin in (each.pinned, each.latest)),
            each.detail,
        ]
        for each in reviews
    ]
    terminal.table(["PIN", "REF", "PINNED", "LATEST", "STATE"], rows)
    if any(each.state in ("behind", "rewritten", "moved") for each in reviews):
        terminal.tell("`hostler lock INVENTORY --update PIN` moves one.")
