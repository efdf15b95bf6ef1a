"""Debian's HAProxy, in an image with nothing else but `sh`: the least that the gateway may ask of one."""

import tarfile

from lab import debian_programs
from lab.cache import cached
from lab.engines import import_image

IMAGE = "localhost/lab/haproxy:3"
# Debian 13 has 3.0, the oldest that the gateway takes. Its testing suite has a newer one.
OLDEST, NEWER = "trixie", "forky"


def tree(suite=OLDEST):
    return debian_programs.tree(suite, ["haproxy", "dash"], {"usr/sbin/haproxy": "haproxy", "usr/bin/dash": "sh"})


def archive(suite=OLDEST):
    files = tree(suite)

    def pack(folder):
        with tarfile.open(folder / "root.tar", "w") as tar:
            tar.add(files, ".")

    return cached("haproxy-image", files.name, pack) / "root.tar"


def add_image(host, name=IMAGE, suite=OLDEST):
    """Gives the value of `image:`."""
    import_image(host, name, archive(suite))
    return {"local": name}
