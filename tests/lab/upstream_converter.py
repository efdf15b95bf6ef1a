"""llama.cpp's own converter, run with the torch and transformers of the vLLM image."""

import tempfile
from pathlib import Path

from lab import upstream
from lab.machine import run
from lab.real_engines import vllm

EDITS = Path(__file__).with_name("checkpoint_edits.py")


def convert(checkpoint, folder, outputs, edit=None):
    """`outputs` has the converter's options by the name of each file to write into the folder.

    `edit` names a function of checkpoint_edits.
    """
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch)
        run("tar", "--extract", "--file", vllm.archive(), "-C", root)
        run("cp", "--archive", "/dev/null", "/dev/urandom", root / "dev")
        run("cp", "--archive", upstream.source_tree("llamacpp"), root / "llama.cpp")
        run("cp", "--archive", checkpoint, root / "checkpoint")
        if edit:
            vllm.run_inside(root, "python3", "-c", EDITS.read_text(), edit, "/checkpoint")
        for name, options in outputs.items():
            vllm.run_inside(
                root, "python3", "/llama.cpp/convert_hf_to_gguf.py", "/checkpoint", "--outfile", name, *options
            )
            (root / name).rename(folder / name)
