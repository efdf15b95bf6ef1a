"""Waits for a started server, and proves that it answers correctly and that the answers are its own."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.smoke import smoke_check
from ...shared.smoke.patience import Busy
from ..observe import answering, last_lines, local_http
from ..runtime import kept_logs, podman
from ..system import ports, systemd
from . import docker_servers, holding, servers

if TYPE_CHECKING:
    from ...shared.types.hosts import Container
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Figures, Proof
    from ...shared.types.switches import Server

_EXITED = "Its container exited."
# Between a soak's smoke checks, so that they add little to the server's load.
_SOAK_PAUSE = 5.0
# A loading server is asked often at first, since a small model is ready in seconds and the wait is downtime.
_QUICK_POLL_SECONDS, _QUICK_POLLS_FOR_SECONDS, _POLL_SECONDS = 0.1, 10, 0.5
# A request that is sent just before `load_timeout` ends still needs time to be answered.
_LEAST_REQUEST_SECONDS = 1
# A failed request may mean that the server has died. systemd gets this long to notice, so that the error says so.
_NOTICE_DEATH_SECONDS = 1.0
# systemd hears of a container's end only after podman's clean-up, which takes seconds on a busy host.
_CLEAN_UP_SECONDS = 2.0
# A busy host makes one measurement slow, and a fall back to the CPU makes all of them slow.
_SPEED_TRIES = 3


class Trial:
    """A server on trial: one run of it, from its start until the switch ends."""

    def __init__(self, server: Server, progress: Progress, may_restart: bool = False) -> None:
        self.may_restart = may_restart
        self.server = server
        self.checks = server["checks"]
        self.name = servers.name_of(server)
        self.progress = progress
        self.began = time.monotonic()
        self.began_at = time.time()
        self.invocation: str | None = None
        self.docker_run = docker_servers.Run(server)
        self.client = local_http.SmokeClient(self.checks, self.name, progress)

    def prove(self) -> Proof:
        self._await_ready()
        ready = round(time.monotonic() - self.began, 2)
        figures = None
        if self.server["standard"] == "generates":
            self.progress("smoke", self.name)
            if figures := self._smoke_check_once_loaded():
                figures["ready_seconds"] = ready
        container = self._container()
        installed = podman.describe()
        # With the trial's log options, or from before a reload, its command would make the next start look like drift.
        is_as_installed = not (kept_logs.exist(self.server["unit"]) or self.server.get("reloads"))
        return {
            "container": container["id"] if container else None,
            "command": container["command"] if container and is_as_installed else None,
            "podman": installed["version"] if installed else None,
            "figures": figures,
            "vram": {},
        }

    def hold(self, predecessor: Server | None, figures: Figures | None) -> None:
        """To its proofs. One of their requests may be the end of it, which is then the failure to name."""
        try:
            holding.hold(self.server, predecessor, figures, self.progress)
        except Failure:
            self.require_alive(patience=_NOTICE_DEATH_SECONDS)
            raise
        self.require_alive()

    def require_speed(self, figures: Figures, before: float | None) -> None:
        floors = {"the floor of {:g} in `smoke.min_tokens_per_second`": self.checks["min_tokens_per_second"]}
        if before and self.checks["max_slowdown"] is not None:
            why = f"the {{:.1f}} that `smoke.max_slowdown` allows after the previous release's {before:g}"
            floors[why] = before * (1 - self.checks["max_slowdown"])
        for why, floor in floors.items():
            if floor and self._is_slower(figures, floor):
                raise Failure(
                    f"It generates {figures['tokens_per_second']:g} tokens/s, under {why.format(floor)}. "
                    "Look in its log for a fall back to the CPU."
                )

    def _is_slower(self, figures: Figures, floor: float) -> bool:
        """Keeps the best speed in `figures`. A try counts against the server only if it had the server to itself."""
        began, alone = time.monotonic(), 0
        best = figures["tokens_per_second"] = figures["tokens_per_second"] or 0
        while best < floor:
            if not self.client.patience.is_shared():
                alone += 1
                if alone == _SPEED_TRIES:
                    return True
            elif time.monotonic() - began > self.checks["timeout"]:
                self.progress("note", f"{self.name}: its speed was not judged, as other clients kept sharing it.")
                break
            else:
                self.progress("busy", f"{self.name} is serving others; measuring its speed again")
            again = self._smoke_check()
            best = figures["tokens_per_second"] = max(best, (again and again["tokens_per_second"]) or 0)
        return False

    def _smoke_check(self) -> Figures | None:
        """None if the server is too busy with other clients to answer, which is no failure."""
        container = self._container()
        accepted = ports.connections_accepted(container["pid"]) if container else 0
        try:
            figures = self.client.smoke_check()
        except Busy as busy:
            self.require_alive()
            self.progress("note", f"{self.name}: {busy} It is kept, with its answer unchecked; run `hostler smoke`.")
            return None
        except Failure:
            self.require_alive(patience=_NOTICE_DEATH_SECONDS)
            if container and not self._container():
                raise Failure(_EXITED) from None
            raise
        self.require_alive()
        if container and not self._is_what_answered(container, accepted):
            raise Failure(f"Something else answers on port {self.checks['port']}: the requests never reached it.")
        return figures

    def log(self) -> list[str]:
        if "docker" in self.server:
            return docker_servers.last_lines(self.server)
        return last_lines.of(self.server["unit"], self.server["container"], self.began_at)

    def _await_ready(self) -> None:
        limit, last = self.checks["load_timeout"], ""
        while (waited := time.monotonic() - self.began) < limit:
            self.require_alive()
            try:
                return self._require_ready(min(self.checks["timeout"], max(limit - waited, _LEAST_REQUEST_SECONDS)))
            except smoke_check.NotReady as failure:
                last = failure.message
            self.progress("load", f"{self.name}: {waited:.0f} s of at most {limit:g}")
            time.sleep(_QUICK_POLL_SECONDS if waited < _QUICK_POLLS_FOR_SECONDS else _POLL_SECONDS)
        raise Failure(f"It was not ready within {limit:g} s. If it is only slow, raise `load_timeout`. Last: {last}")

    def _require_ready(self, timeout: float) -> None:
        if self.server["standard"] == "generates":
            with suppress(Busy):
                self.client.require_ready(timeout)
        elif self.server["standard"] == "listens" and not answering.serves(self.checks):
            raise smoke_check.NotReady(f"port {self.checks['port']} does not answer.")

    def _smoke_check_once_loaded(self) -> Figures | None:
        while True:
            try:
                return self._smoke_check()
            except smoke_check.Loading:
                if time.monotonic() - self.began > self.checks["load_timeout"]:
                    raise
                time.sleep(_POLL_SECONDS)

    def _container(self) -> Container | None:
        found = podman.container(self.server["container"]) if self.server["container"] else None
        if found and not found["running"]:
            found = None
        release = self.server["release"]
        if release and not (found and found["release"] == release):
            self.require_alive(patience=_CLEAN_UP_SECONDS)
            raise Failure(
                f"The container {self.name} does not carry the label of release {release}." if found else _EXITED
            )
        return found

    def _is_what_answered(self, container: Container, accepted_before: int) -> bool:
        if not container["host_network"]:
            return ports.connections_accepted(container["pid"]) > accepted_before
        return self.checks["port"] in ports.of_process(container["pid"])

    def require_alive(self, patience: float = 0.0) -> None:
        """Raises if the server has died, or dies within `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            if "docker" in self.server:
                alive = self.docker_run.goes_on()
            elif self.server["parked_as"]:
                found = podman.container(self.name)
                alive = bool(found and found["running"])
            else:
                status = systemd.status(self.server["unit"])
                self.invocation = self.invocation or status["invocation"]
                starting = status["active"] == "activating" and status["sub"].startswith("start")
                alive = (status["active"] == "active" or starting) and status["invocation"] == self.invocation
                alive = alive or (self.may_restart and status["active"] not in ("failed", "inactive"))
            if not alive:
                raise Failure(_EXITED)
            if time.monotonic() >= deadline:
                return
            time.sleep(_QUICK_POLL_SECONDS)

    def confirm(self) -> None:
        """Raises if a server that has passed no longer does."""
        self.require_alive()
        if self.server["standard"] == "generates":
            self._smoke_check()

    def soak_step(self, until: float) -> None:
        self.require_alive(patience=max(min(_SOAK_PAUSE, until - time.monotonic()), 0))
        self._smoke_check()
