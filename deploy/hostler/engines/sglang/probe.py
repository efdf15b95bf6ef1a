"""Runs inside an SGLang image, after the probe kit."""

import argparse
import ast
import importlib
import importlib.util
import os
import re
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..api.probe_kit import packages, programs, report


def runtime_folder() -> Path:
    spec = importlib.util.find_spec("sglang")
    assert spec and spec.submodule_search_locations
    return Path(spec.submodule_search_locations[0], "srt")


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser()
    importlib.import_module("sglang.srt.server_args").ServerArgs.add_cli_args(found)
    return found


def architectures() -> set[str]:
    """Read, not imported: with no GPU, SGLang's registry drops each model whose kernels do not load."""
    names: set[str] = set()
    for path in (runtime_folder() / "models").rglob("*.py"):
        _, found, rest = path.read_text("utf-8").partition("\nEntryClass")
        if found:
            nodes = ast.walk(ast.parse(found + rest).body[0])
            names.update(node.id for node in nodes if isinstance(node, ast.Name) and node.id != "EntryClass")
    return names


def compiles(source: str, *options: str) -> bool:
    """With the compiler that torch's extension loader would pick."""
    with tempfile.TemporaryDirectory() as scratch:
        argv = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-x", "c++", "-", "-o", f"{scratch}/out"]
        try:
            done = subprocess.run([*argv, *options], input=source.encode(), capture_output=True, check=False)
        except OSError:
            return False
        return done.returncode == 0


def features() -> Iterator[str]:
    yield from packages("runai_model_streamer")
    yield from programs("ninja")
    runtime = runtime_folder()
    server_args = (runtime / "server_args.py").read_text("utf-8")
    if re.search("redact_(?!watermark)", server_args):
        yield "redaction"
    if any((runtime / "mem_cache").rglob("native_hash.py")):
        yield "native-hash"
    if Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        yield "python-headers"
    if compiles("#include <string_view>\nint main() { return std::string_view().size(); }"):
        yield "c++17"
        if compiles("#include <openssl/sha.h>\nint main() { return !SHA256(0, 0, 0); }", "-lcrypto"):
            yield "openssl-headers"
    elif Path("/usr/include/openssl/sha.h").exists():
        yield "openssl-headers"


if __name__ == "__main__":
    report(parser, architectures, features)
