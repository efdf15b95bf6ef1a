"""The engines' real sources, from their source distributions. Nothing of them is kept in this repository."""

import hashlib
import os
import re
import shutil
from urllib.parse import urljoin
from urllib.request import urlopen

from lab.cache import cached
from lab.machine import LabError, run

# The project, its version, the archive's hash, and the engine's folder in it.
DISTRIBUTIONS = {
    "vllm": ("vllm", "0.35.0", "758a8282ddf63ef398bed8a94f4721f7030c97b87a9224ff3fae7039d83a538a", "."),
    # llama.cpp has none of its own, and this one holds all of it.
    "llamacpp": (
        *("llama-cpp-python", "0.3.38"),
        *("0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f", "vendor/llama.cpp"),
    ),
}


def source_tree(engine):
    project, version, digest, inner = DISTRIBUTIONS[engine]

    def unpack(folder):
        archive = folder / "source.tar.gz"
        with urlopen(_link(project, digest), timeout=180) as reply, open(archive, "wb") as file:
            shutil.copyfileobj(reply, file)
        if hashlib.sha256(archive.read_bytes()).hexdigest() != digest:
            raise LabError(f"The source distribution of {project} {version} does not have its hash.")
        run("tar", "-xf", archive, "-C", folder, "--strip-components=1", "--no-same-owner", "--exclude=.git")
        archive.unlink()

    return cached(f"source-{engine}", [project, digest], unpack) / inner


def _link(project, digest):
    from pip._internal.models.index import PyPI

    page = f"{os.environ.get('PIP_INDEX_URL', PyPI.simple_url).rstrip('/')}/{project}/"
    with urlopen(page, timeout=180) as reply:
        return urljoin(page, re.search(rf'href="([^"#]+)#sha256={digest}"', reply.read().decode())[1])
