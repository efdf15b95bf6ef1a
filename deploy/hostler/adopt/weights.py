"""`model`, `draft` and `adapters`, from the flags that name them. The files stay where they are."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .command_line import CommandLine, Flag, last_value
from .proposal import Proposal
from .volumes import Volumes
from .words import Word

_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")
_SNAPSHOT = re.compile(r"(.*)/models--([\w.-]+?)--([\w.-]+)/snapshots/([0-9a-f]{40})(?:/(.+))?")
_CACHE_VARIABLES = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "LLAMA_CACHE")


def take_model(line: CommandLine, env: Mapping[str, Word], volumes: Volumes, proposal: Proposal) -> Word | None:
    """The model as the engine was given it. If it is not found, this returns None and only adds a doubt."""
    line.take("-dr", "--docker-repo")  # Its value would be mistaken for a Hub id.
    flags = line.take_for("model")
    if not flags and line.flags and not line.flags[0].name and line.engine.name in ("vllm", "lucebox"):
        flags = [Flag("", [line.flags[0].values.pop(0)])]
    word = last_value(flags)
    if word:
        volumes.require_known(word)
    caches = [
        value.text for flag in line.flags if flag.name.replace("_", "-") == "--download-dir" for value in flag.values
    ]
    source = _source(word, ("model",), env, volumes, proposal, caches) if word else None
    if word is None or source is None:
        why = word.why_unknown() if word and not word.is_known else "is in no volume."
        if word and word.is_known and not volumes.absolute(word.text).startswith("/"):
            why = "has a relative path, and the image's working folder is not known here."
        proposal.doubt(("engine",), f"This is {line.engine.name}, but the model {why if word else 'is not named.'}")
        return None
    for key, names in {"revision": ["--revision"], "file": ["-hff", "--hf-file"]}.items():
        if "hub" in source and (given := last_value(line.take(*names))):
            volumes.require_known(given)
            source[key] = given.text
    if "hub" in source and "file" in source:
        source["hub"] = source["hub"].partition(":")[0]
    elif "hub" in source and ":" not in source["hub"] and line.engine.name == "llamacpp":
        source["hub"] += ":Q4_K_M"
        proposal.doubt(("model",), "llama.cpp took the Q4_K_M one. If the repo has none, remove that from its name.")
    proposal.put(("model",), source, word.places)
    return word


def take_companions(line: CommandLine, env: Mapping[str, Word], volumes: Volumes, proposal: Proposal) -> None:
    named: list[tuple[tuple[str, ...], Word]] = []
    if word := last_value(line.take_for("draft")):
        named.append((("draft",), word))
    for flag in line.take_for("adapters"):
        for name, path in [adapter for value in flag.values for adapter in _adapters(value.text)]:
            named.append((("adapters", name), Word(path, flag.all_places)))
    for key, word in named:
        if source := _source(word, key, env, volumes, proposal):
            proposal.put(key, source, word.places)
        else:
            proposal.leave(word.places, f"the path for `{key[0]}`", f"is in no volume. Add it as `{key[0]}`.")


def _adapters(text: str) -> list[tuple[str, str]]:
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"name": str(name), "path": str(path)} | {"lora_name": str(name), "lora_path": str(path)}:
                return [(name, path)]
    pairs = [each.rpartition("=")[::2] for each in text.split(",")]
    return [(name or posixpath.basename(path).removesuffix(".gguf"), path) for name, path in pairs]


def _source(
    word: Word,
    key: tuple[str, ...],
    env: Mapping[str, Word],
    volumes: Volumes,
    proposal: Proposal,
    caches: Sequence[str] = (),
) -> dict[str, Any] | None:
    repo = None if word.text.endswith(".gguf") or volumes.is_mounted_below(word.text) else _REPO.fullmatch(word.text)
    if not repo and (path := volumes.weights_on_host(word.text, key)):
        if not (cached := _SNAPSHOT.fullmatch(path)):
            return {"path": path}
        # A snapshot's files are links into the Hub cache, so they would break if only the snapshot were mounted.
        source = {"hub": f"{cached[2]}/{cached[3]}", "revision": cached[4], "reuse": [cached[1]]}
        return {**source, "file": cached[5]} if cached[5] else source
    if not repo or any(name.endswith("USE_MODELSCOPE") and env[name].text.lower() in ("1", "true") for name in env):
        return None
    inside = [*caches, *(env[name].text for name in _CACHE_VARIABLES if name in env)]
    inside += ["/root/.cache/huggingface/hub", "/root/.cache/llama.cpp"]
    inside += [volume.destination for volume in volumes.all if re.search("huggingface|llama", volume.destination)]
    found = (volumes.on_host(posixpath.normpath(path).removesuffix("/hub"), key) for path in inside)
    cache = next(filter(None, [*found, *(volumes.on_host(path, key) for path in inside)]), None)
    source = {"hub": repo[0].removesuffix(":latest")}
    if cache:
        proposal.note(key, "Files in `reuse` are used where they are. Set `revision` if the repo has changed since.")
        return {**source, "reuse": [cache]}
    proposal.doubt(key, "No Hub cache is kept on the host, so the first apply downloads this.")
    return source
