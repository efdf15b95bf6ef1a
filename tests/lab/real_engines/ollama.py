"""conda-forge's CPU build of Ollama."""

import shlex
import shutil

from lab import conda
from lab.cache import cached
from lab.real_engines import roots

PACKAGE = "ollama ==0.24.0 cpu*"
SUITE = "trixie"
PREFIX = "/opt/ollama"
PORT = 11434
VOLUME = "%h/ollama:/root/.ollama"
_CREATE = """
ollama serve &
until ollama list; do sleep 0.2; done
echo "FROM /model.gguf" > /tmp/Modelfile
ollama create "$0" --file /tmp/Modelfile
"""


def root():
    def fill(folder):
        roots.unpack(folder, SUITE, roots.TOOLS)
        conda.install(PACKAGE, folder / PREFIX.lstrip("/"), folder / "tmp", seen_as=PREFIX)
        (folder / "usr/bin/ollama").symlink_to(f"{PREFIX}/bin/ollama")

    return cached("ollama", [PACKAGE, SUITE, roots.TOOLS], fill)


def archive():
    return roots.archive(root())


def add_model(host, image, name, gguf_path):
    """Into what VOLUME mounts. Ollama lists the newest first."""
    copy = host.folder / "home" / gguf_path.name
    shutil.copyfile(gguf_path, copy)
    mounts = f"-v ~/ollama:/root/.ollama -v /home/{copy.name}:/model.gguf:ro"
    create = shlex.join(["--entrypoint=sh", image["local"], "-ec", _CREATE, name])
    host.run(f"mkdir -p ollama && podman run --rm --network=none {mounts} {create}", timeout=600)
    copy.unlink()
