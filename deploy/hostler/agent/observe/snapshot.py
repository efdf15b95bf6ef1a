"""Everything that a plan needs to know about a host, read in one go. Nothing here writes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import actions, commands, podman_support
from ...shared.failure import Failure
from ...shared.switch_terms import DOCKER
from ..runtime import podman, prerequisites, rotation, secrets, unit_files
from ..state import deployed, history, identity, layout, ledgers, lock, watchdogs
from ..store import stores, weights
from ..system import gpus, machine, ports, systemd
from . import services, watching

if TYPE_CHECKING:
    from ...shared.types.docker import DockerSurvey
    from ...shared.types.hosts import Snapshot, SnapshotRequest
    from ...shared.types.images import ImageFacts, ImageRecord, ImageStatus
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Gpu


@actions.TAKE_SNAPSHOT.handler
def take(request: SnapshotRequest, progress: Progress) -> Snapshot:
    store, noted = layout.store(request["store"]), ledgers.read("host")
    identity.require_own(noted)
    deep = (lambda done: progress("hash", "")) if request["deep"] else None
    names = sorted({*request["services"], *deployed.services(), *unit_files.marked_services()})
    # Read first: a switch that ends while the rest is read must not pass for a quiet host.
    holder, unfinished = lock.holder(), os.path.exists(ledgers.path_of("journal"))
    installed = podman.describe()
    # With no runtime folder, as for an account that has never logged in, podman would settle for good on one in /tmp.
    is_asleep = "SUDO_USER" in os.environ and not os.path.isdir(layout.RUNTIME)
    usable = not is_asleep and installed is not None and not podman_support.objection(installed["version"])
    recorded = ledgers.read("images")
    containers, images = podman.inspect(names, [*recorded, *request["local_images"]]) if usable else ({}, {})
    watch = watchdogs.installed()
    replaced = [unit for unit in request["replaces"] if not unit.startswith(DOCKER)]
    units = systemd.statuses([f"{name}.service" for name in names] + replaced + watching.units(watch))
    found = services.observe_all(names, units, containers, request["patience"])
    storage = next((container["storage"] for container in containers.values()), "")
    verified = ledgers.read("verified")
    trees = {
        tree: weights.tree_status(store, tree, each["digests"], verified, deep)
        for tree, each in request["trees"].items()
    }
    for tree in (tree for tree, status in trees.items() if status["problems"]):
        weights.look_nearby(store, trees[tree], request["trees"][tree], verified)
    cards, gpu_error, cdi_problem, cdi_folders = _nvidia()
    local = {name: images.get(name) or podman.image(name) for name in request["local_images"] if usable}
    user = layout.user()
    return {
        "user": user,
        "login": os.environ.get("SUDO_USER", user),
        "is_asleep": is_asleep,
        "home": layout.HOME,
        "rootful": layout.ROOTFUL,
        "set_up": installed is not None and noted.get("podman") == installed and os.path.isdir(store),
        "store": store,
        "store_status": stores.status(store),
        "quadlet_folder": layout.QUADLETS,
        "podman": installed,
        "generator_mask": podman.generator_mask(),
        "missing_init": prerequisites.missing_init() if usable else None,
        "id_problem": prerequisites.id_problem() if usable else None,
        "installer_problem": prerequisites.installer_problem(),
        "pasta": prerequisites.uses_pasta(installed),
        "wsl": os.path.exists(gpus.WSL_SMI),
        "git": commands.which("git") is not None,
        "linger": layout.ROOTFUL or os.path.exists(f"/var/lib/systemd/linger/{user}"),
        "selinux": os.path.exists("/sys/fs/selinux/enforce"),
        "counts_threads": machine.counts_threads(),
        "ram_available": machine.memory("MemAvailable"),
        "default_route": ports.has_default_route(),
        "machine": machine.describe(store),
        "preflight_facts": ledgers.read("evidence"),
        "gpus": gpus.together_with(cards),
        "gpu_error": gpu_error,
        "cdi_problem": cdi_problem,
        "cdi_folders": cdi_folders,
        "naming_key": noted.get("naming_key") if request["naming_key"] else None,
        "images": _images(recorded, images) if usable else {},
        "local_images": {name: facts for name, facts in local.items() if facts},
        "login_images": {name: podman.hidden_by_login(name) for name, facts in local.items() if not facts},
        "trees": trees,
        "paths": {
            layout.expand(path): weights.path_status(layout.expand(path), digest, verified, deep)
            for path, digest in request["paths"].items()
        },
        "secrets": secrets.survey(storage) if usable else {},
        "services": found,
        "replaced": {unit: units[unit] for unit in replaced if unit in units},
        "docker": _docker(request, [name for name in request["local_images"] if not local.get(name)], usable),
        "rotation": rotation.status(),
        "watching": watching.of_host(watch, units),
        "holder": holder or lock.holder(),
        "unfinished": unfinished,
        "unreported": history.unreported(),
    }


def _images(recorded: dict[str, ImageRecord], found: dict[str, ImageFacts]) -> dict[str, ImageStatus]:
    ids = {tag: entry["facts"]["id"] for tag, entry in recorded.items()}
    found = {**found, **podman.inspect([], [image_id for image_id in ids.values() if image_id not in found])[1]}
    return {
        tag: {"record": entry, "tagged": found[tag]["id"] if tag in found else None, "present": ids[tag] in found}
        for tag, entry in recorded.items()
    }


def _docker(request: SnapshotRequest, lacking_images: list[str], has_podman: bool) -> DockerSurvey | None:
    containers = [name for name in request["replaces"] if name.startswith(DOCKER)]
    if not (containers or lacking_images):
        return None
    from . import docker_survey

    return docker_survey.take(containers, lacking_images + request.get("pulled_images", []), has_podman)


def _nvidia() -> tuple[list[Gpu], str | None, str | None, list[str]]:
    try:
        cards, driver = gpus.nvidia()
    except Failure as failure:
        return [], " ".join([failure.message, *failure.log[:2]]), None, []
    if driver is None:
        return [], None, None, []
    from ..runtime import cdi

    return cdi.with_devices(cards), None, cdi.problem(cards, driver), cdi.folders()
