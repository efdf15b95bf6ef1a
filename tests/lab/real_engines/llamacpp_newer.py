"""The llama.cpp of Debian's testing suite, which is newer than conda-forge's and differs in flags and defaults."""

from lab.cache import cached
from lab.real_engines import roots

SUITE = "forky"
PACKAGES = ["llama.cpp-tools", *roots.TOOLS]
SERVER = "/usr/bin/llama-server"


def root():
    def fill(folder):
        roots.unpack(folder, SUITE, PACKAGES)
        (folder / "app").mkdir()
        (folder / "app/llama-server").symlink_to(SERVER)

    return cached("llamacpp-newer", [SUITE, PACKAGES], fill)


def archive():
    return roots.archive(root())
