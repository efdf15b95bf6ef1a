"""Root file systems of images: unpacked from Debian's packages, and packed for `podman import`."""

from lab.bases import mirrors
from lab.cache import cached
from lab.machine import run, run_contained

# What an entrypoint, a health check and a test need beside a server.
TOOLS = ["base-files", "bash", "coreutils", "curl", "dash", "grep", "sed"]
_OPTIONS = [
    "--variant=extract",
    "--mode=root",
    '--aptopt=Acquire::Check-Date "false"',
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
]


def unpack(root, suite, packages):
    """With what they depend on. None of their scripts runs."""
    run_contained("mmdebstrap", *_OPTIONS, f"--include={','.join(packages)}", suite, root, *mirrors(suite))


def archive(root):
    """Of a root in the cache."""

    def pack(folder):
        run("tar", "--create", "--numeric-owner", "--exclude=./dev/*", "--file", folder / "root.tar", "-C", root, ".")

    return cached(f"{root.name.rpartition('-')[0]}-image", root.name, pack) / "root.tar"
