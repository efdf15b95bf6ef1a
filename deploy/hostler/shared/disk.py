"""Small files, written so that a power cut leaves either the old content or the new."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from . import commands
from .failure import Failure
from .sizes import amount

if TYPE_CHECKING:
    from .types.releases import FileState


def read(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return file.read().decode("utf-8", "surrogateescape")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def peek(path: str) -> str:
    """The text of a file that is not ours and may be unreadable, such as one in /sys or /proc."""
    try:
        return read(path) or ""
    except OSError:
        return ""


def names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def own_names(folder: str) -> list[str]:
    """For a folder of Hostler's, where one that cannot be read must not pass for an empty one."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def entry(path: str) -> str:
    """The path with its folder's links resolved, but not a link at its end."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        sync(os.path.dirname(folder))


def write(path: str, content: str | bytes, mode: int = 0o644) -> None:
    temporary = _temporary(path)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
    except OSError as error:
        remove(temporary)
        raise Failure(f"Cannot write {path}: {error.strerror}.") from None
    rename(temporary, path)


def rename(source: str, path: str) -> None:
    os.replace(source, path)
    sync(os.path.dirname(path))


def hard_link(source: str, path: str) -> None:
    temporary = _temporary(path)
    os.link(source, temporary)
    rename(temporary, path)
    remove(temporary)  # A rename between two names of one file leaves both.


def remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
        sync(os.path.dirname(path))


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(folder: str) -> None:
    """For what another program wrote and did not sync, before a ledger says that it is there."""
    commands.run(["sync", "-f", folder], timeout=3600)


def capture(path: str) -> FileState | None:
    if os.path.islink(path):
        return {"link": os.readlink(path)}
    if not os.path.isfile(path):
        return None
    # A file whose mode shuts its owner out reads as empty, which is reported like any other edit.
    return {"text": peek(path), "mode": stat.S_IMODE(os.stat(path).st_mode)}


def put(path: str, state: FileState | None) -> None:
    """Makes `path` what `capture` returned."""
    if capture(path) == state:
        return
    if state is None:
        remove(path)
        folder = os.path.dirname(path)
        if folder.endswith(".d"):
            with suppress(OSError):  # It holds more, or is a link.
                os.rmdir(folder)
    elif "link" in state:
        temporary = _temporary(path)
        os.symlink(state["link"], temporary)
        rename(temporary, path)
    else:
        write(path, state["text"], state["mode"])


def nearest(path: str) -> str:
    """The path itself or, if that is yet to be made, the folder that it would be made in."""
    return path if os.path.exists(path) else nearest(os.path.dirname(path))


def free_space(path: str) -> int:
    usage = os.statvfs(nearest(path))
    return usage.f_bavail * usage.f_frsize


def require_writable(folder: str) -> None:
    folder = nearest(folder)
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        raise Failure(f"{folder} is on a read-only file system. Mount it for writing; `dmesg` may say why it is not.")
    if not os.access(folder, os.W_OK):
        raise Failure(f"A file in {folder} has to change, and this user may not write there. Change its owner.")


def require_space(folder: str, needed: int, purpose: str) -> None:
    if (free := free_space(folder)) < needed:
        raise Failure(f"{purpose} needs {amount(needed)} in {folder}, which has {amount(free)} free. Make room there.")


def _temporary(path: str) -> str:
    folder, name = os.path.split(path)
    make_folder(folder)
    return f"{folder}/.{name[:100]}.{os.getpid()}.draft"


def stamp(path: str) -> list[int] | None:
    try:
        info = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [info.st_size, info.st_mtime_ns, info.st_ino]
