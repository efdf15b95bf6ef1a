"""Builds an image from a pinned commit."""

from __future__ import annotations

import base64
import os
import resource
import shutil
from typing import TYPE_CHECKING

from ...shared import commands, disk, git_mirrors
from ...shared.builds.fitting import Fit
from ...shared.failure import Failure
from . import build_files, build_guard, build_room, cache_keys, compile_jobs, compiler_cache, short_names, workspaces

if TYPE_CHECKING:
    from ...shared.types.images import Build
    from ...shared.types.progress import Progress

# Names the image that a cached step was made for, so that a prune can free the two together.
STAGE_LABEL = "io.hostler.stage-of"
_MOST_OPEN_FILES = 1 << 20


def run(store: str, tag: str, build: Build, progress: Progress) -> None:
    with workspaces.taken(store, tag, progress) as workspace:
        scratch = f"{store}/builds/{tag.rpartition(':')[2]}"
        shutil.rmtree(scratch, ignore_errors=True)
        disk.make_folder(scratch)
        try:
            _Building(tag, build, store, scratch, workspace, progress).run()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class _Building:
    def __init__(
        self, tag: str, build: Build, store: str, scratch: str, workspace: workspaces.Workspace, progress: Progress
    ) -> None:
        self.tag, self.build, self.workspace, self.progress = tag, build, workspace, progress
        self.checkout = f"{scratch}/source"
        own_file = prepare_source(store, build, self.checkout, progress)
        self.text = disk.read(own_file) or ""
        self.fit = Fit(build_files.read(own_file, self.text), build, os.uname().machine)
        self.file = cache_keys.completed(own_file, self.text, self.checkout, tag, scratch)
        self.env = {"TMPDIR": workspace.scratch, **short_names.variables(scratch)}

    def run(self) -> None:
        build_room.require(self.fit.bases, self.workspace)
        options = [*_host_options(), *self.build.get("options", [])]
        cache = compiler_cache.provide(self.fit, self.workspace, options, self.env, self.progress)
        jobs = compile_jobs.choose(self.fit, self.workspace, self.progress)
        while True:
            try:
                self._attempt(jobs, cache, options)
                break
            except build_guard.OutOfMemory as failure:
                if jobs == 1 or compile_jobs.of_user(self.fit):
                    raise
                jobs = compile_jobs.halve(jobs, self.fit, self.workspace)
                self.progress("note", f"{failure.cause} Trying again with {jobs} at a time.")
                build_room.require(self.fit.bases, self.workspace)
        if cache:
            cache.report(self.progress)

    def _attempt(self, jobs: int, cache: compiler_cache.Cache | None, options: list[str]) -> None:
        arguments = {**compile_jobs.arguments(self.fit, jobs), **self.fit.passed}
        contexts = {name: _context(self.checkout, value) for name, value in self.build["contexts"].items()}
        wanted = {**compile_jobs.variables(jobs, self.text), **(cache.variables if cache else {})}
        # `--unsetenv` keeps these out of the image, and would drop the file's own value too.
        variables = {name: value for name, value in wanted.items() if name not in self.text}
        argv = [
            # The OCI format would drop SHELL, which build files rely on.
            *("podman", "build", "--layers", "--format=docker", f"--tag={self.tag}", f"--file={self.file}"),
            f"--layer-label={STAGE_LABEL}={self.tag}",
            *([f"--target={self.build['target']}"] if self.build["target"] else []),
            *(f"--build-arg={name}={value}" for name, value in arguments.items()),
            *(f"--build-context={name}={value}" for name, value in contexts.items()),
            *(word for name, value in variables.items() for word in (f"--env={name}={value}", f"--unsetenv={name}")),
            *([cache.volume] if cache else []),
            *build_guard.limits(),
            *options,
            self.checkout,
        ]
        with compile_jobs.on_cores(jobs) as cores, build_guard.watching(self.workspace.disks, options, cores):
            commands.stream(argv, lambda line: self.progress("build", line), self.env)


def prepare_source(store: str, build: Build, checkout: str, progress: Progress, with_lfs: bool = True) -> str:
    """Checks out the commit and applies the patches. Returns the build file's path."""
    git_mirrors.check_out(store, build["git"], build["commit"], checkout, progress, build["git"], with_lfs)
    for name, content in build["patches"]:
        git_mirrors.apply_patch(checkout, name, base64.b64decode(content))
    for name in build["files"]:
        if os.path.isfile(f"{checkout}/{name}"):
            return f"{checkout}/{name}"
    raise Failure(
        f"{build['git']} has no {' or '.join(build['files'])} at {build['commit'][:12]}. "
        "Name the build file with `image.file`."
    )


def _context(checkout: str, value: str) -> str:
    if "://" in value:
        return value
    folder = os.path.realpath(f"{checkout}/{value}")
    if not os.path.isdir(folder) or not f"{folder}/".startswith(f"{os.path.realpath(checkout)}/"):
        raise Failure(f"The build context {value} is no folder of the repo. Correct `image.contexts`.")
    return folder


def _host_options() -> list[str]:
    # podman 4.9 allows 1,024 open files, which linkers and package installers exceed.
    files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MOST_OPEN_FILES)
    # SELinux would keep a step from what is mounted for it: the checkout, and the compiler cache.
    labels = ["--security-opt=label=disable"] if os.path.exists("/sys/fs/selinux/enforce") else []
    return [f"--ulimit=nofile={files}:{files}", *labels]
