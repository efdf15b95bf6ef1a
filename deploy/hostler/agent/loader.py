"""The first program that a host runs: makes the modules that came with it importable, straight from memory."""

from __future__ import annotations

import gc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def _path(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in self.sources), None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        found = self._path(name)
        if found is None:
            return None
        return ModuleSpec(name, self, is_package=found.endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = self._path(module.__name__) or ""
        exec(compile(self.sources[path], path, "exec"), module.__dict__)


def start(sources: dict[str, str], process: str) -> None:
    gc.set_threshold(100_000)  # Imports make many objects and hardly any garbage.
    sys.meta_path.insert(0, MemoryImporter(sources))
    __import__(f"hostler.agent.{process}", fromlist=["main"]).main(sources)
