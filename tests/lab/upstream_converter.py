"""llama.cpp's own converter, run with the torch and transformers of the vLLM image."""

import tempfile
from pathlib import Path

from lab import upstream
from lab.machine import run
from lab.real_engines import vllm


def convert(checkpoint, folder, outputs):
    """`outputs` has the converter's options by the name of each file to write into the folder."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch)
        run("tar", "--extract", "--file", vllm.archive(), "-C", root)
        run("cp", "--archive", "/dev/null", "/dev/urandom", root / "dev")
        run("cp", "--archive", upstream.source_tree("llamacpp"), root / "llama.cpp")
        run("cp", "--archive", "--link", checkpoint, root / "checkpoint")
        for name, options in outputs.items():
            vllm.run_inside(
                root, "python3", "/llama.cpp/convert_hf_to_gguf.py", "/checkpoint", "--outfile", name, *options
            )
            (root / name).rename(folder / name)
