"""conda-forge's build of the oldest Python that a host may have."""

from lab import conda
from lab.cache import cached
from lab.machine import run

VERSION = "3.9"
PREFIX = "opt/python"


def python_overlay():
    """Files that make it a host's `python3`."""
    return cached("oldest-python", [VERSION, PREFIX], _fill)


def _fill(tree):
    conda.install(f"python {VERSION}.*", tree / PREFIX, tree)
    (tree / "usr/bin").mkdir(parents=True)
    (tree / "usr/bin/python3").symlink_to(f"/{PREFIX}/bin/python{VERSION}")
    run("chmod", "-R", "a+rX", tree)
