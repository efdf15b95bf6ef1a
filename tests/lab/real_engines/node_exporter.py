"""Debian's Prometheus node exporter: a real server that has no model."""

from lab.cache import cached
from lab.real_engines import roots

SUITE = "trixie"
PACKAGES = ["prometheus-node-exporter", *roots.TOOLS]


def archive():
    return roots.archive(
        cached("node-exporter", [SUITE, PACKAGES], lambda folder: roots.unpack(folder, SUITE, PACKAGES))
    )
