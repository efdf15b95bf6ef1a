"""vLLM for the CPU on Debian 12, whose Python is the 3.11 that the pinned wheels are for."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.bases import mirrors
from lab.cache import cached
from lab.machine import remove_tree, run, run_contained, write_tree

VERSION = "0.32.0"
REQUIREMENTS = Path(__file__).with_name("vllm-requirements.txt")
SUITE = "bookworm"
PYTHON = "3.11"
SITE = f"usr/local/lib/python{PYTHON}/dist-packages"

BOOTSTRAP = [
    "--variant=essential",
    "--mode=root",
    '--aptopt=Acquire::Check-Date "false"',
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    # Unless it is told to run eagerly, vLLM compiles the model at start, and torch hashes its headers with openssl.
    "--include=python3,python3-dev,g++,openssl,libnuma1,curl",
]
EXTRA_FILES = {
    "usr/local/bin/vllm": (
        '#!/usr/bin/python3\nfrom vllm.entrypoints.cli.main import main\n\nif __name__ == "__main__":\n    main()\n'
    ),
    # vLLM looks itself up under this name, and picks its platform by the version's suffix.
    f"{SITE}/vllm-{VERSION}+cpu.dist-info/METADATA": f"Metadata-Version: 2.1\nName: vllm\nVersion: {VERSION}+cpu\n",
}
# Every byte is paid for again on each host.
SLIM = f"""
cd /{SITE}
strip --strip-debug vllm/*.so
rm -r bin torch/test
find torch/bin -type f ! -name torch_shm_manager -delete
cd /usr/lib/gcc/*/*
rm cc1 lto1 lib*san.a
"""
# Importing compiles only the modules in use, which every new container would otherwise do again.
WARM_UP = """
import vllm.entrypoints.cli.main, vllm.entrypoints.cli.serve, vllm.model_executor.models.llama
import vllm.v1.engine.core, vllm.v1.worker.cpu_worker, torch._inductor.compile_fx
"""


def archive():
    recipe = [SUITE, BOOTSTRAP, REQUIREMENTS.read_text(), EXTRA_FILES, SLIM, WARM_UP]
    return cached("vllm-image", recipe, build) / "root.tar"


def build(folder):
    root, site = folder / "root", folder / "site"
    with ThreadPoolExecutor() as pool:
        debian = pool.submit(run_contained, "mmdebstrap", *BOOTSTRAP, SUITE, root, *mirrors(SUITE))
        install_wheels(site, REQUIREMENTS)
        debian.result()
    site.replace(root / SITE)
    write_tree(root, EXTRA_FILES)
    run_inside(root, "sh", "-ec", SLIM)
    run_inside(root, "python3", "-c", WARM_UP)
    run("tar", "--create", "--numeric-owner", "--exclude=./dev/*", "--file", folder / "root.tar", "-C", root, ".")
    remove_tree(root)


def install_wheels(site, requirements):
    options = ["--no-deps", "--no-compile", "--only-binary=:all:", f"--python-version={PYTHON}", f"--target={site}"]
    run_contained(sys.executable, "-m", "pip", "install", *options, "--requirement", requirements)


def run_inside(root, *argv):
    """With no network, and none of the caller's variables."""
    enter = ["unshare", "--net", f"--root={root}", "--mount-proc", "env", "-i", "PATH=/usr/bin:/bin", "HOME=/root"]
    run_contained(*enter, *argv)
