"""Sends a build's source from the controller to a host."""

import hashlib
import tempfile
from pathlib import Path

from ...errors import HostlerError
from ...pins import git
from ...remote import jobs
from ...shared import actions, git_mirrors
from ...shared.failure import Failure
from ...shared.types.files import WantedFile
from ...shared.types.images import Build, SourceBundles
from ...shared.types.progress import Progress
from ..fleet.host import Host
from . import relaying


def send_source(host: Host, build: Build, progress: Progress) -> None:
    """One bundle for the repository, and one for each submodule."""
    with tempfile.TemporaryDirectory(prefix="hostler-") as store:
        try:
            git_mirrors.check_out(store, build["git"], build["commit"], f"{store}/checkout", progress, build["git"])
        except Failure as failure:
            raise HostlerError(failure.message, failure.log) from None
        bundles = {mirror.name: _bundle(mirror, build["git"]) for mirror in Path(store, "sources").glob("*.git")}
        places = {f"{store}/sources/{name}.bundle": file for name, file in bundles.items()}
        parts = relaying.deliver_parts(host, build["commit"], build["git"], places, relaying.from_disk, progress)
    request: SourceBundles = {**parts, "url": build["git"], "bundles": bundles}
    jobs.run_resumable(host.link, f"source-{build['commit'][:12]}", actions.UNBUNDLE_SOURCE, request, progress)
    host.relayed_commits.add(build["commit"])


def _bundle(mirror: Path, url: str) -> WantedFile:
    git.run(url, "-C", str(mirror), "bundle", "create", f"{mirror}.bundle", "--all")
    with open(f"{mirror}.bundle", "rb") as file:
        return {"digest": f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}", "size": file.tell(), "url": None}
