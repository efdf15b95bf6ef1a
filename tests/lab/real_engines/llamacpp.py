"""conda-forge's CPU build of llama.cpp, with just enough Debian around it to run an entrypoint."""

import re
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import conda
from lab.bases import base_tree
from lab.cache import cached
from lab.machine import run

BUILD = "9222"
PACKAGE = f"llama.cpp =={BUILD} cpu*"
PREFIX = "/opt/llama.cpp"
SERVER = "bin/llama-server"
# MKL loads these by name, so ldd misses them. It settles for its generic kernels, which saves 300 MB of tuned ones.
MKL_PARTS = ["core", "def", "gnu_thread", "intel_lp64", "vml_def"]

PROGRAMS = ["sh", "bash", "cat", "chmod", "cp", "curl", "dirname", "env", "false", "grep", "head", "id", "ln", "ls"]
PROGRAMS += ["mkdir", "printenv", "rm", "sed", "sleep", "touch", "tr", "true"]
LINKS = {"bin": "usr/bin", "app/llama-server": f"{PREFIX}/{SERVER}"}


def archive():
    with ThreadPoolExecutor() as pool:
        debian = pool.submit(base_tree, "podman")
        engine = engine_tree()
    recipe = [engine.name, debian.result().name, PREFIX, PROGRAMS, LINKS]
    folder = cached("llamacpp-image", recipe, lambda folder: pack(folder / "root.tar", engine, debian.result()))
    return folder / "root.tar"


def engine_tree():
    return cached("llamacpp", [PACKAGE, SERVER, MKL_PARTS], install_server)


def install_server(tree):
    """Keeps only the server and what it loads, a third of what is installed."""
    with tempfile.TemporaryDirectory(dir=tree) as scratch:
        prefix = Path(scratch, "prefix")
        conda.install(PACKAGE, prefix, scratch)
        linked = [path.parent.resolve() / path.name for path in libraries(run("ldd", prefix / SERVER))]
        loaded = [path for part in MKL_PARTS for path in prefix.glob(f"lib/libmkl_{part}.so.*")]
        for path in [prefix / SERVER, *linked, *loaded]:
            if path.is_relative_to(prefix):
                target = tree / path.relative_to(prefix)
                target.parent.mkdir(exist_ok=True)
                shutil.copy(path, target)


def pack(target, engine, debian):
    programs = [Path("/usr/bin", name) for name in PROGRAMS]
    # The engine brings every library but the C one, whose smaller parts the programs do not all link.
    glibc = [f"lib{name}.so.*" for name in ("dl", "m", "pthread", "rt")]
    files = {*programs, *libraries(run("chroot", debian, "ldd", *programs))}
    files |= {"/" / path.relative_to(debian) for name in glibc for path in debian.glob(f"lib/*/{name}")}
    with tarfile.open(target, "w", dereference=True) as tar:
        for path in sorted(files):
            tar.add(debian / path.relative_to("/"), path)
        tar.add(debian / "tmp", "tmp", recursive=False)
        tar.add(engine, PREFIX)
        for name, destination in LINKS.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, destination
            tar.addfile(link)


def libraries(ldd_output):
    return [Path(path) for path in re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", ldd_output, re.MULTILINE)]
