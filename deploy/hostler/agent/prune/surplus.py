"""Lists what a prune may free: what Hostler's own records show that it made here, and that nothing needs."""

from __future__ import annotations

import json
import os
import re
from typing import TYPE_CHECKING, Any

from ...shared import commands, disk, documents, file_locks, store_paths
from ..images import build, workspaces
from ..runtime import podman, secrets, unit_files
from ..state import deployed, layout, ledgers
from ..store import claims, stores
from ..system import jobs

if TYPE_CHECKING:
    from ...shared.types.pruning import ItemKind, PruneItem, PruneWishes
    from ...shared.types.releases import Release


class Surplus:
    """Works out what is still needed when it is created. `items` lists everything else."""

    def __init__(self, wishes: PruneWishes, staked: dict[str, Any]) -> None:
        self.store, self.spared = layout.store(wishes["store"]), wishes["spared"]
        stores.require_present(self.store)
        self.sharers = stores.sharers(self.store)
        needs = [wishes["declared"], *claims.standing(staked).values()]
        installed = self._installed_units()
        self.releases: list[PruneItem] = []
        kept = self._divide_releases(wishes, {name for each in needs for name in each["releases"]}, installed)
        self.units = "\n".join([installed, *(each["unit"] for each in kept)])
        self.trees = {tree for each in needs for tree in each["trees"]}
        self.trees |= {tree for each in kept for tree in each["trees"]}
        self.trees |= {tree for tree in ledgers.read("trees") if tree in self.units}
        self.digests = {digest for each in needs for digest in each["digests"]}
        self.digests |= {digest for each in kept for files in each["trees"].values() for digest in files.values()}
        self.images = {tag for each in needs for tag in each["images"]} | {each["image"] for each in kept}
        self.images |= self.images_in_units()
        self.images |= {tag for name, tag in ledgers.read("named").items() if podman.image(name)}
        self.sources = {url for each in needs for url in each["sources"]}
        self.sources |= {each["source"]["git"] for each in kept if each["source"]}
        paths = [path for each in needs for path in each["paths"]] + [path for each in kept for path in each["paths"]]
        self.paths = [os.path.realpath(layout.expand(path)) for path in paths]
        # Running jobs count too: a host that only builds or shares for an apply has no claim from it.
        self.jobs = running_jobs()
        self.has_work_under_way = bool(claims.standing(staked) or self.jobs)
        if self.has_work_under_way:
            self.images |= set(ledgers.read("archives"))
        self.images |= {
            tag for tag in ledgers.read("images") if any(tag.rpartition(":")[2] in job for job in self.jobs)
        }

    def _installed_units(self) -> str:
        return unit_files.installed_texts()

    def images_in_units(self) -> set[str]:
        made = ledgers.read("images")
        return {tag for tag, each in made.items() if tag in self.units or each["facts"]["id"][:12] in self.units}

    def _divide_releases(self, wishes: PruneWishes, claimed: set[str], installed: str) -> list[Release]:
        """Puts unwanted releases in `self.releases` and returns the others. A service with no record keeps all."""
        records = deployed.records()
        # By their IDs alone, since a renamed service has releases in the folders of its other names.
        made: set[str] = set()
        wanted, ways_back = set(claimed), set()
        for service, record in records.items():
            earlier = [each for each in reversed(record["passed"]) if each != record["release"]]
            is_chosen = service in (wishes["services"] or records) and not self.sharers
            made |= deployed.releases_made(service) if is_chosen else set()
            wanted.update(filter(None, [record["release"]]), earlier[: wishes["keep"]] if is_chosen else earlier)
            ways_back.update(earlier)
        kept: list[Release] = []
        for store in {self.store, *(record["store"] for record in records.values() if record["release"])}:
            stores.require_present(store)
            for service in disk.own_names(f"{store}/releases"):
                unwanted = made - wanted if store == self.store and service in records else set()
                for name in disk.own_names(f"{store}/releases/{service}"):
                    release = deployed.release(store, service, name)
                    if release and name in unwanted and name not in installed:
                        self.releases.append(item_of("release", f"{service}/{name}", 0, rollback=name in ways_back))
                    elif release:
                        kept.append(release)
        return kept

    def items(self) -> list[PruneItem]:
        return [item for item in [*self.in_store(), *self.beside_store()] if item["kind"] not in self.spared]

    def in_store(self) -> list[PruneItem]:
        return [] if self.sharers else [*self.releases, *self._trees(), *self._blobs(), *self._sources()]

    def beside_store(self) -> list[PruneItem]:
        return [*self._images(), *self._stages(), *self._workspaces(), *self._caches(), *self._secrets()]

    def _is_pointed_at(self, path: str) -> bool:
        real = f"{disk.entry(path)}/"
        return any(real.startswith(f"{each}/") or f"{each}/".startswith(real) for each in self.paths)

    def _trees(self) -> list[PruneItem]:
        folders = {tree: store_paths.tree_folder(self.store, tree) for tree in ledgers.read("trees")}
        return [
            item_of("files", tree, 0)
            for tree, folder in folders.items()
            if tree not in self.trees and os.path.isdir(folder) and not self._is_pointed_at(folder)
        ]

    def _blobs(self) -> list[PruneItem]:
        verified, found = ledgers.read("verified"), []
        # A tree that stays may hold only links to its blobs.
        staying = ledgers.read("trees").keys() - {item["name"] for item in self._trees()}
        folders = tuple(f"{store_paths.tree_folder(self.store, tree)}/" for tree in staying)
        linked = {
            each["digest"] for path, each in verified.items() if path.startswith(folders) and os.path.lexists(path)
        }
        needed = {os.path.basename(store_paths.blob_file(self.store, digest)) for digest in self.digests | linked}
        archives = {
            store_paths.blob_file(self.store, each["file"]["digest"]) for each in ledgers.read("archives").values()
        }
        needed |= {os.path.basename(path) for path in archives if self.has_work_under_way}
        leftovers = r"(sha256|git-sha1)-\w+\.(part(\.json)?|upload)"
        if not self.has_work_under_way:
            leftovers += r"|archive-\w+\.part"
        for name in disk.own_names(f"{self.store}/blobs"):
            path, (blob, dot, _) = f"{self.store}/blobs/{name}", name.partition(".")
            # `verified` also lists a user's own file here, if a `path` or `reuse` points into this folder.
            is_blob = path in verified and name == verified[path]["digest"].replace(":", "-")
            is_ours = is_blob or path in archives or re.fullmatch(leftovers, name)
            is_in_use = (
                blob in needed
                or blob in self.units
                or self._is_pointed_at(path)
                or (dot and file_locks.is_locked(f"{self.store}/blobs/locks/{blob}"))
            )
            if is_ours and not is_in_use:
                found.append(item_of("weights", name, 0 if os.path.islink(path) else os.stat(path).st_blocks * 512))
        return found

    def _images(self) -> list[PruneItem]:
        made = ledgers.read("made")
        return [item_of("image", tag, made.get(tag, 0)) for tag in ledgers.read("images") if tag not in self.images]

    def _stages(self) -> list[PruneItem]:
        """A build's earlier stages are not parents of its image, so removing the image leaves them behind."""
        if self.has_work_under_way or not commands.which("podman"):
            return []
        filters = ["--filter=dangling=true", f"--filter=label={build.STAGE_LABEL}"]
        found = json.loads(commands.run(["podman", "images", "--format=json", *filters]))
        return [
            item_of("build stage", each["Id"][:12], each["Size"])
            for each in found
            if each["Labels"][build.STAGE_LABEL] not in self.images
        ]

    def _workspaces(self) -> list[PruneItem]:
        if self.has_work_under_way:
            return []
        in_use = set(map(workspaces.name_of, self.images))
        unused = [folder for folder, name in ledgers.read(workspaces.LEDGER).items() if name not in in_use]
        return [item_of("build cache", folder, workspaces.size(folder)) for folder in unused if os.path.isdir(folder)]

    def _sources(self) -> list[PruneItem]:
        if any(job.startswith(("image-", "source-")) for job in self.jobs):
            return []
        folder = f"{self.store}/sources"
        mirrors = [name.removesuffix(".json") for name in disk.names(folder) if name.endswith(".git.json")]
        unneeded = [name for name in mirrors if not self.sources.intersection(documents.load(f"{folder}/{name}.json"))]
        return [item_of("source", name, folder_size(f"{folder}/{name}")) for name in unneeded]

    def _caches(self) -> list[PruneItem]:
        if self.has_work_under_way or not commands.which("podman"):
            return []
        rows = commands.run(["podman", "volume", "ls", "--format={{.Name}} {{.Mountpoint}}"]).splitlines()
        ours = rf"hostler-cache-({'|'.join(map(re.escape, deployed.services()))})-[0-9a-f]{{12}} "
        volumes = dict(row.partition(" ")[::2] for row in rows if re.match(ours, row))
        return [
            item_of("cache", name, folder_size(folder)) for name, folder in volumes.items() if name not in self.units
        ]

    def _secrets(self) -> list[PruneItem]:
        leaving = [item["name"].partition("/")[2] for item in self.releases]
        return [item_of("secret", name, 0) for name in secrets.unneeded(leaving)]


def running_jobs() -> list[str]:
    folders = {job: f"{jobs.FOLDER}/{job}" for job in disk.own_names(jobs.FOLDER)}
    return [job for job, folder in folders.items() if os.path.isdir(folder) and file_locks.is_locked(f"{folder}/alive")]


def item_of(kind: ItemKind, name: str, size: int, rollback: bool = False) -> PruneItem:
    return {"kind": kind, "name": name, "size": size, "rollback": rollback}


def folder_size(top: str) -> int:
    return sum(os.lstat(f"{folder}/{name}").st_size for folder, _, names in os.walk(top) for name in names)
