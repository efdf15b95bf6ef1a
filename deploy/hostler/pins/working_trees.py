"""Pins a working tree for one run, as a commit that is made outside the user's repository.

The commit follows from the content and from HEAD alone, so it is the same on every controller and needs no lock file.
"""

import atexit
import fcntl
import os
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..config.rules import local_path
from ..errors import HostlerError
from ..shared import file_locks, git_commands, git_shipments, tree_urls
from ..shared.failure import Failure
from ..shared.git_commands import AS_USER, Git, settings
from ..shared.git_shipments import Sendable
from ..shared.sizes import GIB, MIB, amount
from ..shared.types.images import Build
from . import lockfile, tree_listing
from .tree_listing import GITLINK, Entry, Listing, Repository

# For new and changed files, which every check reads.
MOST_FILE_BYTES = 100 * MIB
MOST_BYTES = GIB
# The year 2000. Builds stamp files with a commit's time, and a zip file has none before 1980.
_TIME_WITHOUT_PARENT = "946684800"
_ABANDONED_SECONDS = 600


@dataclass(frozen=True)
class WorkingTree:
    # Its submodules, and last itself.
    sources: list[Sendable]
    # None if it is built without a history.
    head: str | None
    # Where its files are on the controller, with those of its submodules.
    files: frozenset[Path]

    @property
    def url(self) -> str:
        return self.sources[-1].url

    @property
    def commit(self) -> str:
        """HEAD itself, if nothing differs."""
        return self.sources[-1].commit


_TAKEN: dict[tuple[str, str], WorkingTree] = {}


@cache
def of(root: Path, path: str) -> WorkingTree | HostlerError:
    """Read once, so that every host of a run gets the same, however the files change meanwhile.

    An error is for the planner to report. It must not get in the way of `status` or `rollback`.
    """
    try:
        folder = local_path(root, path).resolve()
        if not folder.is_dir():
            raise Failure("There is no such folder. Paths start from the project's folder.")
        tree = _take(folder, tree_urls.of(path), (root / lockfile.NAME).resolve())
    except (Failure, OSError) as error:
        failure = Failure.of(error)
        return HostlerError(" ".join([f"image.path: {path} cannot be built. {failure.message}", *failure.log]))
    _TAKEN[tree.url, tree.commit] = tree
    return tree


def behind(build: Build) -> WorkingTree:
    return _TAKEN[build["git"], build["commit"]]


def _take(folder: Path, url: str, lock: Path, around: Sequence[Repository] = ()) -> WorkingTree:
    """`around` are the repositories in which this one only lies. What they ignore is left out too."""
    theirs, own = tree_listing.repository_of(folder), Path(tempfile.mkdtemp(dir=_scratch()))
    git_commands.init_bare(str(own), theirs.object_format if theirs else "sha1")
    (own / "info").mkdir()
    (own / "info/attributes").write_text("* -filter\n")
    # From the top, so that the attributes above a subfolder count.
    top = theirs.top if theirs else folder
    place = "-C", str(top), f"--git-dir={own}", "--work-tree=."
    if theirs:
        (own / "objects/info/alternates").write_bytes(os.fsencode(theirs.objects) + b"\n")
        history, listing = theirs.history(), theirs.listing()
    else:
        history, listing = None, Listing()
        tree_listing.add_untracked(listing, Git(*place, *settings({"core.fsmonitor": "false"}), env=AS_USER))
    if lock.is_relative_to(folder):
        # An apply writes it, and would find that it has to build again.
        listing.unsettled.discard(str(lock.relative_to(folder)))
    for outer in around:
        ignored = outer.ignored([folder / path for path in listing.unsettled - listing.tracked.keys()])
        listing.unsettled -= {str(path.relative_to(folder)) for path in ignored}
    to_read = _files_to_read(folder, listing)
    inner = _inner_trees(folder, url, lock, listing, theirs, around)
    entries = {path: each for path, each in listing.tracked.items() if path not in listing.repositories}
    entries = {path: each for path, each in entries.items() if path in to_read or path not in listing.unsettled}
    git = Git(*place, *settings({**listing.disk_settings, "core.safecrlf": "false", "core.fsync": "none"}))
    links = {path: Entry(GITLINK, tree.commit) for path, tree in inner.items()}
    content = _write_tree(git, folder.relative_to(top), entries | links, to_read)
    head, shallow, tags = history or (None, [], {})
    source = Sendable(url, _commit(git, content, head), str(own), shallow, tags)
    files = frozenset(folder / path for path in {*entries, *to_read}).union(*(tree.files for tree in inner.values()))
    return WorkingTree([*(each for tree in inner.values() for each in tree.sources), source], head, files)


def _inner_trees(
    folder: Path, url: str, lock: Path, listing: Listing, theirs: Repository | None, around: Sequence[Repository]
) -> dict[str, WorkingTree]:
    found = {}
    for path in sorted(listing.repositories):
        inner, inner_url = folder / path, tree_urls.inside(url, path)
        if (inner / ".git").exists():
            if theirs is None or path in listing.tracked:
                found[path] = _take(inner, inner_url, lock, around)
            elif Repository(inner, inner).objects != theirs.objects:  # Else it is another branch's worktree.
                found[path] = _take(inner, inner_url, lock, [*around, theirs])
        elif path not in listing.unwanted:
            there = f"git -C {shlex.quote(str(folder))}"
            raise Failure(
                f"The submodule {path} is not checked out. Run `{there} submodule update --init --recursive`. "
                "In a sparse checkout, add its folder too. "
                "To build without it, set its `submodule.NAME.update` to `none` with `git config`."
            )
    return found


def _files_to_read(folder: Path, listing: Listing) -> set[str]:
    """A filtered file that would break a limit stays as the index has it: for LFS, a pointer."""
    sizes = {path: size for path in listing.unsettled | listing.filtered if (size := _size(folder / path)) is not None}
    chosen = {path: size for path, size in sizes.items() if path not in listing.filtered}
    _require_within_limits(chosen)
    room = MOST_BYTES - sum(chosen.values())
    for size, path in sorted((sizes[path], path) for path in listing.filtered & sizes.keys()):
        if size <= min(room, MOST_FILE_BYTES):
            chosen[path], room = size, room - size
        else:
            listing.unsettled.discard(path)
    return set(chosen)


def _size(path: Path) -> int | None:
    """None for what git cannot hold: what is gone, lies behind a link, or is no file or link."""
    try:
        info = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_file = stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)
    return info.st_size if is_file and path.parent.resolve() == path.parent else None


def _require_within_limits(sizes: dict[str, int]) -> None:
    largest = max(sorted(sizes), key=sizes.__getitem__, default="")
    advice = "Put what the build does not need in .gitignore, and `git add` what it does. Weights go under `model`."
    if sizes and sizes[largest] > MOST_FILE_BYTES:
        raise Failure(
            f"{largest} has {amount(sizes[largest])}, and the limit for a new or changed file is "
            f"{amount(MOST_FILE_BYTES)}. {advice}"
        )
    if (total := sum(sizes.values())) > MOST_BYTES:
        raise Failure(
            f"Its {len(sizes)} new and changed files have {amount(total)}, and the limit is {amount(MOST_BYTES)}. "
            f"The largest is {largest}. {advice}"
        )


def _write_tree(git: Git, subfolder: Path, entries: dict[str, Entry], to_read: Collection[str]) -> str:
    prefix = f"{subfolder}/" if subfolder.parts and (entries or to_read) else ""
    index = "".join(f"{entry.mode} {entry.object}\t{prefix}{path}\0" for path, entry in entries.items())
    git.run("update-index", "-z", "--index-info", stdin=index)
    paths = "\0".join(prefix + path for path in sorted(to_read))
    git.run("update-index", "--add", "--replace", "--remove", "-z", "--stdin", stdin=paths)
    try:
        return git.line("write-tree", f"--prefix={prefix}")
    except Failure as failure:
        if any("invalid object" in line for line in failure.log):
            raise Failure(
                "The clone lacks some of its files, as a partial one does outside its sparse checkout. "
                "`git sparse-checkout disable` fetches them.",
                failure.log[:1],
            ) from None
        raise


def _commit(git: Git, content: str, head: str | None) -> str:
    parent, when = "", _TIME_WITHOUT_PARENT
    if head:
        header = git_shipments.header_of(git, head)
        if header["tree"] == [content]:
            return head
        parent, when = f"parent {head}\n", header["committer"][0].split()[-2]
    person = f"Hostler <hostler@localhost> {when} +0000"
    text = f"tree {content}\n{parent}author {person}\ncommitter {person}\n\nWorking tree\n"
    return git.line("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)


@cache
def _scratch() -> str:
    """Lasts as long as this process. Ctrl-C ends one with no clean-up, so the next removes what it left."""
    prefix = f"hostler-trees-{os.getuid()}-"
    for earlier in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        with suppress(OSError):
            if time.time() - earlier.lstat().st_mtime > _ABANDONED_SECONDS and not file_locks.is_locked(
                str(earlier / "alive")
            ):
                shutil.rmtree(earlier)
    folder = tempfile.mkdtemp(prefix=prefix)
    fcntl.flock(os.open(f"{folder}/alive", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
