"""`hostler bench` on a host: measures the release that runs, and keeps the result with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, measurable
from ...shared.failure import Failure
from ..runtime import podman
from ..state import deployed, lock, measurements
from . import load_test

if TYPE_CHECKING:
    from ...shared.types.measurements import BenchReport, BenchRequest, KeptMeasurement, Measurement, Workload
    from ...shared.types.progress import Progress, Step
    from ...shared.types.releases import Release


@actions.BENCH.handler
def run(request: BenchRequest, progress: Progress) -> BenchReport:
    for name in map(deployed.present_name, request["names"]):
        record = deployed.record(name)
        if record and (release := deployed.current_release(name, record)):
            break
    else:
        raise Failure("It is not deployed. Run `hostler apply`.")
    reason = measurable.obstacle(release["checks"]) if record["state"] == "running" else "It is stopped."
    if reason:
        return {"result": "skipped", "reason": reason, "measurement": None, "previous": None}
    with measurements.under_way():
        return _bench(name, release, request["workload"], progress)


def _bench(name: str, release: Release, workload: Workload, progress: Progress) -> BenchReport:
    # Whatever else may answer on the port must not be measured in its name.
    container, running = _running(name)
    if running != release["id"]:
        raise Failure(f"Its release {release['id']} does not run. See `hostler status`.")
    switchers = set()

    def watchfully(step: Step, detail: str) -> None:
        if holder := lock.holder():
            switchers.add(holder["who"])
        progress(step, f"{name}: {detail}")

    measurement = load_test.run(release["checks"], release["gpus"], workload, watchfully)
    notes, previous = measurement["notes"], None
    if switchers:
        notes.append("A switch was under way on this host meanwhile, which may have slowed the server.")
    container_now, running = _running(name)
    has_changed = running not in (None, release["id"])
    if has_changed:
        notes.append(f"The release changed to {running} meanwhile, so these figures are of neither and are not kept.")
    elif container_now != container:
        notes.append("The server stopped or was restarted meanwhile. See `hostler logs`.")
    try:
        previous = next((each for each in reversed(measurements.read(name)) if _compares(each, measurement)), None)
        if not has_changed and any(point["requests"] for point in measurement["points"]):
            measurements.keep(name, release["id"], measurement)
    except (Failure, OSError) as error:
        notes.append(f"These figures could not be kept. {Failure.of(error).message}")
    measured: KeptMeasurement = {**measurement, "release": release["id"]}
    return {"result": "measured", "reason": None, "measurement": measured, "previous": previous}


def _running(name: str) -> tuple[str | None, str | None]:
    """The container and its release."""
    container = podman.container(name)
    return (container["id"], container["release"]) if container and container["running"] else (None, None)


def _compares(earlier: Measurement, later: Measurement) -> bool:
    """Whether they have measured some of the same work."""

    def work(measurement: Measurement) -> set[object]:
        load = measurement["load"]
        asked = load["output_tokens"], load["uses_prefix_cache"], load["prompts_digest"]
        return {
            (each["prompt_tokens"], each["concurrency"], asked) for each in measurement["points"] if each["figures"]
        }

    return bool(work(earlier) & work(later))
