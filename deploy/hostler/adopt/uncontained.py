"""The container that would run an engine which is installed on the host itself."""

import posixpath
import re
from collections.abc import Mapping

from . import command_line
from .container import Candidate, Container
from .launch_file import absolute
from .proposal import Proposal
from .words import HOME, Word

_IMAGES = {
    "vllm": "docker.io/vllm/vllm-openai:latest",
    "sglang": "docker.io/lmsysorg/sglang:latest",
    "llamacpp": "ghcr.io/ggml-org/llama.cpp:server-cuda",
    "ollama": "docker.io/ollama/ollama:latest",
}
# On a host these listen on loopback by default, and in their images on every address.
_LOOPBACK = {"llamacpp": "LLAMA_ARG_HOST", "ollama": "OLLAMA_HOST"}
_OF_THE_HOST = re.compile(r"\w*PATH|HOME|PWD|USER|VIRTUAL_ENV|CONDA_\w+|(CUDA|ROCM)_HOME|LD_PRELOAD|XDG_\w+")
_PATH = re.compile(rf"(/|{HOME}|\.\.?/)[^:,]*|[^:,\s]+\.(gguf|jinja|ya?ml|ini)")


def candidate(argv: list[Word], env: Mapping[str, Word], folder: str, whole: Proposal) -> Candidate | None:
    texts = [posixpath.basename(word.text) for word in argv]
    line = command_line.recognise(argv)
    server = line.engine.name if line else "ollama" if texts[:2] == ["ollama", "serve"] else ""
    if server not in _IMAGES or command_line.QUERIES & set(texts):
        return None
    proposal, places = whole.fork(), argv[0].places
    container = Container(server, folder, Word(_IMAGES[server], places), runtime="none", has_image=False)
    container.add("network", Word("host"))
    container.add("gpus", Word("all"))
    # The image has the program in a place of its own.
    container.command = [argv[0].saying("python3" if texts[0].startswith("python") else texts[0])]
    for word in argv[1:]:
        flag, equals, value = word.text.partition("=") if word.text.startswith("-") else ("", "", word.text)
        if _PATH.fullmatch(value):
            value = absolute(value, folder)
            container.add("volume", word.saying(f"{value}:{value}:ro"))
            proposal.places += word.places
        container.command.append(word.saying(flag + equals + value))
    if server in _LOOPBACK and not any(text.startswith("--host") for text in texts):
        env = {_LOOPBACK[server]: Word("127.0.0.1"), **env}
    for variable, word in env.items():
        if _OF_THE_HOST.fullmatch(variable):
            if word.places:
                proposal.leave(word.places, variable, "is for the host's own programs. The image has its own.")
            continue
        container.add("env", word.saying(f"{variable}={word.text}"))
        if word.text.startswith(("/", HOME)) and _PATH.fullmatch(word.text):
            container.add("volume", word.saying(f"{word.text}:{word.text}"))
    cache = {"ollama": ".ollama", "llamacpp": ".cache/llama.cpp"}.get(server, ".cache/huggingface")
    if server == "ollama" or not container.all("volume"):
        container.add("volume", Word(f"{HOME}/{cache}:/root/{cache}", places))
    proposal.doubt(
        ("image",),
        "The engine runs in no container today. This is its usual image for NVIDIA, which may be another version. "
        "For other GPUs, change it and `backend`.",
    )
    proposal.places += places
    return Candidate(container, proposal, places[-1])
