"""Puts together the release that a service should run on a host."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..errors import Invalid
from ..shared import installed_files, store_paths
from ..shared.types.hosts import Snapshot
from ..shared.types.images import ImageOrder
from ..shared.types.releases import Node, Release
from . import (
    command,
    drafts,
    entrypoint,
    gateway,
    hardware,
    image,
    implied,
    naming,
    rendering,
    secret_values,
    settings,
    smoke_checks,
    source,
    unit,
)
from .command import Command
from .hardware import Hardware
from .inputs import Inputs

UNKNOWN_ID = "(not known yet)"
# For podman to kill the container and clean up, after the engine's own time to stop.
_CLEAN_UP_SECONDS = 15


@dataclass(frozen=True)
class Wanted:
    inputs: Inputs
    hardware: Hardware
    image: ImageOrder | None
    command: Command
    release: Release
    # False until the pins, the image, the files and the secrets' names exist, and a draft has been read.
    # Until then the release is only a preview.
    complete: bool
    # For concealing them in what is said about the release.
    secret_values: list[str] = field(default_factory=list, repr=False)


def assemble(
    inputs: Inputs,
    snapshot: Snapshot,
    secrets: Mapping[str, str | None],
    templates: rendering.Templates,
    offloaders: int = 1,
    node: Node | None = None,
) -> Wanted:
    """`secrets` has the value of each variable, or None where it cannot be resolved."""
    current = snapshot["services"][inputs.name]["release"]
    chosen = replace(hardware.of_release(inputs, snapshot), node=node)
    order = image.order(inputs, chosen, snapshot)
    status = snapshot["images"].get(order["tag"]) if order else None
    record = status["record"] if status else None
    names = _secret_names(
        inputs.name, {**secrets, **gateway.own_secrets(inputs, snapshot)}, snapshot["naming_key"], current
    )
    as_gateway = gateway.of(inputs, snapshot, names, current, templates)
    names = as_gateway.secrets if as_gateway else names
    draft = drafts.of(inputs, snapshot)
    complete = (
        not inputs.unpinned
        and draft.is_settled
        and all(snapshot["trees"][mount.tree]["borrowed"] is not None for mount in inputs.mounts.values() if mount.tree)
        and UNKNOWN_ID not in names.values()
        and bool(order and record and all(probe["key"] in record["probes"] for probe in order["probes"]))
    )
    words = command.compose(inputs, chosen, record, offloaders, snapshot)
    tag = order["tag"] if order else UNKNOWN_ID
    built_from = source.origin_of_tree(inputs) or image.origin(inputs)
    origins = {"image": built_from, **{mount.label: mount.origin for mount in inputs.mounts.values()}}
    values = {**unit.values(inputs, chosen, words.launch, snapshot, tag, names), "origins": origins}
    unit_text = unnamed_unit = templates.render(
        rendering.UNIT, as_gateway.unit_values(values) if as_gateway else values
    )
    if installed_files.UNIT_MARK + unit.RELEASE not in unit_text:
        raise Invalid(
            f"templates/{rendering.UNIT} must keep the line `Label={installed_files.UNIT_MARK}{{{{ release }}}}`."
        )
    image_env = record["facts"]["env"] if record else {}
    if as_gateway:
        script = as_gateway.entrypoint
    else:
        script = templates.render(rendering.ENTRYPOINT, entrypoint.values(inputs.name, words, image_env))
    paths = {
        store_paths.expand_home(mount.watched_path, snapshot["home"]): mount.path_digest
        for mount in inputs.mounts.values()
        if mount.watched_path
    }
    release_id = naming.release_id(unit_text, script, paths) if complete else UNKNOWN_ID
    checks = smoke_checks.of(inputs, words, snapshot, secrets, names)
    stop = math.ceil(checks["stop_timeout"])
    for marker, value in {
        unit.RELEASE: release_id,
        unit.STOP_SECONDS: stop,
        unit.KILL_SECONDS: stop + _CLEAN_UP_SECONDS,
    }.items():
        unit_text = unit_text.replace(marker, str(value))
    known = [value for value in secrets.values() if value]
    release: Release = {
        "id": release_id,
        "edition": inputs.edition,
        "dialect": inputs.dialect,
        "service": inputs.name,
        "unit": unit_text,
        "entrypoint": script,
        "image": tag,
        "origins": origins,
        "source": source.pinned(inputs),
        "trees": {mount.tree: mount.digests for mount in inputs.mounts.values() if mount.tree},
        "paths": paths,
        "secrets": names,
        "gpus": list(chosen.gpus),
        "checks": checks,
        "settings": settings.of(inputs, known, templates),
    }
    if draft.read:
        release["draft"] = draft.read
    if as_gateway:
        release["checks"], release["gateway"] = as_gateway.checks(checks, release_id), as_gateway.part(unnamed_unit)
    else:
        release["implied"] = implied.of(inputs.service, words.rows, words.env, checks, bool(chosen.gpus))
    return Wanted(inputs, chosen, order, words, release, complete, known)


def _secret_names(
    service: str, secrets: Mapping[str, str | None], naming_key: str | None, current: Release | None
) -> dict[str, str]:
    """A secret that cannot be resolved is taken to be what the host has."""
    installed = current["secrets"] if current else {}

    def name(variable: str, value: str | None) -> str:
        if value is None:
            return installed.get(variable, UNKNOWN_ID)
        return secret_values.version_name(naming_key, service, variable, value) if naming_key else UNKNOWN_ID

    return {variable: name(variable, value) for variable, value in sorted(secrets.items())}
