"""Reads the command lines of lucebox, vLLM, SGLang and llama.cpp. Only as lucebox does it mind unknown flags."""

import os
import re
from pathlib import Path

USAGE = Path(__file__).with_name("usage.txt").read_text()
# lucebox takes these, and its help leaves them out.
UNLISTED = ["--kvflash", "--spark"]


class Options:
    def __init__(self, kind, words):
        self.kind = kind
        self._values = _by_flag(words[1:] if words[:1] == ["serve"] else words)
        self.help = "--help" in self._values or "-h" in self._values
        self.headless = "--headless" in self._values
        self.model = self._first("-m", "--model", "--model-path", "")
        self.host = self._first("--host") or ("127.0.0.1" if kind == "llamacpp" else "0.0.0.0")
        self.port = int(self._first("--port") or (8000 if kind == "vllm" else 8080))
        unnamed = self.model if kind == "vllm" else os.path.basename(self.model or "")
        self.name = self._first("--model-name", "--served-model-name", "--alias") or unnamed or "standin"
        pairs = [*self._values.get("--lora-modules", []), *self._values.get("--lora-paths", [])]
        self.named_adapters = dict(pair.partition("=")[::2] for pair in pairs)
        self.adapter_paths = [path for paths in self._values.get("--lora", []) for path in paths.split(",")]
        keys = [self._first("--api-key"), *map(os.environ.get, ("VLLM_API_KEY", "LLAMA_API_KEY", "API_KEY"))]
        self.api_key = next(filter(None, keys), None)

    def unknown_to_lucebox(self):
        known = {"", *re.findall(r"--?[\w-]+", USAGE), *UNLISTED}
        return next((flag for flag in self._values if flag not in known), None)

    def missing_files(self):
        paths = [self.model or "", *self.named_adapters.values(), *self.adapter_paths]
        return [path for path in paths if path.startswith("/") and not os.path.exists(path)]

    def _first(self, *flags):
        return next((value for flag in flags for value in self._values.get(flag, [])), None)


def _by_flag(words):
    """The words after each flag; those before any flag are under "". A repeated flag's last use counts."""
    values = {"": []}
    flag = ""
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            flag, equals, value = word.partition("=")
            values[flag] = [value] if equals else []
        else:
            values[flag].append(word)
    return values
