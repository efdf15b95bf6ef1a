"""Brings a commit from a repository on the controller into a mirror, as a pack of only what that mirror lacks."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING, Callable, NamedTuple

from . import disk, git_lfs, git_mirrors, tree_urls
from .git_commands import Git, bare, settings

if TYPE_CHECKING:
    from .types.sources import Holdings, MirrorAddress, Shipment

# Enough to find a common ancestor. With none, every object is asked about.
_MOST_COMMITS = 100


class Sendable(NamedTuple):
    """A commit in a bare repository on the controller."""

    url: str
    commit: str
    repository: str
    shallow: list[str]
    tags: dict[str, str]


def tags_of(git: Git, *filters: str) -> dict[str, str]:
    listing = git.run("for-each-ref", *filters, "--format=%(refname) %(objectname)", "refs/tags")
    return dict(line.rpartition(" ")[::2] for line in listing.split("\n") if line)


def shallow_of(repository: str) -> list[str]:
    return disk.peek(f"{repository}/shallow").split()


def header_of(git: Git, commit: str) -> dict[str, list[str]]:
    """As it is stored. `git show` would look for the parents, which a shallow clone lacks."""
    found: dict[str, list[str]] = {}
    for line in git.run("cat-file", "commit", commit).partition("\n\n")[0].split("\n"):
        key, _, value = line.partition(" ")
        found.setdefault(key, []).append(value)
    return found


def _digest(tags: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(tags, sort_keys=True).encode()).hexdigest()


def pack(source: Sendable, to: MirrorAddress, ask: Callable[[list[str]], Holdings], path: str) -> Shipment | None:
    """Writes the pack to `path`. None if the mirror lacks nothing."""
    held = ask([])
    tags = None if held["tags_digest"] == _digest(source.tags) else source.tags
    if held["is_pinned"] and tags is None:
        return None
    disk.write(f"{path}.shallow", _lines(source.shallow))
    git = bare(source.repository).having(GIT_SHALLOW_FILE=f"{path}.shallow")
    # If the mirror's history ends sooner than ours, that it has a commit says nothing of the ancestors.
    common = git.present(held["commits"]) if set(held["shallow"]) <= set(source.shallow) else []
    revisions = [source.commit, *(tags or {}).values(), *(f"^{commit}" for commit in common)]
    # A line that starts with a dash names a commit to take deltas against.
    listing = git.run("rev-list", "--objects-edge", "--stdin", stdin=_lines(revisions)).split("\n")[:-1]
    if held["commits"]:
        # An earlier state of a working tree is on the host alone, so only the host can say what came with it.
        there = set(ask([line.partition(" ")[0] for line in listing if not line.startswith("-")])["objects"])
        listing = [line for line in listing if line.partition(" ")[0] not in there]
    with open(path, "wb") as file:
        # With one thread the bytes are the same next time, so an upload that was cut off resumes.
        words = "pack-objects", "--quiet", "--stdout", "--delta-base-offset", "--threads=1"
        git.run(*words, stdin=_lines(sorted(listing, key=lambda line: not line.startswith("-"))), into=file)
    return {"mirror": to, "shallow": source.shallow, "tags": tags}


def holdings(address: MirrorAddress, objects: list[str]) -> Holdings:
    with git_mirrors.opened(**address) as mirror:
        git = bare(mirror)
        newest = f"--count={_MOST_COMMITS}", "--sort=-committerdate"
        commits = git.run("for-each-ref", *newest, "--format=%(objectname) %(parent)", git_mirrors.PINS).split()
        return {
            "is_pinned": git_mirrors.is_pinned(git, address["commit"]),
            # Listing them again would only lengthen the answer.
            "commits": [] if objects else sorted(set(commits)),
            "shallow": shallow_of(mirror),
            "tags_digest": _digest(tags_of(git)),
            "objects": git.present(objects),
        }


def take(shipment: Shipment, pack_path: str, lfs_path: str | None = None) -> None:
    """The pin comes last, so one that is cut off counts as not taken."""
    address = shipment["mirror"]
    with git_mirrors.opened(**address) as mirror:
        git, commit = bare(mirror), address["commit"]
        with open(pack_path, "rb") as file:
            git.run("index-pack", "--stdin", "--fix-thin", stdin=file)
        _note_shallow(mirror, shipment["shallow"])
        git.run("rev-list", "--objects", "--quiet", commit, "--not", "--all")  # Fails if anything is lacking.
        if lfs_path:
            git_lfs.unpack(lfs_path, mirror)
        if shipment["tags"] is not None:
            # A repository's other tags belong to other commits that this host keeps.
            _set_tags(git, shipment["tags"], drops_others=tree_urls.is_one(address["url"]))
        git.run("update-ref", git_mirrors.PINS + commit, commit)
        # Each shipment adds a pack.
        git.having(*settings({"gc.autoDetach": "false"})).answer("gc", "--auto", "--quiet")


def _note_shallow(mirror: str, sent: list[str]) -> None:
    git = bare(mirror)

    def lacks_parent(commit: str) -> bool:
        parents = header_of(git, commit).get("parent", [])
        return git.present(parents) != parents

    if ends := list(filter(lacks_parent, git.present(sorted({*shallow_of(mirror), *sent})))):
        disk.write(f"{mirror}/shallow", _lines(ends))
    else:
        disk.remove(f"{mirror}/shallow")


def _set_tags(git: Git, tags: dict[str, str], drops_others: bool) -> None:
    before = tags_of(git)
    if drops_others:
        git.run("update-ref", "--stdin", stdin=_lines([f"delete {name}" for name in before if name not in tags]))
    moves = [f"update {name} {target}" for name, target in tags.items() if before.get(name) != target]
    git.run("update-ref", "--stdin", stdin=_lines(moves))


def _lines(items: list[str]) -> str:
    return "".join(f"{item}\n" for item in items)
