"""Runs a script in the container that this host's Quadlet makes of a unit, less all that could do harm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, commands, excerpts
from ...shared.failure import Failure
from ...shared.rehearsal_terms import MARK, STARTED
from ..runtime import generator, prerequisites
from ..system import machine, systemd
from . import limits, podman_options, service_file

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.rehearsals import RehearsalOrder, RehearsalReport

# NVIDIA's hook gives GPUs to any container whose image asks for them with this variable.
_ISOLATED = ["--network=none", "--no-healthcheck", "--env=NVIDIA_VISIBLE_DEVICES=void"]
_PODMAN_FAILED = (125, 126, 127)


@actions.REHEARSE_LAUNCH.handler
def rehearse(order: RehearsalOrder, progress: Progress) -> RehearsalReport:
    """What keeps a rehearsal from being held is no failure: the switch has its own checks, and its way back."""
    try:
        return _Rehearsal(order).hold()
    except (Failure, OSError) as error:
        return {"ending": "none", "lines": [Failure.of(error).message]}


class _Rehearsal:
    def __init__(self, order: RehearsalOrder) -> None:
        if not systemd.is_up():
            raise Failure("This account's systemd does not run yet.")
        self._order = order
        converted = generator.generate(order["service"], order["unit"])
        prerequisites.require_for(order["service"], converted, address="")
        self._start = service_file.read(order["service"], converted)

    def hold(self) -> RehearsalReport:
        ended = self._podman("run")
        if STARTED not in ended.lines:
            return self._refusal(ended)
        if self._order["shows_all"] and (created := self._podman("create")).code:
            return self._refusal(created)
        return {"ending": "script", "lines": _excerpt(ended.lines[ended.lines.index(STARTED) + 1 :])}

    def _refusal(self, ended: limits.Ended) -> RehearsalReport:
        """It counts only if podman runs the same image without the unit's options."""
        errors = [line.removeprefix("Error: ") for line in ended.lines if line.startswith("Error: ")]
        if errors and ended.code in _PODMAN_FAILED and STARTED in self._podman("run", is_bare=True).lines:
            return {"ending": "podman", "lines": excerpts.bounded(errors[-1:])}
        said = excerpts.bounded((errors or ended.lines)[-1:])
        return {"ending": "none", "lines": ["No container could be started for it.", *said]}

    def _podman(self, verb: str, is_bare: bool = False) -> limits.Ended:
        order = self._order
        # The live server keeps at least half of what is free, and the page cache that it has there.
        run = limits.Run(order["seconds"], min(order["memory"], machine.memory("MemAvailable") // 2))
        command = podman_options.split(self._start.argv, order, f"{run.folder}/script", _has_volume)
        options = [*command.harmless, *(_ISOLATED if verb == "run" else command.outward)]
        arguments = [podman_options.ENTRYPOINT, *command.arguments]
        if is_bare:
            options, arguments = ["--cgroups=split", "--pull=never", *_ISOLATED], ["-c", f"echo {STARTED}"]
        words = [verb, *options, *run.options(), "--entrypoint=/bin/sh", order["image"], *arguments]
        return run.carry_out(command.podman, words, self._start.surroundings, order["script"])


def _excerpt(lines: list[str]) -> list[str]:
    """Each snapshot carries it. However much an engine prints, the script's own lines stay."""
    own = [line for line in lines if line.startswith(MARK)]
    return excerpts.bounded(own) + excerpts.bounded([line for line in lines if line.strip() and line not in own])


def _has_volume(name: str) -> bool:
    """podman would make one that is missing, and without the options that it is to have."""
    return not commands.attempt(["podman", "volume", "exists", "--", name]).returncode
