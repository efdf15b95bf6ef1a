"""Finds the weight files of a checkpoint, and notes any that is missing or cut short."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from .files import MOST_HEADER_BYTES, Defect, Files, listing, mapping, parse_json, parts_of

if TYPE_CHECKING:
    from ..types.models import ModelFacts

# How the names of each format's weights start.
HUGGING_FACE = ("model", "pytorch_model")
MISTRAL = ("consolidated",)
_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_NOT_WEIGHTS = ("training_args", "optimizer", "scheduler", "scaler", "rng_state", "openvino")
_ROUTED_EXPERT = re.compile(r"\.experts\.|_moe\.(input|output)_linear")
# Draft heads, speech output, and the encoders that a text-only server leaves out.
_OPTIONAL = re.compile(r"(^|\.)(mtp|talker|token2wav|code2wav|visual|vision_tower|vision_model|audio_tower)\.")
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_FIRST_READ = 256 << 10


class _Shard(NamedTuple):
    expert_bytes: int
    optional_bytes: int
    bytes_by_dtype: Counter[str]


def named(names: Iterable[str], stems: tuple[str, ...]) -> bool:
    """Whether there are weights by such a name. An index, or modeling.py, is none."""
    return any(name.startswith(stems) and name.endswith(_SUFFIXES) and "/" not in name for name in names)


def choose(files: Files, stems: tuple[str, ...]) -> list[str]:
    """A folder often holds the weights twice. `stems` start the names of the copy that is loaded."""
    for suffix in _SUFFIXES:
        found = sorted(
            name
            for name in files.sizes
            if name.endswith(suffix) and "/" not in name and not name.startswith(_NOT_WEIGHTS)
        )
        for stem in stems:
            index = mapping(mapping(files.document(f"{stem}{suffix}.index.json")).get("weight_map"))
            listed = sorted({name for name in index.values() if isinstance(name, str)})
            # An index that is left over from before the shards were merged names none of the files.
            if stem + suffix in found and not set(listed) & set(found):
                return [stem + suffix]
            if listed and (found or not _has_weights(files)):
                return files.present(listed)
        if own := [name for name in found if name.startswith(stems)] or found:
            return files.present(sorted({*own, *_siblings(own[0])}))
    files.note("no-weights", "it has no .safetensors, .bin or .pt file")
    return []


def _has_weights(files: Files) -> bool:
    return any(name.endswith(_SUFFIXES) and not name.startswith(_NOT_WEIGHTS) for name in files.sizes)


def _siblings(name: str) -> list[str]:
    """Some exporters count from zero, and they disagree on what the total then means."""
    return [] if "-00000-of-" in name else parts_of(name)


def weigh(files: Files, names: list[str], facts: ModelFacts) -> None:
    facts["weight_bytes"] = sum(files.sizes[name] for name in names)
    read = {
        name: files.attempt(_safetensors if name.endswith(".safetensors") else _pickle, name)
        for name in files.sample(names)
    }
    shards: dict[str, _Shard] = {name: shard for name, shard in read.items() if shard}
    facts["expert_bytes"] = files.extrapolate(names, {name: shard.expert_bytes for name, shard in shards.items()})
    if optional := sum(shard.optional_bytes for shard in shards.values()):
        facts["optional_bytes"] = optional
    for dtype, _ in sum((shard.bytes_by_dtype for shard in shards.values()), Counter[str]()).most_common(1):
        # A fine-tune's config often names another type than it was saved in.
        facts["dtype"] = _DTYPES.get(dtype) or facts["dtype"]


def _safetensors(files: Files, name: str) -> _Shard:
    size, data = files.sizes[name], files.read(name, 0, _FIRST_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    if size > 8 and data[8:9] != b"{":
        raise Defect("malformed", f"{name} is not a safetensors file")
    if start > size or size == 8:
        raise Defect("cut", f"{name} ends after {size} bytes, inside its header")
    if start > MOST_HEADER_BYTES:
        raise Defect("unread", f"the header of {name} is larger than Hostler reads")
    data += files.read(name, len(data), start - len(data))
    needed, experts, optional, by_dtype = start, 0, 0, Counter[str]()
    for key, tensor in mapping(parse_json(data[8:start], f"the header of {name}")).items():
        if key == "__metadata__":
            continue
        span = listing(mapping(tensor).get("data_offsets"))
        if [type(each) for each in span] != [int, int] or not 0 <= span[0] <= span[1] < 1 << 64:
            raise Defect("malformed", f"the header of {name} gives no place for the tensor {key}")
        needed = max(needed, start + span[1])
        by_dtype[str(tensor.get("dtype"))] += span[1] - span[0]
        experts += span[1] - span[0] if _ROUTED_EXPERT.search(key) else 0
        optional += span[1] - span[0] if _OPTIONAL.search(key) else 0
    if needed > size:
        raise Defect("cut", f"{name} has {size} bytes, and its tensors need {needed}")
    return _Shard(min(experts, size), min(optional, size), by_dtype)


def _pickle(files: Files, name: str) -> None:
    """PyTorch writes a zip archive, whose directory comes last. Nothing is unpickled."""
    size, tail = files.sizes[name], (1 << 16) + 22
    is_archive = files.read(name, 0, 64).startswith(b"PK\3\4")
    if size == 0 or (is_archive and b"PK\5\6" not in files.read(name, max(size - tail, 0), tail)):
        raise Defect("cut", f"{name} ends after {size} bytes, before the end of its archive")
