"""Podman secrets. Each version has a name of its own, and values travel by pipe only."""

from __future__ import annotations

import binascii
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from ...shared import actions, commands, disk, key_lists
from ..state import deployed, ledgers, watchdogs
from . import podman, unit_files

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks


def _inspect(names: list[str], *options: str) -> dict[str, dict[str, Any]]:
    if not names:
        return {}
    done = commands.attempt(["podman", "secret", "inspect", *options, "--", *names], timeout=20)
    return {item["Spec"]["Name"]: item for item in json.loads(done.stdout or "[]") or []}


def _stamp(item: dict[str, Any]) -> str:
    return f"{item['ID']} {item['UpdatedAt']}"


def _on_file(name: str, storage: str) -> tuple[str, str] | None:
    """Its stamp and its value, from podman's own files. Starting podman costs a quarter of a snapshot."""
    with suppress(ValueError, KeyError, TypeError):
        index = json.loads(disk.peek(f"{storage}/secrets/secrets.json"))
        entry = index["secrets"][index["nameToID"][name]]
        if entry["driver"] == "file":
            encoded = json.loads(disk.peek(f"{entry['driverOptions']['path']}/secretsdata.json"))[entry["id"]]
            return f"{entry['id']} {entry['updatedAt']}", binascii.a2b_base64(encoded).decode()
    return None


def _are_on_file(made: dict[str, str], storage: str) -> bool:
    return all((found := _on_file(name, storage)) and found[0] == stamp for name, stamp in made.items())


def survey(storage: str = "") -> dict[str, Literal["intact", "changed"]]:
    """The secrets that Hostler made and that still exist, and whether each is still the one it made.

    `storage` is podman's folder, if podman has just named it. Anything but a full match there is left to podman.
    """
    made = ledgers.read("secrets")
    if storage and _are_on_file(made, storage):
        return dict.fromkeys(made, "intact")
    return {name: "intact" if _stamp(item) == made[name] else "changed" for name, item in _inspect(list(made)).items()}


def values(names: list[str]) -> dict[str, str]:
    return {name: item["SecretData"] for name, item in _inspect(names, "--showsecret").items()}


def key_for(checks: Checks) -> str | None:
    """One key that the server takes."""
    name = checks["key_secret"]
    return key_lists.to_send(values([name]).get(name), checks) if name else None


def key_on_file(checks: Checks, storage: str) -> str | None:
    """The same, where that is to be had with no call to podman."""
    found = _on_file(checks["key_secret"], storage) if checks["key_secret"] else None
    return key_lists.to_send(found[1], checks) if found else None


@actions.REVEAL_SECRET.handler
def reveal(name: str, progress: Progress) -> str | None:
    """For the controller's smoke check: after a rollback, only the host has the key that the server wants."""
    return values([name]).get(name)


@actions.REVEAL_ALL_SECRETS.handler
def reveal_all(request: None, progress: Progress) -> list[str]:
    """Every version of every secret that the host still has, so that they can be concealed in logs."""
    return list(values(list(ledgers.read("secrets"))).values())


def create(wanted: dict[str, str]) -> None:
    present = survey() if wanted else {}
    for name, value in wanted.items():
        if present.get(name) != "intact":
            with ledgers.editing("secrets") as made:
                commands.attempt(["podman", "secret", "rm", "--", name])
                commands.run(["podman", "secret", "create", "--", name, "-"], stdin=value.encode())
                disk.sync_file_system(podman.storage_folder())
                made[name] = _stamp(_inspect([name])[name])


def unneeded(leaving: Sequence[str] = ()) -> list[str]:
    """All but the hook's, and the versions of each service's current release and of those that it can go back to.

    `leaving` names releases that are about to go.
    """
    made = ledgers.read("secrets")
    if not made:
        return []
    needed = {settings["hook"]} if (settings := watchdogs.installed()) else set()
    for service in deployed.services():
        record = deployed.record(service)
        if record and record["release"]:
            for release_id in {record["release"], *record["passed"]}:
                if release_id not in leaving:
                    release = deployed.release_under_any_name(service, record, release_id)
                    # A release that cannot be read may need any of them.
                    needed.update(release["secrets"].values() if release else record["used_secrets"])
    installed = unit_files.installed_texts()
    return [name for name in made if name not in needed and name not in installed]


def remove(names: list[str]) -> None:
    """One that somebody has replaced by hand is theirs, and is only forgotten."""
    present = survey() if names else {}
    for name in names:
        with ledgers.editing("secrets") as made:
            if present.get(name) != "intact" or not commands.attempt(["podman", "secret", "rm", "--", name]).returncode:
                made.pop(name, None)
    if present:
        disk.sync_file_system(podman.storage_folder())  # podman keeps everybody's secrets in one file.
