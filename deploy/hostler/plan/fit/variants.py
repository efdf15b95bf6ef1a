"""The models that a repo offers an engine. A GGUF repo has one for each quantisation, and a checkpoint is one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ... import engines
from ...config.problems import did_you_mean
from ...config.schema import Source
from ...engines.api.engine import Engine
from ...errors import Invalid
from ...pins import file_selection, quantisations
from ...pins.lockfile import Pin
from ...release import mounts, uploads
from ...release.mounts import Mount
from ...shared.model_headers import weight_files
from ...shared.types.models import ModelFacts

# Each takes a header of some megabytes to read.
MOST_FAMILIES = 32


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    # The keys of `model:`.
    source: Mapping[str, str]
    mount: Mount
    # Of its weights, without a projector.
    size: int
    # Those of one family differ only in the size of their weights.
    family: tuple[str, ...] = ()
    facts: ModelFacts | None = None
    # Whether the facts are from its own header, and not from another of its family.
    is_read: bool = False
    # Why it cannot be served anywhere.
    problem: str | None = None

    def like(self, other: ModelFacts) -> "Variant":
        return replace(self, facts={**other, "weight_bytes": self.size, "defects": []})


def engine_for(source: Source, pin: Pin, path: str | None, asked: str | None) -> Engine:
    names = pin["files"]
    has_gguf = bool(quantisations.models(names))
    has_checkpoint = weight_files.named(names, (*weight_files.HUGGING_FACE, *weight_files.MISTRAL, "adapter_model"))
    has_checkpoint |= "config.json" in names and any(name.endswith(".safetensors") for name in names)
    names_gguf = bool(source.quantisation or (path and any(_is_within(name, path) for name in _ggufs(pin))))
    if not (has_gguf or has_checkpoint):
        raise Invalid(f"{source.repo} has no GGUF model, and no checkpoint at its top level. Check the name.")
    form = "gguf" if names_gguf or not has_checkpoint else "folder"
    offered = (each for each in map(engines.named, engines.NAMES) if each.is_offered and each.weights == form)
    engine = engines.named(asked) if asked else next(offered)
    if engine.weights == "gguf" and not has_gguf:
        raise Invalid(
            f"{source.repo} is a checkpoint, and has no GGUF model for llama.cpp. Give its name alone for vLLM, "
            "or name a GGUF copy: the model's page on the Hub lists them under Quantizations."
        )
    if engine.weights != "gguf" and (names_gguf or not has_checkpoint):
        raise Invalid(f"{source.hub} is a GGUF, which is for llama.cpp. Leave out --engine, or name the checkpoint.")
    return engine


def of(source: Source, pin: Pin, path: str | None, engine: Engine) -> list[Variant]:
    """Smallest first. `path` is a file or folder that a pasted address names."""
    names, repo = pin["files"], source.repo or ""
    revision = {} if source.revision == "main" else {"revision": source.revision}
    if engine.weights != "gguf":
        mount = _mount({"hub": repo, **revision}, pin, engine)
        return [Variant("checkpoint", {"hub": repo, **revision}, mount, sum(mount.sizes.values()))]
    files = _files(source, pin, path)
    if (count := len(set(map(quantisations.family, files)))) > MOST_FAMILIES:
        raise Invalid(
            f"{repo} holds {count} different models, and `fit` reads at most {MOST_FAMILIES}. "
            "Name one after a colon, or give the address of its file or folder."
        )
    found = []
    for file in files:
        name = quantisations.name_of(file, names, is_bare_enough=count == 1)
        keys = {"hub": f"{repo}:{name}", **revision} if name else {"hub": repo, **revision, "file": file}
        try:
            mount, problem = _mount(keys, pin, engine), None
        except Invalid as error:
            mount, problem = Mount(("model",), source, repo, file), error.message
        size = sum(each["size"] or 0 for part, each in mount.files.items() if part not in mount.projector.added)
        found.append(Variant(name or file, keys, mount, size, quantisations.family(file), problem=problem))
    return sorted(found, key=lambda each: (each.size, each.name))


def _files(source: Source, pin: Pin, path: str | None) -> list[str]:
    names = pin["files"]
    try:
        if source.quantisation:
            return [quantisations.choose(names, source.quantisation)]
        if path and path.endswith(".gguf"):
            return file_selection.select(names, source.model_copy(update={"file": path}), "gguf")[0][:1]
    except Invalid as error:
        raise Invalid(f"{source.repo}: {error.message}") from None
    if path and not any(_is_within(name, path) for name in names):
        raise Invalid(f"{source.repo} has no file or folder {path}.{did_you_mean(path, names)}")
    models = quantisations.models(names)
    return [name for name in models if path and _is_within(name, path)] or models


def _ggufs(pin: Pin) -> list[str]:
    return [name for name in pin["files"] if name.endswith(".gguf")]


def _is_within(name: str, path: str) -> bool:
    return f"{name}/".startswith(f"{path}/")


def _mount(keys: Mapping[str, str], pin: Pin, engine: Engine) -> Mount:
    source, own_projector = Source.model_validate(keys), None if engine.weights == "gguf" else ""
    hashes = uploads.Hashes(trust_cache=False)
    return mounts.describe(("model",), source, pin, engine.weights, Path(), hashes, own_projector)
