"""Where the sockets of connections go. Whoever can open one has the login."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache

# Not TMPDIR or the home folder: macOS allows a socket's path 103 bytes, ssh needs 17 of them, and NFS has no sockets.
_TOP = "/tmp"


def path_for(name: str) -> str:
    return f"{_folder()}/{name}"


@cache
def _folder() -> str:
    folder = f"{_TOP}/hostler-ssh-{os.geteuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    is_private = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077
    # If somebody else has taken the name, connections are not found again.
    return folder if is_private else tempfile.mkdtemp(prefix="hostler-ssh-", dir=_TOP)
