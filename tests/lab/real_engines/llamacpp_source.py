"""llama.cpp's real source, and stand-ins for the two base images that its CPU build file names."""

import io
import shutil
import tarfile
import tempfile
from pathlib import Path

from lab import upstream
from lab.bases import base_tree
from lab.engines import import_image
from lab.machine import run
from lab.standin.images import python_layer

UBUNTU, NODE = "docker.io/library/ubuntu:26.04", "docker.io/library/node:24"
# The server embeds its web page, and its build insists on these.
WEB_FILES = "index.html manifest.webmanifest sw.js service-worker.js build.json version.json bundle.js bundle.css"
NPM = f"#!/bin/sh\nmkdir -p dist\nfor name in {WEB_FILES}; do echo stand-in > dist/$name; done\n"
_SERVER, _LINE = "tools/server/server.cpp", '"model loaded\\n"'
NEW_WORDS = "model loaded, one line later"


def prepare(lab, host):
    """Returns the repo. Debian, with apt pointed at the lab's mirror, stands in for Ubuntu."""
    with tempfile.TemporaryDirectory(dir=lab.folder) as scratch:
        debian, node = Path(scratch, "debian.tar"), Path(scratch, "node.tar")
        run("tar", "-cf", debian, "-C", base_tree("bare"), "--exclude=./dev/*", "--exclude=./etc/apt/sources.list", ".")
        _append(debian, lab.apt_files("bare"))
        shutil.copy(python_layer(), node)
        _append(node, {"/usr/bin/npm": NPM})
        import_image(host, UBUNTU, debian)
        import_image(host, NODE, node)
    repo = lab.git.repo("ggml-org/llama.cpp-source")
    repo.commit_folder(upstream.source_tree("llamacpp"))
    return repo


def change_one_line(repo):
    """The server then logs NEW_WORDS."""
    text = (upstream.source_tree("llamacpp") / _SERVER).read_text()
    assert text.count(_LINE) == 1
    return repo.commit({_SERVER: text.replace(_LINE, f'"{NEW_WORDS}\\n"')})


def service(lab, repo):
    model = lab.models.smollm2_gguf()
    return {
        "engine": "llamacpp",
        "image": {"git": repo.url, "ref": "main"},
        "model": {"hub": model.repo, "revision": model.revision},
    }


def _append(archive, files):
    with tarfile.open(archive, "a") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
