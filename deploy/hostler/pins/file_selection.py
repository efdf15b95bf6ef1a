"""Which files of a repo or a folder an engine will load."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from ..config.problems import did_you_mean
from ..config.schema import Source
from ..errors import Invalid
from ..shared.model_headers import weight_files
from . import projectors, quantisations
from .quantisations import SPLIT_GGUF

# In order of preference.
_FORMATS = ("*.safetensors", "*.bin", "*.pt", "*.pth")
_NEVER_LOADED = (
    *("*.gguf", "*.onnx", "*.onnx_data", "*.h5", "*.msgpack", "*.ot", "*.tflite", "*.mlmodel", "*.ckpt", "*.npz"),
    *("*.md", "*.png", "*.jpg", "*.jpeg", "*.gif", "*.svg", "*.webp", "*.mp4", "*.pdf", "*.tfevents.*", ".git*"),
    *("training_args.bin", "optimizer.*", "scheduler.pt", "rng_state*.pth"),
)
# The modules of a sentence-transformers model are numbered, as in 1_Pooling and 2_Dense.
_LOADED_FOLDER = re.compile(r"\d+_\w+|additional_chat_templates|tokenizer|\w*processor")


def select(
    names: Collection[str], source: Source, weights: str | None, is_draft: bool = False
) -> tuple[list[str], str | None]:
    """The files to stage, and the one to load if that is not their folder. `weights` is None for other files."""
    kept = sorted(name for name in names if not _matches(name, source.exclude))
    included = [name for name in kept if _matches(name, source.include)]
    if source.include and not included:
        raise Invalid(f"`include` matches none of its {len(kept)} files, such as {', '.join(kept[:4])}.")
    if file := quantisations.choose(kept, source.quantisation, is_draft) if source.quantisation else source.file:
        if file not in names:
            raise Invalid(f"It has no file {file}.{did_you_mean(file, names)}")
        parts = _parts(file, names)
        return sorted({*parts, *included}), parts[0]
    candidates = included or kept
    if not candidates:
        raise Invalid("It has no files, or `exclude` leaves none.")
    has_other_format = any(_matches(name, _FORMATS) for name in candidates)
    has_gguf = any(name.endswith(".gguf") for name in candidates)
    if weights == "gguf" or (weights and has_gguf and not has_other_format):
        parts = _only_gguf(candidates, names, source)
        return sorted({*parts, *included}), parts[0]
    return (candidates if included or weights is None else _checkpoint(candidates)), None


def projector(names: Collection[str], source: Source, model: str) -> tuple[str | None, list[str]]:
    """The projector for a GGUF model. If there is none, also those that `exclude` has not ruled out."""
    kept = projectors.among(sorted(name for name in names if name != model and not _matches(name, source.exclude)))
    included = [name for name in kept if _matches(name, source.include)]
    models = [name for name in names if quantisations.is_model(name)]
    chosen = projectors.choose(included if source.include else kept, model, models) or projectors.best(included, model)
    return chosen, [] if chosen else kept


def unless_excluded(name: str, source: Source) -> str | None:
    return None if _matches(name, source.exclude) else name


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, each) or name.startswith(each.rstrip("/") + "/") for each in patterns)


def _parts(name: str, names: Collection[str]) -> list[str]:
    split = SPLIT_GGUF.fullmatch(name)
    if split is None:
        return [name]
    parts = [f"{split['stem']}-{n:05}-of-{split['parts']}.gguf" for n in range(1, int(split["parts"]) + 1)]
    if missing := [part for part in parts if part not in names]:
        raise Invalid(f"{name} is one part of {len(parts)}, and {missing[0]} is not there.")
    return parts or [name]


def _only_gguf(candidates: list[str], names: Collection[str], source: Source) -> list[str]:
    models = [name for name in quantisations.first_parts(candidates) if quantisations.is_model(name)]
    if not models:
        raise Invalid("It has no GGUF file, which is what this engine loads. Choose a GGUF repo.")
    if len(models) > 1:
        example = source.repo and quantisations.name_of(models[0], names)
        other_way = f" Or name its quantisation, as in `hub: {source.repo}:{example}`." if example else ""
        raise Invalid(f"It has {len(models)} GGUF models. Choose one with `file`: {', '.join(models)}.{other_way}")
    return _parts(models[0], names)


def _checkpoint(names: list[str]) -> list[str]:
    by_folder: dict[str, list[str]] = {}
    for name in names:
        folder, _, base = name.rpartition("/")
        is_code = base.endswith(".py")
        if not _matches(base, _NEVER_LOADED) and (not folder or is_code or _LOADED_FOLDER.fullmatch(folder)):
            by_folder.setdefault(folder, []).append(base)
    if not by_folder:
        raise Invalid("It has no model at its top level. Choose the files with `file` or `include`.")
    return sorted(f"{folder}/{base}".lstrip("/") for folder, bases in by_folder.items() for base in _one_format(bases))


def _one_format(names: list[str]) -> list[str]:
    if "config.json" in names and weight_files.named(names, weight_files.HUGGING_FACE):
        # Mistral's own format, beside the one that config.json describes.
        names = [name for name in names if not name.startswith("consolidated")]
    best = next((pattern for pattern in _FORMATS if any(fnmatchcase(name, pattern) for name in names)), None)
    others = [each for pattern in _FORMATS if pattern != best for each in (pattern, f"{pattern}.index.json")]
    return [name for name in names if not _matches(name, others)]
