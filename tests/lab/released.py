"""Released versions of Hostler, from git history."""

import sys
import tarfile
from io import BytesIO
from pathlib import Path

from lab.cache import cached
from lab.machine import run

# Each released commit, and the dialect in which it words its units. Add to it at each release.
RELEASED = {"619a108": 1}
_REPOSITORY = Path(__file__).parents[2]


def check_out(commit, folder):
    """Needs the commit, so a shallow clone wants `git fetch --unshallow`."""
    with tarfile.open(fileobj=BytesIO(run("git", "-C", _REPOSITORY, "archive", commit, text=False))) as archive:
        archive.extractall(folder, filter="tar")
    return folder


def installed(commit):
    """A folder for PYTHONPATH. The dependencies are today's."""

    def install(folder):
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", f"--target={folder}/site"]
        run(sys.executable, "-m", "pip", "install", *options, check_out(commit, folder / "source"))

    return cached(f"hostler-{commit}", sys.version_info[:2], install) / "site"
