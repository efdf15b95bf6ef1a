"""LiteLLM's proxy, in a virtual environment of its own in the lab's cache."""

import sys

from lab.cache import cached

from . import pip_environment

VERSION = "1.108.22"
PACKAGE = f"litellm[proxy]=={VERSION}"


def environment():
    """The cache moves the folder after it is filled, which breaks scripts: use `bin/python`."""
    return cached("litellm", (PACKAGE, sys.version), lambda folder: pip_environment.create(folder, [PACKAGE]))
