"""Keeps podman from taking a step out of its cache after the step's inputs have changed.

Before 6, podman's key for a step leaves out a stage that it mounts, and may leave out a heredoc. Before 5.4 it also
leaves out what is mounted of the checkout. A new tag could then hold another commit's program. So podman is given a
copy of the build file in which an ARG, named for those inputs, goes before each such step.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator

from ...shared import disk
from ..runtime import podman
from . import build_files


def completed(file: str, text: str, checkout: str, tag: str, scratch: str) -> str:
    """The file to build from: `file` itself if it has no such step."""
    if (keyed := with_keys(text, checkout, tag, podman.version())) == text:
        return file
    copy = f"{scratch}/keyed/{os.path.basename(file)}"
    disk.write(copy, keyed)
    for suffix in (".dockerignore", ".containerignore"):
        if os.path.isfile(file + suffix):
            shutil.copy(file + suffix, copy + suffix)
    return copy


def with_keys(text: str, checkout: str, tag: str, version: tuple[int, ...]) -> str:
    lines = text.splitlines(keepends=True)
    for step in build_files.instructions(text) if version < (6,) else ():
        if step.keyword == "RUN" and (inputs := [*step.heredocs, *_mounted(step.rest, checkout, tag, version)]):
            digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
            lines[step.line] = f"ARG hostler_inputs_{digest}=1\n{lines[step.line]}"
    return "".join(lines)


def _mounted(rest: str, checkout: str, tag: str, version: tuple[int, ...]) -> Iterator[str]:
    """Something that changes with each bind mount's content. The tag does, for anything that is built."""
    for option in build_files.options(rest):
        fields = dict(field.partition("=")[::2] for field in option.removeprefix("--mount=").split(","))
        if not option.startswith("--mount=") or fields.get("type", "bind") != "bind":
            continue
        if "from" in fields:
            if not set(fields["from"]) & set("/:"):  # Else it is an image.
                yield tag
        elif version < (5, 4):
            path = f"{checkout}/{fields.get('source') or fields.get('src', '')}"
            yield disk.peek(path) if os.path.isfile(path) else tag
