"""Model files in their real formats, held in memory."""

import json
import struct

from hostler.shared.model_headers import model_facts
from hostler.shared.model_headers.files import Files

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4096\n".encode()


def _text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _typed(value):
    if isinstance(value, list):
        return 9, struct.pack("<IQ", _typed(value[0])[0], len(value)) + b"".join(_typed(each)[1] for each in value)
    if isinstance(value, str):
        return 8, _text(value)
    return (7, struct.pack("?", value)) if isinstance(value, bool) else (4, struct.pack("<I", value))


def gguf(values, tensors=(("token_embd.weight", 0, 64, 256),)):
    """Each tensor is its name, its type, its count of values and its bytes."""
    header, offset = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(values)), 0
    for key, value in values.items():
        kind, data = _typed(value)
        header += _text(key) + struct.pack("<I", kind) + data
    for name, kind, count, size in tensors:
        header += _text(name) + struct.pack("<IQIQ", 1, count, kind, offset)
        offset += size
    return header + bytes(-len(header) % 32 + offset)


def safetensors(sizes):
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": "BF16", "shape": [size // 2], "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(offset)


def sharded(count):
    """Three quarters of each shard's tensors are routed experts."""
    names = [f"model-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)]
    shard = safetensors({"mlp.experts.0.up": 3000, "mlp.shared_experts.up": 1000})
    return {**dict.fromkeys(names, shard), "model.safetensors.index.json": {"weight_map": {n: n for n in names}}}


def as_bytes(files):
    """Whatever is not bytes or text becomes JSON. None leaves the file out."""
    texts = {name: each if isinstance(each, str | bytes) else json.dumps(each) for name, each in files.items()}
    kept = {name: each for name, each in texts.items() if files[name] is not None}
    return {name: each.encode() if isinstance(each, str) else each for name, each in kept.items()}


def facts_of(files, entry=None):
    contents = as_bytes(files)
    sizes = {name: len(content) for name, content in contents.items()}
    return model_facts.describe(Files(sizes, lambda name, start, length: contents[name][start : start + length]), entry)
