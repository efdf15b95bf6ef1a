"""Real models on the lab's hub, small enough for two cores. The usual one, SmolLM2, knows the capital of France."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from lab import upstream, upstream_converter
from lab.cache import cached
from lab.machine import remove_tree

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# The repo also holds ONNX exports and training logs, several times the size of these.
FILES = ["config.json", "generation_config.json", "model.safetensors"]
FILES += ["merges.txt", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", "vocab.json"]

GGUF_REPO = "lab/SmolLM2-135M-Instruct-GGUF"
GGUF_FILE = "SmolLM2-135M-Instruct-F16.gguf"
CONVERTER = Path(__file__).with_name("gguf_conversion.py")

# The other models, by what they do: each one's repo and commit.
OTHERS = {
    "embedder": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"),
    "classifier": ("cross-encoder/nli-MiniLM2-L6-H768", "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d"),
    "transcriber": ("openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"),
    "vision": ("HuggingFaceTB/SmolVLM-256M-Instruct", "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"),
    # Its vocabulary is not SmolLM2's, so it is also the draft that cannot work.
    "tool-caller": ("ibm-granite/granite-4.0-350m", "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"),
}
# Their repos also hold the weights in other formats.
WANTED = ["*.json", "*.jinja", "*.txt", "model.safetensors"]
UNWANTED = ["onnx/*", "openvino/*"]
PROJECTOR_FILE = "mmproj-F16.gguf"


@dataclass(frozen=True)
class Checkpoint:
    repo: str
    revision: str
    folder: Path

    @property
    def source(self):
        """The value of `model:`."""
        return {"hub": self.repo, "revision": self.revision}


@dataclass(frozen=True)
class Gguf:
    repo: str
    revision: str
    file: str
    path: Path
    sha256: str

    @property
    def source(self):
        return {"hub": self.repo, "revision": self.revision}


class Models:
    """Each call publishes the same commit, so calling again changes nothing for a deployed host."""

    def __init__(self, lab):
        self._lab = lab

    def smollm2(self):
        folder = checkpoint_folder()
        self._lab.hub.publish(REPO, {name: folder / name for name in FILES}, commit=REVISION)
        return Checkpoint(REPO, REVISION, folder)

    def smollm2_gguf(self):
        return self._publish_gguf(GGUF_REPO, gguf_path())

    def checkpoint(self, job):
        """`job` is a key of OTHERS."""
        (repo, revision), folder = OTHERS[job], other_folder(job)
        files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
        self._lab.hub.publish(repo, files, commit=revision)
        return Checkpoint(repo, revision, folder)

    def gguf(self, job):
        """The repo of "vision" also holds its projector."""
        path = other_gguf_path(job)
        return self._publish_gguf(f"lab/{_name(job)}-GGUF", path, *path.parent.glob(PROJECTOR_FILE))

    def _publish_gguf(self, repo, path, *beside):
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        revision = self._lab.hub.publish(repo, {each.name: each for each in (path, *beside)}, commit=sha256[:40])
        return Gguf(repo, revision, path.name, path, sha256)


def checkpoint_folder():
    return cached("smollm2", [REPO, REVISION, FILES], lambda folder: _download(folder, REPO, REVISION, FILES))


def other_folder(job):
    recipe = [*OTHERS[job], WANTED, UNWANTED]
    return cached(job, recipe, lambda folder: _download(folder, *recipe))


def _download(folder, repo, revision, wanted, unwanted=None):
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    snapshot_download(repo, revision=revision, allow_patterns=wanted, ignore_patterns=unwanted, local_dir=folder)
    remove_tree(folder / ".cache")


def gguf_path():
    def convert(folder):
        from lab import gguf_conversion

        gguf_conversion.convert(checkpoint_folder(), folder / GGUF_FILE, name=REPO.partition("/")[2])

    return cached("smollm2-gguf", [REVISION, GGUF_FILE, CONVERTER.read_text()], convert) / GGUF_FILE


def other_gguf_path(job):
    file = f"{_name(job)}-Q8_0.gguf"
    outputs = {file: ["--outtype", "q8_0", "--model-name", _name(job)]}
    if job == "vision":
        outputs[PROJECTOR_FILE] = ["--outtype", "f16", "--mmproj"]
    recipe = [OTHERS[job], outputs, upstream.DISTRIBUTIONS["llamacpp"]]
    if edit := job if job in ("reranker", "vision") else None:
        recipe.append(upstream_converter.EDITS.read_text())

    def convert(folder):
        upstream_converter.convert(other_folder(job), folder, outputs, edit)

    return cached(f"{job}-gguf", recipe, convert) / file


def _name(job):
    return OTHERS[job][0].partition("/")[2]
