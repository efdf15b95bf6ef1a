"""Checks out a pinned commit. The host keeps every commit that it has built, whatever happens to the branch."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import commands, disk, documents, file_locks
from .failure import Failure

if TYPE_CHECKING:
    from .types.progress import Progress

# No prompts, and no transport through which a submodule's URL could run a command.
GIT_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_LFS_SKIP_SMUDGE": "1"}
GIT_ENV["LC_ALL"] = "C"  # The kind of a failure is read from git's English words.
# By default git syncs neither a ref nor the loose objects of a small fetch. Before 2.36 it can only sync packs.
_SYNCED = ("-c", "core.fsync=all", "-c", "fetch.unpackLimit=1")
_GITLINK = "160000"


def _git(folder: str, *words: str, stdin: bytes = b"") -> str:
    return commands.run(["git", *_SYNCED, "-C", folder, *words], stdin, timeout=3600, env=GIT_ENV)


def check_out(store: str, url: str, commit: str, folder: str, progress: Progress, main_url: str) -> None:
    """Makes `folder` a real clone, with tags, as builds that ask git for their version need."""
    with _mirror(store, f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.git", main_url) as mirror:
        _fetch_commit(mirror, url, commit, progress)
        progress("check out", f"{url} at {commit[:12]}")
        _git("/", "clone", "--quiet", "--no-checkout", "--", mirror, folder)
    _git(folder, "remote", "set-url", "origin", "--", url)
    _git(folder, "checkout", "--quiet", "--detach", commit)
    for path, submodule_url, submodule_commit in _submodules(folder):
        check_out(store, submodule_url, submodule_commit, f"{folder}/{path}", progress, main_url)


def take_bundle(store: str, name: str, bundle: str, main_url: str) -> None:
    with _mirror(store, name, main_url) as mirror:
        _git(mirror, "fetch", "--quiet", "--", bundle, "+refs/*:refs/*")


@contextmanager
def _mirror(store: str, name: str, main_url: str) -> Iterator[str]:
    mirror = f"{store}/sources/{name}"
    with file_locks.exclusive(f"{mirror}.lock"):
        # Tells a prune which builds need this repository, since it may be a submodule of theirs.
        documents.save(f"{mirror}.json", sorted({*(documents.load(f"{mirror}.json") or []), main_url}))
        _remove_leftovers(mirror)
        _git("/", "init", "--quiet", "--bare", "--", mirror)
        yield mirror


def _remove_leftovers(mirror: str) -> None:
    """A git that was cut off leaves lock files and empty files, and the next git fails on them."""
    top = glob.escape(mirror)
    for path in [*glob.glob(f"{top}/*"), *glob.glob(f"{top}/refs/**", recursive=True)]:
        if os.path.isfile(path) and (path.endswith(".lock") or not disk.peek(path).strip("\0")):
            disk.remove(path)


def _fetch_commit(mirror: str, url: str, commit: str, progress: Progress) -> None:
    def has_commit() -> bool:
        return not commands.attempt(["git", "-C", mirror, "cat-file", "-e", f"{commit}^{{commit}}"]).returncode

    def fetch(*refspecs: str) -> None:
        argv = ["git", *_SYNCED, "-C", mirror, "fetch", "--progress", "--", url, *refspecs]
        commands.stream(argv, lambda line: progress("fetch", line), GIT_ENV)

    pin = f"refs/heads/pinned/{commit}"
    if not commands.attempt(["git", "-C", mirror, "rev-parse", "--verify", pin]).returncode:
        return
    progress("fetch", f"{url} at {commit[:12]}")
    try:
        fetch(f"+{commit}:{pin}")
    except Failure:
        # Some servers hand out only what a ref points at.
        fetch("+refs/heads/*:refs/upstream/*", "+refs/tags/*:refs/tags/*")
        if not has_commit():
            raise Failure(
                f"{url} no longer has the pinned commit {commit}, and this host never had it. "
                "Push that commit again, or move the pin with `hostler lock --update`."
            ) from None
        _git(mirror, "update-ref", pin, commit)


def _submodules(folder: str) -> list[tuple[str, str, str]]:
    """Path, URL and commit of each."""
    if not os.path.isfile(f"{folder}/.gitmodules"):
        return []
    entries = (entry.partition("\t") for entry in _git(folder, "ls-files", "--stage", "-z").split("\0"))
    commits = {path: info.split()[1] for info, _, path in entries if info.startswith(_GITLINK)}
    declared = _settings(folder, "--file=.gitmodules")
    names = {path: key[: -len(".path")] for key, path in declared.items() if key.endswith(".path") and path in commits}
    if names:
        _git(folder, "submodule", "--quiet", "init", "--", *names)  # Resolves relative URLs.
    resolved = _settings(folder, "--local")
    return [(path, resolved[f"{name}.url"], commits[path]) for path, name in names.items()]


def _settings(folder: str, source: str) -> dict[str, str]:
    return dict(entry.partition("\n")[::2] for entry in _git(folder, "config", source, "--list", "-z").split("\0"))


def apply_patch(folder: str, name: str, content: bytes) -> None:
    try:
        _git(folder, "apply", "--whitespace=nowarn", "-", stdin=content)
    except Failure as failure:
        message = f"The patch {name} does not apply to the pinned commit. Rebase it, or take it out of `patches`."
        raise Failure(message, failure.log) from None
