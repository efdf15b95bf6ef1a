"""Debian's Prometheus, its promtool and its node exporter, to run on this machine."""

from lab import debian_programs

SUITE = "trixie"
PROGRAMS = ["prometheus", "promtool", "prometheus-node-exporter"]


def command(program):
    tree = debian_programs.tree(SUITE, PROGRAMS, {f"usr/bin/{name}": name for name in PROGRAMS})
    return [tree / debian_programs.LOADER, "--library-path", tree / debian_programs.LIBRARIES, tree / "bin" / program]
