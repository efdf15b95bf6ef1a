"""Ansible and Mitogen, in a virtual environment of their own in the lab's cache."""

import subprocess
import sys

from lab.cache import cached

from . import pip_environment

# The `ansible` package carries the containers.podman collection.
PACKAGES = ["ansible==12.3.0", "mitogen==0.3.54"]


def environment():
    """The cache moves the folder after it is filled, which breaks scripts: use `bin/python -m`."""
    return cached("ansible", (PACKAGES, sys.version), _install)


def mitogen_strategies():
    return next(environment().glob("lib/*/site-packages/ansible_mitogen/plugins/strategy"))


def _install(folder):
    # Nearly all of its 20,000 files are collections, which Ansible compiles by itself when it needs one.
    pip_environment.create(folder, PACKAGES, "--no-compile")
    libraries = next(folder.glob("lib/*/site-packages"))
    compileall = [folder / "bin/python", "-m", "compileall", "-qq", "-x", "ansible_collections|ansible_test"]
    subprocess.run([*compileall, libraries], check=False)
