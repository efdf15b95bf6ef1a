"""Puts the content of Git LFS files in place of their pointers, or says why a build gets the pointers."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import tarfile
from typing import TYPE_CHECKING

from . import commands, disk, tree_urls
from .failure import Failure
from .git_commands import AS_USER, Git, in_checkout
from .sizes import MIB

if TYPE_CHECKING:
    from .types.progress import Progress

_POINTER = re.compile(r"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_MOST_POINTER_BYTES = 1024
_NAMED = 3


def fill(folder: str, url: str, mirror: str, progress: Progress) -> None:
    """The mirror keeps the content. A file that cannot be had is no failure, since the build may never read it."""
    pointers = _pointers(folder, url)
    lacking = {digest for digest in set(pointers.values()) if not _has(mirror, digest)}
    why = _fetch(folder, url, mirror, progress) if lacking else ""
    lacking = {digest for digest in lacking if not _has(mirror, digest)}
    filled = [name for name, digest in pointers.items() if digest not in lacking]
    for name in filled:
        shutil.copyfile(_path(mirror, pointers[name]), f"{folder}/{name}")
    if filled:
        # Else the git in a build, which has no LFS, would call the checkout dirty.
        in_checkout(folder).run("update-index", "--assume-unchanged", "-z", "--stdin", stdin="\0".join(filled))
    if left := [name for name, digest in pointers.items() if digest in lacking]:
        names = ", ".join(left[:_NAMED]) + (f" and {len(left) - _NAMED} more" if len(left) > _NAMED else "")
        progress("note", f"The build gets Git LFS pointers, not the content, for {names} of {url}. {why}")


def _pointers(folder: str, url: str) -> dict[str, str]:
    """The hash that each names, by file."""
    found = {}
    # A working tree may be a subfolder, which comes without the attributes above it.
    among = "." if tree_urls.is_one(url) else ":(attr:filter=lfs)"
    for name in in_checkout(folder).records("ls-files", "-z", "--", among):
        path = f"{folder}/{name}"
        is_small = not os.path.islink(path) and os.path.isfile(path) and os.path.getsize(path) < _MOST_POINTER_BYTES
        if is_small and (pointer := _POINTER.fullmatch(disk.peek(path))):
            found[name] = pointer[1]
    return found


def _fetch(folder: str, url: str, mirror: str, progress: Progress) -> str:
    """Returns the reason for whatever is still lacking afterwards."""
    if tree_urls.is_one(url):
        return "If it reads them, run `git lfs pull` on the controller. Files over the size limits stay pointers."
    if not commands.which("git-lfs"):
        return "If it reads them, install git-lfs on the host that builds or, if that has no route, on the controller."
    git = Git("-C", folder, env=AS_USER)
    # With -c it would also count for an origin on this machine.
    in_checkout(folder).run("config", "lfs.storage", f"{mirror}/lfs")
    try:
        git.stream("lfs", "fetch", "origin", "HEAD", on_line=lambda line: progress("check out", line))
    except Failure as failure:
        if failure.kind == "disk-full":
            raise
        return f"git-lfs could not fetch them: {' '.join(failure.log[-2:])}"
    finally:
        in_checkout(folder).run("config", "--unset", "lfs.storage")
    return "`lfs.fetchinclude` or `lfs.fetchexclude` leaves them out."


def _path(mirror: str, digest: str) -> str:
    return f"{mirror}/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}"


def _has(mirror: str, digest: str) -> bool:
    """git-lfs does not sync, so a power cut can leave the wrong bytes. Those are removed."""
    path, running = _path(mirror, digest), hashlib.sha256()
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        while chunk := file.read(MIB):
            running.update(chunk)
    if running.hexdigest() != digest:
        disk.remove(path)
    return running.hexdigest() == digest


def pack(mirror: str, archive: str) -> bool:
    """For a host that cannot fetch the content. Returns whether there is any."""
    paths = sorted(glob.glob(f"{glob.escape(mirror)}/lfs/objects/*/*/*"))
    with tarfile.open(archive, "w") as tar:
        for path in paths:
            member = tarfile.TarInfo(os.path.basename(path))  # With no time, so that an upload can resume.
            member.size = os.path.getsize(path)
            with open(path, "rb") as file:
                tar.addfile(member, file)
    return bool(paths)


def unpack(archive: str, mirror: str) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            if re.fullmatch("[0-9a-f]{64}", member.name) and (content := tar.extractfile(member)):
                path = _path(mirror, member.name)
                disk.make_folder(os.path.dirname(path))
                with open(f"{path}.part", "wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                disk.rename(f"{path}.part", path)
