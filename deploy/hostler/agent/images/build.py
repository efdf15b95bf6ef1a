"""Builds an image from a pinned commit."""

from __future__ import annotations

import base64
import os
import re
import shutil
from typing import TYPE_CHECKING

from ...shared import commands, disk, git_mirrors
from ...shared.failure import Failure
from ..state import layout
from . import build_files

if TYPE_CHECKING:
    from ...shared.types.images import Build
    from ...shared.types.progress import Progress

# Names the image that a cached step was made for, so that a prune can free the two together.
STAGE_LABEL = "io.hostler.stage-of"
_SEARCH_SETTING = r"(?ms)^\s*unqualified-search-registries\s*=\s*\[.*?\]"


def run(store: str, tag: str, build: Build, progress: Progress) -> None:
    scratch = f"{store}/builds/{tag.rpartition(':')[2]}"
    checkout = f"{scratch}/source"
    shutil.rmtree(scratch, ignore_errors=True)
    disk.make_folder(scratch)
    try:
        file = prepare_source(store, build, checkout, progress)
        commands.stream(
            [
                # The OCI format would drop SHELL, which build files rely on.
                *("podman", "build", "--layers", "--format=docker", f"--tag={tag}", f"--file={file}"),
                f"--layer-label={STAGE_LABEL}={tag}",
                *([f"--target={build['target']}"] if build["target"] else []),
                *(f"--build-arg={name}={value}" for name, value in _arguments(file, build).items()),
                *(f"--build-context={name}={_context(checkout, value)}" for name, value in build["contexts"].items()),
                checkout,
            ],
            lambda line: progress("build", line),
            _short_name_settings(scratch),
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def prepare_source(store: str, build: Build, checkout: str, progress: Progress) -> str:
    """Checks out the commit and applies the patches. Returns the build file's path."""
    git_mirrors.check_out(store, build["git"], build["commit"], checkout, progress, build["git"])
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


def _arguments(file: str, build: Build) -> dict[str, str]:
    """An engine's argument names change between commits, so only the defaults that this file declares are passed."""
    declared = build_files.read(file, disk.read(file) or "")["arguments"]
    return {**{name: value for name, value in build["default_args"].items() if name in declared}, **build["build_args"]}


def _short_name_settings(scratch: str) -> dict[str, str]:
    """Variables that make a short image name mean Docker Hub, as build files expect. The host's file is not changed."""
    own = disk.read(f"{layout.HOME}/.config/containers/registries.conf")
    settings = own if own is not None else disk.peek("/etc/containers/registries.conf")
    if "[registries." in re.sub(r"(?m)#.*", "", settings):
        return {}  # The file is in the old format, which cannot be mixed with this setting.
    path = f"{scratch}/registries.conf"
    disk.write(path, 'unqualified-search-registries = ["docker.io"]\n' + re.sub(_SEARCH_SETTING, "", settings))
    return {"CONTAINERS_REGISTRIES_CONF": path}
