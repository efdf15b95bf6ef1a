"""Turns requested changes into a switch, and refuses one that cannot work. Nothing here touches a server."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import disk, documents, installed_files, store_paths
from ...shared.docker_terms import describe_deletion, is_live
from ...shared.failure import Failure
from ...shared.switch_terms import DOCKER, NO_WAY_BACK, can_reload, deadline_of, is_headless, removal, was_running
from ..observe import docker_runners, services
from ..runtime import generator, podman, prerequisites, unit_files
from ..state import deployed, layout, ledgers
from ..store import stores
from ..system import systemd
from . import docker_servers, port_check, records, room, servers, way_back

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, ServiceStatus, UnitStatus
    from ...shared.types.releases import FileState, Record, Release
    from ...shared.types.switches import Change, Server, Switch, SwitchRequest

# At boot an entrypoint waits for its files and devices. A candidate's have just been seen, so its wait is short.
_NO_WAITING = "\n[Service]\nEnvironment=HOSTLER_WAIT=5\n"


def _require_passed_if_timed(name: str, record: Record) -> None:
    if deadline_of(record) and record["release"] not in record["passed"]:
        raise Failure(
            f"Release {record['release']} of {name} is not known to pass here, so no timer may start it. "
            f"End the timer with a plain `hostler stop --service {name}`, or start the service first."
        )


class Composer:
    """Builds one switch, either from changes or as the undo of an earlier one."""

    def __init__(self, switch_id: str, request: SwitchRequest) -> None:
        self.store = layout.store(request["store"])
        stores.require_present(self.store)
        self.coming_secrets = list(request["secrets"])
        # The units that this switch stops, each with its container's name if that is known.
        self.leaving: dict[str, str | None] = {}
        # podman's storage folder. It is taken from a container if there is one, since `podman info` is slow.
        self.storage = ""
        self.waived: set[str] = set()
        self.drains = request["drain"]
        self.observed: dict[str, ServiceStatus] = {}
        self.switch: Switch = {
            "id": switch_id,
            "who": request["who"],
            "action": request["action"],
            "committing": False,
            "stop": [],
            "quiet": [],
            "waking": [],
            "start": [],
            "recheck": [],
            "files": {},
            "files_before": {},
            "aside": {},
            "records": {},
            "records_before": {},
            "releases": [],
            "reasons": {},
            "failure": None,
            "culprit": None,
            "renames": [],
        }

    def change(self, changes: list[Change]) -> Switch:
        for change in changes:
            self._add(change)
        return self._finish()

    def undo(self, done: Switch) -> Switch:
        """The switch that takes back an earlier one."""
        renamed = {old: new for new, old in done.get("renamed_services", {}).items()}
        renamed_since = self._remove_later_names(done)
        self.switch["renamed_services"] = {**renamed, **renamed_since}
        for name, before in done["records_before"].items():
            service = self._observe(name)
            now = service["record"]
            if now is None or not (done["id"] in (now["undo"], now["takeover"]) or name in renamed_since):
                raise Failure(f"{name} has changed again since that switch, so it cannot be taken back.")
            if f"{name}.service" in {server["unit"] for server in done["start"] + done["stop"]}:
                self._stop(name, service)
            self._keep_edits(name, service, done["files_before"])
            self.switch["records"][name] = records.taken_back(now, before)
            was_for = "; ".join(done["reasons"].get(name, []))
            self.switch["reasons"][name] = [f"takes back the switch {done['id']}{was_for and f' ({was_for})'}"]
        for path, content in done["files_before"].items():
            if content is not None or not path.startswith(f"{self.store}/releases/"):
                self._write(path, content)
        for server in done["stop"]:
            name, fragment = server["container"] or "", server["fragment"]
            if fragment is None and server["release"]:
                # It ran from the installed files, which its successor has replaced, so its unit is converted again.
                release = deployed.release(self.store, name, server["release"])
                if release is None:
                    raise Failure(f"Release {server['release']} of {name} has been pruned, so it cannot come back.")
                fragment = generator.convert(name, release["unit"])
            self.switch["start"].append({**server, "fragment": fragment, "obstacle": None, "reloads": False})
        for server in docker_servers.among(self.switch["start"]):
            self._expect_container(server)
            had_our_port = any(server["checks"]["port"] == each["checks"]["port"] for each in done["start"])
            if docker_servers.is_unchecked(server) and had_our_port:
                server["standard"] = "listens"  # It was still loading.
        self.switch["renames"] = servers.reverse(done.get("renames", []))
        return self._finish()

    def _expect_container(self, server: Server) -> None:
        found = docker_servers.now(server)
        lack = docker_servers.lost_mount(found) if found else "Docker no longer has it"
        if lack and was_running(server) and not server["docker"]["has_unit"]:
            raise Failure(f"{server['unit']} cannot come back: {lack}.")
        self.leaving[server["unit"]] = None  # If it runs already, its port is no obstacle.

    def _remove_later_names(self, done: Switch) -> dict[str, str]:
        """Removes each service that took over in that switch and was renamed later. Returns them by the old name."""
        found = {}
        records_now = deployed.records()
        for name, record in records_now.items():
            if record["takeover"] == done["id"] and name not in done["records"]:
                for old in set(record.get("other_names", [])) & set(done["records"]):
                    if not records_now[old]["release"]:
                        self._add(removal(name, record, f"takes back the switch {done['id']}", []))
                        found[old] = name
        return found

    def _observe(self, name: str) -> ServiceStatus:
        service = services.observe(name, systemd.status(f"{name}.service"), podman.container(name))
        self.observed[name] = service
        self.switch["records_before"][name] = service["record"]
        self.storage = service["container"]["storage"] if service["container"] else self.storage
        return service

    def _add(self, change: Change) -> None:
        name, release = change["service"], change["release"]
        service = self._observe(name)
        record = service["record"]
        if (record["generation"] if record else 0) != change["generation"]:
            raise Failure(f"Another run changed {name} after this plan was made. Run again for a new plan.")
        if NO_WAY_BACK in change["waived"]:
            self.waived.update([f"{name}.service", *change["replaces"]])
        runs = change["state"] == "running"
        if change["restart"] or not runs:
            self._stop(name, service)
        for unit in (each for each in change["replaces"] if not each.startswith(DOCKER)):
            self._retire(unit)
        for container in (each for each in change["replaces"] if each.startswith(DOCKER)):
            self._retire_container(container, release["checks"]["port"] if release else None)
        self._install(name, release, change, service)
        if release and runs and change["restart"]:
            self.switch["start"].append(self._bound(self._candidate(release), change, record))
        elif release and runs and change["recheck"]:
            self.switch["recheck"].append(self._bound(way_back.server_of(self.store, release, None), change, record))
        if old := change.get("renamed_from"):
            self.switch.setdefault("renamed_services", {})[name] = old
            service["record"] = records.carried_on(self.switch["records_before"][old], old, record, name, self.switch)
        self.switch["records"][name] = records.changed(service, change, self.store, self.switch)
        self.switch["reasons"][name] = change["reasons"]
        _require_passed_if_timed(name, self.switch["records"][name])

    def _bound(self, server: Server, change: Change, record: Record | None) -> Server:
        """Failing a release that the host has already, or one that it goes back to, would leave nothing better."""
        server["waived"] = change["waived"]
        is_in_place = record is not None and server["release"] == record["release"] in record["passed"]
        if self.switch["action"] != "rollback" and not is_in_place:
            server["binding"] = "all"
        elif self.switch["action"] == "apply":
            server["binding"] = "asked"
        return server

    def _stop(self, name: str, service: ServiceStatus) -> None:
        container = service["container"]
        owner = container["unit"] if container and container["running"] else None
        if owner not in (None, f"{name}.service"):
            return  # Another unit's container has this name. `_make_way` refuses that unless the unit is replaced.
        server, record = way_back.of_service(name, service, self.coming_secrets), service["record"]
        self._note_stopping(f"{name}.service", server, service["unit"])
        if self.switch["action"] == "resume" and server is None and record and record["state"] == "running":
            self.switch["waking"].append(f"{name}.service")  # Just after a boot, its start may still be queued.
        self.leaving[f"{name}.service"] = name

    def _note_stopping(self, unit: str, server: Server | None, status: UnitStatus | None) -> None:
        if server is None and status and status["active"] in ("activating", "deactivating"):
            self.switch["waking"].append(unit)
        if server is None or server["parked_as"]:
            self.switch["quiet"].append(unit)
        if server and unit not in [each["unit"] for each in self.switch["stop"]]:
            self.switch["stop"].append(server)

    def _retire(self, unit: str) -> None:
        status = systemd.status(unit)
        self._note_stopping(unit, way_back.of_unit(unit, status), status)
        self.leaving.setdefault(unit, None)
        quadlet = [status["source"]] if status["source"].endswith((".container", ".pod")) else []
        for path in [
            *quadlet,
            *unit_files.quadlet_dropins(unit.removesuffix(".service")),
            *unit_files.enabling_links(unit),
        ]:
            self._write(path, None, aside=True)

    def _retire_container(self, name: str, successors_port: int | None) -> None:
        found = docker_servers.named(name)
        if name in self.leaving or not (found and is_live(found)):
            return
        server = way_back.of_docker(found, successors_port)
        units = [each["unit"] for each in self.switch["stop"] if servers.has_unit(each) and not each["release"]]
        server["docker"]["has_unit"] = bool(units)
        if found["auto_remove"] and docker_runners.runner_of(found) not in units:
            if name not in self.waived:
                raise Failure(describe_deletion(name))
            server["obstacle"], server["docker"]["has_unit"] = "it has `--rm`", False
        self.switch["stop"].append(server)
        self.leaving[name] = None

    def _install(self, name: str, release: Release | None, change: Change, service: ServiceStatus) -> None:
        files: dict[str, FileState | None] = dict.fromkeys(file["path"] for file in service["foreign"])
        files.update(dict.fromkeys(unit_files.enabling_links(f"{name}.service")))
        files[layout.unit_file(name)] = installed_files.installed_unit(release, change["state"]) if release else None
        if release:
            self.switch["releases"].append(release)
            files[store_paths.release_file(self.store, name, release["id"])] = documents.as_file(release)
            files[store_paths.entrypoint_file(self.store, name, release["id"])] = installed_files.installed_entrypoint(
                release
            )
            if not change["restart"] or change["state"] != "running":
                generator.convert(name, release["unit"])
        self._keep_edits(name, service, files)
        for path, content in files.items():
            self._write(path, content)

    def _keep_edits(self, name: str, service: ServiceStatus, files: dict[str, FileState | None]) -> None:
        for path in [*services.tampered(name, service), *unit_files.enabling_links(f"{name}.service")]:
            if path in files:
                self._write(path, files[path], aside=True)

    def _write(self, path: str, content: FileState | None, aside: bool = False) -> None:
        folder = os.path.dirname(path)
        if content is None and folder.endswith(".d") and os.path.islink(folder):
            path = folder  # Other units may share the drop-ins that it leads to.
        before = disk.capture(path)
        self.switch["files"][path], self.switch["files_before"][path] = content, before
        if aside and before and (content is None or before.get("text") != content.get("text")):
            self.switch["aside"].setdefault(path, unit_files.place_aside(self.switch["id"], path))

    def _candidate(self, release: Release) -> Server:
        name = release["service"]
        image = podman.image(release["image"])
        recorded = ledgers.read("images").get(release["image"])
        lack = way_back.lack(self.store, release, self.coming_secrets)
        if image is None or (recorded and recorded["facts"]["id"] != image["id"]):
            lack = f"its image {release['image']} was removed or re-tagged"
        if lack:
            raise Failure(f"Release {release['id']} of {name} cannot start: {lack}.")
        converted = generator.convert(name, release["unit"])
        prerequisites.require_for(name, converted, release["checks"]["address"])
        may_be_booting = self.switch["action"] == "resume"
        return way_back.server_of(self.store, release, converted if may_be_booting else converted + _NO_WAITING)

    def _finish(self) -> Switch:
        switch = self.switch
        # A head waits for its workers, so two hosts that are each other's workers must start those first.
        # A Docker container comes after any unit that runs it, both to stop and to start.
        for listed in (switch["start"], switch["stop"]):
            listed.sort(key=lambda server: (not is_headless(server["checks"]), "docker" in server))
        self._choose_reloads()
        if asked := [self.drains[name] for name in switch["records"] if name in self.drains]:
            switch["drain"] = max(asked)
        for server in (server for server in switch["start"] if not server.get("reloads")):
            if server["release"] and (namesake := podman.container(server["container"] or "")):
                self._make_way(server, namesake)
            if server["checks"]["port"] and not is_headless(server["checks"]):
                port_check.require_free(server, self.leaving)
        if switch["start"]:
            self._require_way_back()
            switch["storage"] = self.storage or podman.storage_folder()
        room.require(switch)
        return switch

    def _choose_reloads(self) -> None:
        for old in (server for server in self.switch["stop"] if "variables" in server):
            name = old["container"] or ""
            for new in (server for server in self.switch["start"] if server["unit"] == old["unit"]):
                releases = [*self.switch["releases"], deployed.release(self.store, name, new["release"] or "")]
                wanted = next((each for each in releases if each and each["id"] == new["release"]), None)
                if wanted and can_reload({**self.observed[name], "answers": old["serving"]}, wanted):
                    old["reloads"] = new["reloads"] = True

    def _require_way_back(self) -> None:
        for server in self.switch["stop"]:
            if server["serving"] and server["obstacle"] and server["unit"] not in self.waived:
                raise Failure(
                    f"{server['unit']} could not be started again if the new release failed: {server['obstacle']}. "
                    f"Put that right, or take the risk with `ignore: [{NO_WAY_BACK}]`."
                )

    def _make_way(self, server: Server, namesake: Container) -> None:
        """Starting a unit deletes any container with its name, so somebody else's container is renamed first."""
        stopping, name = self.switch["stop"], namesake["name"]
        if namesake["running"] and namesake["unit"] not in (None, server["unit"], *(each["unit"] for each in stopping)):
            raise Failure(
                f"{namesake['unit']} runs a container named {name}. "
                "Stop that container, name its unit in `replaces`, or rename the service."
            )
        is_ours = namesake["release"] is not None and namesake["unit"] == server["unit"]
        is_parked = any(each["parked_as"] and each["container"] == name for each in stopping)
        if not (is_ours or is_parked or namesake["auto_remove"]):
            self.switch["renames"].append({"id": namesake["id"], "name": name, "new_name": way_back.parked_name(name)})
