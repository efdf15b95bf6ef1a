"""conda-forge's CPU build of Ollama."""

from lab import conda
from lab.cache import cached
from lab.real_engines import roots

PACKAGE = "ollama ==0.24.0 cpu*"
SUITE = "trixie"
PREFIX = "/opt/ollama"


def root():
    def fill(folder):
        roots.unpack(folder, SUITE, roots.TOOLS)
        conda.install(PACKAGE, folder / PREFIX.lstrip("/"), folder / "tmp", seen_as=PREFIX)
        (folder / "usr/bin/ollama").symlink_to(f"{PREFIX}/bin/ollama")

    return cached("ollama", [PACKAGE, SUITE, roots.TOOLS], fill)


def archive():
    return roots.archive(root())
