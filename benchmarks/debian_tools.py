"""Debian's nginx and wrk, as commands that run on the machine without being installed."""

from lab import debian_programs
from lab.debian_programs import LIBRARIES, LOADER

SUITE = "trixie"


def nginx():
    return _command("nginx", "usr/sbin/nginx")


def wrk():
    return _command("wrk", "usr/bin/wrk")


def _command(name, path):
    tree = debian_programs.tree(SUITE, [name], {path: name})
    return [tree / LOADER, "--library-path", tree / LIBRARIES, tree / "bin" / name]
