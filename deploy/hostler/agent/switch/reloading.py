"""A gateway's part in a switch: HAProxy checks the new files, and then takes them up with no restart."""

from __future__ import annotations

import os
import signal
import time
from typing import TYPE_CHECKING

from ...shared import commands, gateway_terms
from ...shared.failure import Failure
from ...shared.gateway_terms import LIVE, LIVE_INSIDE, UNUSABLE
from ..observe import answering, gateway_status
from ..runtime import podman
from ..state import layout

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from ...shared.types.progress import Progress
    from ...shared.types.switches import Server, Switch

_RUN_SECONDS = 60
# For the new process to get an answer from each replica that the old one had.
_REACH_SECONDS = 10
_POLL_SECONDS = 0.2


def _run_entrypoint(server: Server, image: str, mode: str, folder: str) -> CompletedProcess[str]:
    """In a container of its own, since one that runs cannot be given new secrets."""
    (script,) = server["files"].values()
    return commands.attempt(
        [
            *("podman", "run", "--rm", "--interactive", "--pull=never", "--network=none", "--log-driver=none"),
            *("--no-healthcheck", "--user=0", "--security-opt=label=disable", "--entrypoint=/bin/sh", folder),
            *(f"--name=hostler-probe-{os.urandom(4).hex()}", f"--timeout={_RUN_SECONDS}"),
            *(f"--secret={name},type=env,target={variable}" for variable, name in server["variables"].items()),
            *(f"--env=HOSTLER_RELEASE={server['release']}", image, "-s", mode),
        ],
        stdin=script["text"].encode(),
        timeout=2 * _RUN_SECONDS,
    )


def require_accepted(switch: Switch, server: Server, progress: Progress) -> None:
    """For a server that is about to start. One that an undo brings back has been accepted before."""
    image = next((each["image"] for each in switch["releases"] if each["id"] == server["release"]), None)
    if "variables" not in server or image is None:
        return
    progress("check", "HAProxy reads the new config")
    done = _run_entrypoint(server, image, "check", f"--tmpfs={LIVE_INSIDE}")
    if done.returncode:
        raise Failure(
            "HAProxy refuses the gateway's config. `tls` needs a certificate and its own key, in PEM and with no "
            "passphrase, and `image` needs sh and HAProxy 3.0 or newer with Lua.",
            (done.stdout + done.stderr).splitlines()[-commands.LOG_TAIL :],
        )


def reload(server: Server) -> None:
    """The old process finishes its answers, and hands its listening socket to the new one."""
    container = podman.container(server["container"] or "")
    deadline = time.monotonic() + server["checks"]["load_timeout"]
    # Until HAProxy runs, the signal would end the entrypoint.
    while container and container["running"] and not answering.serves(server["checks"]):
        if time.monotonic() > deadline:
            raise Failure("It does not answer, so it cannot be reloaded.")
        time.sleep(_POLL_SECONDS)
    if not (container and container["running"]):
        raise Failure("Its container exited.")
    done = _run_entrypoint(server, container["image_id"], "write", f"--volume={layout.RUNTIME}/{LIVE}:{LIVE_INSIDE}")
    if done.returncode:
        raise Failure("HAProxy's new files could not be written.", done.stderr.splitlines()[-commands.LOG_TAIL :])
    os.kill(container["pid"], signal.SIGUSR2)


def reached_by(stopping: list[Server]) -> set[tuple[str, str]]:
    """The replicas that the old gateway uses, each as its host and service."""
    found = [gateway_status.ask(server["checks"]) for server in stopping if "variables" in server]
    replicas = (replica for status in found if status for replica in status["replicas"])
    return {(each["host"], each["service"]) for each in replicas if each["state"] == "ready"}


def require_reach(server: Server, reached: set[tuple[str, str]], progress: Progress) -> None:
    """A new config has failed if it loses a replica that it still names."""
    deadline = time.monotonic() + _REACH_SECONDS
    while reached:
        status = gateway_status.ask(server["checks"])
        if status is None:
            raise Failure("It has stopped answering.")
        kept = [each for each in status["replicas"] if (each["host"], each["service"]) in reached]
        lost = [each for each in kept if each["state"] in UNUSABLE]
        if lost and time.monotonic() > deadline:
            what = f"{lost[0]['service']} on {lost[0]['host']}"
            raise Failure(f"It does not reach {what}, as it did before. {gateway_terms.explain(lost[0])}")
        is_checking = any(each["state"] in ("unknown", "checking") for each in kept) and time.monotonic() < deadline
        if not (lost or is_checking):
            return
        progress("smoke", "gateway: waiting for the replicas that it had")
        time.sleep(_POLL_SECONDS)
