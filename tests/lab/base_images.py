"""Base images for builds that install packages or need a program, under any name."""

import io
import shutil
import tarfile
import tempfile
from pathlib import Path

from lab.bases import base_tree
from lab.engines import import_image
from lab.machine import run
from lab.standin.images import python_layer


def add_debian(lab, host, name):
    """Debian 13, with apt pointed at the lab's mirror."""
    excluded = ["--exclude=./dev/*", "--exclude=./etc/apt/sources.list"]
    _add(
        lab,
        host,
        name,
        lambda tar: run("tar", "-cf", tar, "-C", base_tree("bare"), *excluded, "."),
        lab.apt_files("bare"),
    )


def add_python(lab, host, name, files):
    _add(lab, host, name, lambda tar: shutil.copy(python_layer(), tar), files)


def _add(lab, host, name, pack, files):
    with tempfile.TemporaryDirectory(dir=lab.folder) as scratch:
        pack(archive := Path(scratch, "root.tar"))
        with tarfile.open(archive, "a") as tar:
            for path, text in files.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.size, entry.mode = len(text), 0o755
                tar.addfile(entry, io.BytesIO(text.encode()))
        import_image(host, name, archive)
