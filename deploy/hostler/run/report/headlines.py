"""The line that leads a service's plan, as in `install chat: build, download 258 MiB, start`."""

from ...console.terminal import count
from ...plan.findings import Kind
from ...plan.service import ServicePlan, is_deployed
from ...shared.sizes import GIB, MIB, amount
from ...shared.switch_terms import DOCKER


def has_work(plan: ServicePlan) -> bool:
    return bool(plan.switches or plan.supplies.lacking or plan.inputs.unpinned)


def of(plan: ServicePlan) -> str:
    """What happens to the service and, where that takes more than the verb says, the steps in their order."""
    name, before = plan.inputs.name, [*supplying(plan), *_taking_over(plan)]
    start = ["stop", "start"] if is_up(plan) else ["start"]
    if plan.inputs.service.state == "absent":
        return _line(f"remove {name}", [])
    if plan.former and any(finding.kind is Kind.RENAMED for finding in plan.findings):
        last = start if plan.starts else ["stop"] if plan.stops else []
        return _line(f"rename {plan.former.name} to {name}", [*before, *last])
    if not is_installed(plan):
        return _line(f"install {name}", [*before, "start" if plan.starts else "leave it stopped"])
    if plan.reloads:
        return _line(f"reload {name}", before and [*before, "reload"])
    if plan.starts:
        return _line(f"{'restart' if is_up(plan) else 'start'} {name}", before and [*before, *start])
    if plan.stops:
        return _line(f"stop {name}", before and [*before, "stop"])
    if plan.inputs.service.state == "stopped":
        return _line(f"update {name}, which stays stopped", before)
    if changed_beside_pins(plan):
        return _line(f"update {name}", [*before, "restart if needed"])
    if plan.supplies.hashed_bytes or plan.inputs.unpinned:
        return _line(f"update {name}", [*before, "restart only if the content differs"])
    return _line(without_a_restart(name), [*before, "smoke check"] if plan.recheck else before)


def changed_beside_pins(plan: ServicePlan) -> str:
    """While a source is not pinned, the other keys that differ have no finding. These words tell of them."""
    old = plan.present["release"]
    if not (plan.inputs.unpinned and plan.wanted and old):
        return ""
    from ...plan.changes import wording  # Only now, as a check with no drift has no use for it.

    unpinned = {key[0] for key in plan.inputs.unpinned}
    found = wording.between(old, plan.wanted.release, plan.wanted.secret_values)
    return wording.in_a_line(
        each for each in found if each.cause == "config" and each.key.split(".")[0] not in unpinned
    )


def without_a_restart(name: str) -> str:
    return f"update {name} without a restart"


def is_installed(plan: ServicePlan) -> bool:
    return is_deployed(plan.present)


def is_up(plan: ServicePlan) -> bool:
    return plan.present["uptime"] is not None


def supplying(plan: ServicePlan) -> list[str]:
    """The steps that come before any server is touched."""
    supplies, steps = plan.supplies, []
    if plan.inputs.unpinned:
        steps += ["pin the versions", "build or download what the host then lacks"]
    if supplies.image in ("build", "pull"):
        steps.append(supplies.image)
    elif supplies.image == "copy":
        steps.append("copy the image from Docker")
    if supplies.downloads:
        unsized = sum(size is None for size in supplies.downloads.values())
        sizes = []
        if unsized < len(supplies.downloads):
            sizes.append(_roughly(supplies.download_bytes))
        if unsized:
            sizes.append(count(unsized, "file"))
        steps.append(f"download {' and '.join(sizes)}")
    if supplies.hashed_bytes or supplies.paths_to_hash:
        steps.append(f"hash {_roughly(supplies.hashed_bytes) if supplies.hashed_bytes else 'a file'}")
    return steps


def _roughly(size: int) -> str:
    return f"{size / MIB:.0f} MiB" if 100 * MIB <= size < GIB else amount(size)


def _taking_over(plan: ServicePlan) -> list[str]:
    others = [
        f"the Docker container {each.removeprefix(DOCKER)}" if each.startswith(DOCKER) else each
        for each in plan.replaces
    ]
    # A unit of the service's own name has a finding too, and is not in `replaces`.
    if sum(finding.kind in (Kind.TAKEOVER, Kind.DOCKER_REVIVED) for finding in plan.findings) > len(others):
        others.insert(0, f"the existing {plan.inputs.name}.service")
    return [f"take over from {' and '.join(others)}"] if others else []


def _line(what: str, steps: list[str]) -> str:
    return f"{what}: {', '.join(steps)}" if steps else what
