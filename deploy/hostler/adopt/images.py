"""What an image's name says about its ENTRYPOINT and its variables, which cannot be seen from here."""

import re
from dataclasses import dataclass

from . import command_line
from .process import Process
from .words import Word


@dataclass(frozen=True)
class Known:
    server: str
    entrypoint: tuple[str, ...]
    # False if the name only resembles that of the project's own image.
    is_official: bool
    # For an ENTRYPOINT with several tools: the first words, beside `--server`, that make it start the server.
    selectors: tuple[str, ...] = ()


_NAMES = {
    r"(^|/)vllm/vllm-openai": Known("vllm", ("vllm", "serve"), True),
    r"(ggml-org|ggerganov)/llama\.cpp(:server|@)": Known("llamacpp", ("/app/llama-server",), True),
    r"(ggml-org|ggerganov)/llama\.cpp:full": Known("llamacpp", ("/app/llama-server",), True, ("-s",)),
    r"(^|/)ollama/ollama(:|@|$)": Known("ollama", ("/bin/ollama",), True),
    r"huggingface/text-(generation|embeddings)-inference": Known("tgi", (), True),
    r"vllm": Known("vllm", ("vllm", "serve"), False),
    r"(?<!o)llama[._-]?(cpp|server)(?![._-]python)": Known("llamacpp", ("/app/llama-server",), False),
}
_PROGRAM = re.compile(r"\.(sh|py)$|(^|/)((ba)?sh|python[\d.]*|ollama)$")


def known(image: str) -> Known | None:
    return next((each for pattern, each in _NAMES.items() if re.search(pattern, image.lower())), None)


def completed(process: Process, image: Known | None) -> list[Word]:
    """The command, after the image's ENTRYPOINT if that comes first."""
    names_a_program = process.argv and (command_line.recognise(process.argv) or _PROGRAM.search(process.argv[0].text))
    if image is None or process.is_whole or names_a_program:
        return process.argv
    # llama-server has no such flag, so any image that is given it has the tools of `full`.
    selectors = (*image.selectors, "--server") if image.server == "llamacpp" else ()
    is_selected = bool(process.argv and process.argv[0].text in selectors)
    if image.selectors and not is_selected:
        return process.argv
    return [*map(Word, image.entrypoint), *process.argv[is_selected:]]
