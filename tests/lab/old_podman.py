"""conda-forge's podman 4.8.1. It has buildah 1.33, as Ubuntu 24.04's 4.9.3 has, which no package here holds."""

from lab import conda
from lab.cache import cached
from lab.machine import run, write_tree

PACKAGE = "podman ==4.8.1"
PREFIX = "opt/podman"
# Hostler refuses a podman before 4.9, for its Quadlet.
LAUNCHER = f"""\
#!/bin/sh
[ "$*" != --version ] || exec echo podman version 4.9.0
PATH=$PATH:/{PREFIX}/bin exec /{PREFIX}/bin/podman "$@"
"""


def old_podman_overlay():
    """Files that make it a host's `podman`. Such a host builds, and is not for services."""
    return cached("old-podman", [PACKAGE, PREFIX, LAUNCHER], _fill)


def _fill(tree):
    conda.install(PACKAGE, tree / PREFIX, tree, seen_as=f"/{PREFIX}")
    write_tree(tree, {"usr/bin/podman": LAUNCHER})
    # These would have every user keep networks under the prefix. Debian's apply without them.
    (tree / PREFIX / "share/containers/containers.conf").unlink()
    run("chmod", "-R", "a+rX", tree)
