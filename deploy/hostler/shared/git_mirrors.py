"""Checks out a pinned commit. The host keeps every commit that it has built, whatever happens to the branch."""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from . import disk, documents, file_locks, git_commands, git_lfs, tree_urls
from .failure import Failure
from .git_commands import AS_USER, Git, bare, in_checkout

if TYPE_CHECKING:
    from .types.progress import Progress

PINS = "refs/heads/pinned/"
_GITLINK = "160000"
# For servers that hand out only what a ref points at. The second, with every pull request, can be far larger.
_WIDER_FETCHES = (("+refs/heads/*:refs/upstream/*", "+refs/tags/*:refs/tags/*"), ("+refs/*:refs/everything/*",))


class Clone(NamedTuple):
    url: str
    commit: str
    mirror: str


def check_out(
    store: str, url: str, commit: str, folder: str, progress: Progress, main_url: str, with_lfs: bool = True
) -> list[Clone]:
    """Makes `folder` a real clone, with tags, as builds that ask git for their version need.

    Returns it and its submodules.
    """
    with opened(store, url, commit, main_url) as mirror:
        _fetch_commit(mirror, url, commit, progress)
        progress("check out", f"{url} at {commit[:12]}")
        serving = "--upload-pack=git -c 'safe.directory=*' upload-pack"
        in_checkout("/").run("clone", "--quiet", "--no-checkout", serving, "--", mirror, folder)
    git = in_checkout(folder)
    git.run("remote", "set-url", "origin", "--", url)
    git.run("checkout", "--quiet", "--detach", commit)
    if with_lfs:
        git_lfs.fill(folder, url, mirror, progress)
    clones = [Clone(url, commit, mirror)]
    for path, inner_url, inner_commit in _submodules(folder, url):
        clones += check_out(store, inner_url, inner_commit, f"{folder}/{path}", progress, main_url, with_lfs)
    return clones


@contextmanager
def opened(store: str, url: str, commit: str, main_url: str) -> Iterator[str]:
    """The mirror that is to hold this commit, locked."""
    object_format = git_commands.format_of(commit)
    key = url if object_format == "sha1" else f"{url} {object_format}"
    mirror = f"{store}/sources/{hashlib.sha256(os.fsencode(key)).hexdigest()[:16]}.git"
    with file_locks.exclusive(f"{mirror}.lock"):
        # Tells a prune which builds need this repository, since it may be a submodule of theirs.
        documents.save(f"{mirror}.json", sorted({*(documents.load(f"{mirror}.json") or []), main_url}))
        _remove_leftovers(mirror)
        found = bare(mirror).answer("rev-parse", "--show-object-format") if os.path.isfile(f"{mirror}/config") else None
        if {found, object_format} == {"sha1", "sha256"}:
            shutil.rmtree(mirror)  # The user's default made it, and no commit of this kind can be in it.
        if found != object_format:
            git_commands.init_bare(mirror, object_format)
        yield mirror


def _remove_leftovers(mirror: str) -> None:
    """A git that was cut off leaves lock files and empty files, and the next git fails on them."""
    top = glob.escape(mirror)
    for pattern in (f"{top}/*", f"{top}/refs/**", f"{top}/reftable/*.lock"):
        for path in glob.glob(pattern, recursive=True):
            if os.path.isfile(path) and (path.endswith(".lock") or not disk.peek(path).strip("\0")):
                disk.remove(path)


def is_pinned(git: Git, commit: str) -> bool:
    return git.answer("rev-parse", "--verify", PINS + commit) is not None


def _fetch_commit(mirror: str, url: str, commit: str, progress: Progress) -> None:
    def fetch(*refspecs: str) -> None:
        words = "fetch", "--progress", "--no-recurse-submodules", "--", url, *refspecs
        bare(mirror, AS_USER).stream(*words, on_line=lambda line: progress("fetch", line))

    git = bare(mirror)
    if is_pinned(git, commit):
        return
    if tree_urls.is_one(url):
        raise Failure(f"This host no longer has what was sent of {url}. Apply again.")
    progress("fetch", f"{url} at {commit[:12]}")
    try:
        fetch(f"+{commit}:{PINS}{commit}")
    except Failure:
        for refspecs in _WIDER_FETCHES:
            fetch(*refspecs)
            if git.present([commit]):
                git.run("update-ref", PINS + commit, commit)
                return
        raise Failure(
            f"{url} no longer has the pinned commit {commit}, and this host never had it. "
            "Push that commit again, or move the pin with `hostler lock --update`."
        ) from None


def _submodules(folder: str, url: str) -> list[tuple[str, str, str]]:
    """Path, URL and commit of each."""
    git = in_checkout(folder)
    entries = (entry.partition("\t") for entry in git.records("ls-files", "--stage", "-z"))
    commits = {path: info.split()[1] for info, _, path in entries if info.startswith(_GITLINK)}
    if tree_urls.is_one(url):
        return [(path, tree_urls.inside(url, path), commit) for path, commit in commits.items()]
    declared = git.config("--file=.gitmodules") if os.path.isfile(f"{folder}/.gitmodules") else {}
    names = {path: key[: -len(".path")] for key, path in declared.items() if key.endswith(".path") and path in commits}
    if names:
        git.run("submodule", "--quiet", "init", "--", *names)  # Resolves relative URLs.
    resolved = git.config("--local")
    return [(path, resolved[f"{name}.url"], commits[path]) for path, name in names.items()]


def apply_patch(folder: str, name: str, content: bytes) -> None:
    try:
        in_checkout(folder).run("apply", "--whitespace=nowarn", "-", stdin=content)
    except Failure as failure:
        message = f"The patch {name} does not apply to the pinned commit. Rebase it, or take it out of `patches`."
        raise Failure(message, failure.log) from None
