"""Programs from a Debian suite, each with just the libraries that it loads."""

import shutil
import tempfile
from pathlib import Path

from lab.bases import mirrors
from lab.cache import cached
from lab.machine import run, run_contained
from lab.real_engines.llamacpp import libraries

LOADER = "lib64/ld-linux-x86-64.so.2"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


def tree(suite, packages, programs):
    """`programs` has each one's name in /bin, by its path in the packages."""
    return cached(packages[0], [suite, packages, programs], lambda folder: _fill(folder, suite, packages, programs))


def _fill(folder, suite, packages, programs):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch, "root")
        options = ["--variant=extract", "--mode=root", '--aptopt=Acquire::Check-Date "false"']
        run_contained("mmdebstrap", *options, f"--include={','.join(packages)}", suite, root, *mirrors(suite))
        loader = root / LIBRARIES / Path(LOADER).name
        # The C library loads libgcc by name, when a thread ends.
        copies = {LOADER: loader, f"{LIBRARIES}/libgcc_s.so.1": root / LIBRARIES / "libgcc_s.so.1"}
        for path, name in programs.items():
            copies[f"bin/{name}"] = root / path
            listing = run(loader, "--library-path", root / LIBRARIES, "--list", root / path)
            copies |= {f"{LIBRARIES}/{each.name}": each for each in libraries(listing)}
        for path, source in copies.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / path)
