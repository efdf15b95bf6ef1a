"""Reads a pinned commit, with its patches: what its build file declares, and what its code knows."""

from __future__ import annotations

import re
import tempfile
from typing import TYPE_CHECKING

from ...shared import actions, disk, git_commands
from . import build, build_files

if TYPE_CHECKING:
    from ...shared.types.images import Search, SourceFacts, SourceQuestion
    from ...shared.types.progress import Progress


_MOST_MATCHES = 5000


@actions.READ_SOURCE.handler
@actions.READ_SOURCE_AS_JOB.handler
def gather(question: SourceQuestion, progress: Progress) -> SourceFacts:
    parent = f"{question['store']}/builds" if question["store"] else "/var/tmp"
    disk.make_folder(parent)
    with tempfile.TemporaryDirectory(prefix="hostler-", dir=parent) as scratch:
        checkout = f"{scratch}/source"
        file = build.prepare_source(question["store"] or scratch, question["build"], checkout, progress, with_lfs=False)
        facts = build_files.read(file[len(checkout) + 1 :], disk.read(file) or "")
        facts["found"] = {name: _search(checkout, search) for name, search in question["searches"].items()}
        return facts


def _search(checkout: str, search: Search) -> list[str]:
    listing = git_commands.in_checkout(checkout).run("ls-files", "-z", "--cached", "--others", "--", *search["paths"])
    pattern = re.compile(search["pattern"])
    texts = (disk.peek(f"{checkout}/{name}") for name in listing.split("\0") if name)
    return sorted({found.group(1) for text in texts for found in pattern.finditer(text)})[:_MOST_MATCHES]
