"""LiteLLM's proxy, in a virtual environment of its own in the lab's cache."""

import subprocess
import sys
import venv

from lab.cache import cached

VERSION = "1.108.22"
PACKAGE = f"litellm[proxy]=={VERSION}"


def environment():
    """The cache moves the folder after it is filled, which breaks scripts: use `bin/python`."""
    return cached("litellm", (PACKAGE, sys.version), _install)


def _install(folder):
    print(f"Installing with pip, into {folder.with_suffix('')}: {PACKAGE}", file=sys.stderr, flush=True)
    venv.create(folder, with_pip=True, symlinks=True)
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, PACKAGE], check=True)
