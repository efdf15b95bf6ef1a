"""Gives CMake a ccache that lasts from one commit to the next, with no change to the build file or the image.

ccache comes from the package mirror of the build's own base image, once. It is kept with its libraries and their
loader, so it runs in any stage, and the host installs nothing.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.failure import Failure
from . import workspaces

if TYPE_CHECKING:
    from ...shared.builds.fitting import Fit
    from ...shared.types.progress import Progress

_MOUNT = "/.hostler-ccache"
_SECONDS_TO_INSTALL = 300
# In depend mode an entry is found by the content of every file that the compiler read. The default mode also goes by
# the preprocessor's output, and a GPU compiler preprocesses each file several times, with other results.
_LAUNCHER = f"""\
#!/bin/sh
export CCACHE_DIR={_MOUNT}/objects CCACHE_TEMPDIR={_MOUNT}/objects/tmp CCACHE_STATSLOG={_MOUNT}/objects/results
export CCACHE_DEPEND=1 CCACHE_UMASK=000 CCACHE_MAXSIZE=5G
exec {_MOUNT}/tools/ld-*.so* --library-path {_MOUNT}/tools {_MOUNT}/tools/ccache "$@"
"""
_INSTALL = f"""\
set -e
command -v ccache || {{ apt-get update && apt-get install -y --no-install-recommends ccache; }} ||
    dnf install -y ccache || apk add ccache
program=$(command -v ccache)
cp -L "$program" $(ldd "$program" | grep -o '/[^ ]*') {_MOUNT}/tools
{_MOUNT}/launch --version
"""


class Cache:
    def __init__(self, folder: str) -> None:
        self._results = f"{folder}/objects/results"
        self.volume = f"--volume={folder}:{_MOUNT}"
        self.variables = {f"CMAKE_{each}_COMPILER_LAUNCHER": f"{_MOUNT}/launch" for each in ("C", "CXX", "CUDA", "HIP")}
        disk.remove(self._results)

    def report(self, progress: Progress) -> None:
        results = disk.peek(self._results).splitlines()
        hits, misses = sum(line.endswith("_cache_hit") for line in results), results.count("cache_miss")
        if hits or misses:
            progress("note", f"{hits} of {hits + misses} compiled files came from the compiler cache.")


def provide(
    fit: Fit, workspace: workspaces.Workspace, options: list[str], env: dict[str, str], progress: Progress
) -> Cache | None:
    """None for a build that has no use for one, and where ccache cannot be had."""
    compiling = [stage for stage in fit.stages if stage.get("runs_cmake")]
    if not compiling or any(stage.get("keeps_ccache") for stage in fit.stages) or "--no-cache" in options:
        return None
    folder = f"{workspace.folder}/ccache"
    cache = Cache(folder)
    if not os.path.exists(f"{folder}/ready"):
        progress("build", "fetching ccache, for the next build of this repository")
        proxies = [f"--build-arg={name}={value}" for name, value in fit.passed.items() if "_proxy" in name.lower()]
        try:
            _install(folder, fit.base_of(compiling[0]), [cache.volume, *proxies, *options], env, progress)
        except Failure as failure:
            why = " ".join([failure.message, *failure.log[-1:]])
            progress("note", f"This build has no compiler cache, as ccache could not be installed: {why}")
            return None
    return cache


def _install(folder: str, base: str, options: list[str], env: dict[str, str], progress: Progress) -> None:
    workspaces.remove([f"{folder}/tools"])
    # A step may run as any user. The workspace around these is closed to others.
    for each, mode in {folder: 0o755, f"{folder}/tools": 0o755, f"{folder}/objects": 0o777}.items():
        disk.make_folder(each)
        os.chmod(each, mode)
    disk.write(f"{folder}/launch", _LAUNCHER, 0o755)
    disk.write(f"{folder}/install", _INSTALL)
    # A build, and not a run, so that it has the network and the logins that the real one has.
    context, tag = f"{env['TMPDIR']}/ccache", "localhost/hostler-ccache:installing"
    install = f"timeout {_SECONDS_TO_INSTALL} sh {_MOUNT}/install"
    disk.write(f"{context}/Containerfile", f"FROM {base}\nUSER 0\nRUN {install}\n")
    argv = ["podman", "build", "--layers=false", f"--tag={tag}", *options, context]
    commands.stream(argv, lambda line: progress("build", line), env)
    commands.attempt(["podman", "rmi", "--no-prune", tag], timeout=600)
    disk.sync_file_system(folder)
    disk.write(f"{folder}/ready", "")
