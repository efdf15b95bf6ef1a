"""What a release needs on the host before it can start: its image and its files."""

from dataclasses import dataclass, field
from typing import Literal

from ..console.terminal import count
from ..release.assembly import Wanted
from ..release.mounts import Mount
from ..shared import store_paths
from ..shared.types.hosts import Snapshot
from ..shared.types.images import ImageOrder
from ..shared.types.releases import Record, Release
from .findings import Finding, Kind

ImageWork = Literal["build", "pull", "copy", "tag"]
_FILE_KINDS = {
    "missing": Kind.MODEL_MISSING,
    "truncated": Kind.MODEL_TRUNCATED,
    "touched": Kind.MODEL_TOUCHED,
    "corrupt": Kind.MODEL_CORRUPT,
}


@dataclass
class Supplies:
    findings: list[Finding] = field(default_factory=list)
    image: ImageWork | None = None
    trees: list[Mount] = field(default_factory=list)
    paths_to_hash: dict[str, str] = field(default_factory=dict)
    # The size of each file to fetch, where it is known, by digest.
    downloads: dict[str, int | None] = field(default_factory=dict)
    partly_fetched: int = 0
    hashed_bytes: int = 0
    # Whether the running server may have loaded content that is about to be replaced.
    taints: bool = False

    @property
    def download_bytes(self) -> int:
        """Of the files whose size is known."""
        return max(sum(size or 0 for size in self.downloads.values()) - self.partly_fetched, 0)

    @property
    def lacking(self) -> bool:
        return bool(self.image or self.trees or self.paths_to_hash)


def assess(wanted: Wanted, snapshot: Snapshot, record: Record | None, current: Release | None) -> Supplies:
    found = Supplies()
    name = wanted.inputs.name
    if wanted.image:
        _image(found, name, wanted.image, snapshot, current)
    for mount in wanted.inputs.mounts.values():
        if mount.tree:
            _tree(found, name, mount, snapshot, record.get("inputs", {}) if record else {}, current)
        elif mount.watched_path and wanted.inputs.service.state == "running":
            _path(found, name, mount, snapshot, current)
    return found


def _image(found: Supplies, name: str, order: ImageOrder, snapshot: Snapshot, current: Release | None) -> None:
    tag = order["tag"]
    status = snapshot["images"].get(tag)
    if status is None or not status["present"]:
        found.image = "build" if order["build"] else "copy" if "docker" in order else "pull" if order["pull"] else "tag"
    elif (
        status["tagged"] != status["record"]["facts"]["id"]
        or "docker_name" in order
        or any(probe["key"] not in status["record"]["probes"] for probe in order["probes"])
    ):
        found.image = "tag"
    if current and current["image"] == tag:
        if status is None or status["tagged"] is None:
            found.findings.append(Finding(name, Kind.IMAGE_MISSING, f"{tag} was removed"))
        elif status["tagged"] != status["record"]["facts"]["id"]:
            found.findings.append(Finding(name, Kind.IMAGE_RETAGGED, f"{tag} now names {status['tagged'][:12]}"))


def _tree(
    found: Supplies, name: str, mount: Mount, snapshot: Snapshot, loaded: dict[str, str], current: Release | None
) -> None:
    tree = mount.tree or ""
    status = snapshot["trees"][tree]
    in_use = bool(current and tree in current["trees"])
    by_kind: dict[str, list[str]] = {}
    for file, problem in status["problems"].items():
        by_kind.setdefault(problem["kind"], []).append(file)
        size = mount.files[file]["size"] or problem["size"]
        if problem["kind"] == "touched" or problem["nearby"]:
            found.hashed_bytes += size or 0
        elif not problem["stored"]:
            found.downloads[mount.files[file]["digest"]] = size
    if by_kind or status["borrowed"] is None:
        found.trees.append(mount)
    found.partly_fetched += status["partly_fetched"]
    if not in_use:
        return
    folder = store_paths.tree_folder(snapshot["store"], tree)
    for kind, files in by_kind.items():
        others = f" and {count(len(files) - 1, 'other file')}" if len(files) > 1 else ""
        found.findings.append(Finding(name, _FILE_KINDS[kind], f"{folder}/{files[0]}{others}: {kind}"))
    found.taints |= bool({"truncated", "corrupt"} & set(by_kind))
    if loaded.get(tree, status["fingerprint"]) != status["fingerprint"]:
        found.taints = True
        found.findings.append(
            Finding(name, Kind.MODEL_REPAIRED, f"a file in {folder} was repaired since the last start")
        )


def _path(found: Supplies, name: str, mount: Mount, snapshot: Snapshot, current: Release | None) -> None:
    path = store_paths.expand_home(mount.watched_path or "", snapshot["home"])
    status, digest = snapshot["paths"][path], mount.path_digest
    if status["fingerprint"] is None:
        detail = f"{path} does not exist, or {snapshot['user']} cannot see it. Put it back, or correct `{mount.label}`."
        found.findings.append(Finding(name, Kind.PATH_MISSING, detail))
    elif digest and status["digest"] is None:
        found.paths_to_hash[path] = digest
        if current and current["paths"].get(path) == digest:
            found.findings.append(Finding(name, Kind.MODEL_TOUCHED, f"{path}: touched"))
    elif digest and status["digest"] != digest:
        detail = f"{path} has {status['digest']}. Put the right file back, or correct `sha256`."
        found.findings.append(Finding(name, Kind.PATH_CORRUPT, detail))


def changed_paths(name: str, record: Record, release: Release, snapshot: Snapshot) -> list[Finding]:
    """Nothing says whether a user's file was meant to change, so a server is not restarted for it."""
    advice = f"If that is meant, load it with `hostler restart INVENTORY --service {name}`; else put it back."
    return [
        Finding(name, Kind.PATH_CHANGED, f"{path} has changed since the server started. {advice}")
        for path, digest in release["paths"].items()
        if not digest
        and path in snapshot["paths"]
        and snapshot["paths"][path]["fingerprint"] not in (None, record["inputs"].get(path))
    ]
