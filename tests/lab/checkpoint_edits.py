"""Changes to a checkpoint before its conversion. Runs in the vLLM image: `python3 checkpoint_edits.py JOB FOLDER`."""

import json
import sys
from pathlib import Path

from safetensors.torch import load_file, save_file


def reranker(folder):
    """The converter drops BERT's pooler, which leaves the scores as noise. It keeps the same layer under this name."""
    weights = load_file(folder / "model.safetensors")
    for part in ("weight", "bias"):
        weights[f"classifier.dense.{part}"] = weights.pop(f"bert.pooler.dense.{part}")
    save_file(weights, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


def vision(folder):
    """As published, any image is scaled up to 17 tiles, which take many minutes on two cores."""
    path = folder / "preprocessor_config.json"
    settings = json.loads(path.read_text())
    path.write_text(json.dumps({**settings, "size": settings["max_image_size"]}))


if __name__ == "__main__":
    {"reranker": reranker, "vision": vision}[sys.argv[1]](Path(sys.argv[2]))
