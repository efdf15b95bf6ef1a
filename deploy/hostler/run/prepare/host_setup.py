"""Makes a host ready, with sudo only for what needs it."""

from typing import TYPE_CHECKING

from ...errors import HostlerError, Unreachable
from ...plan.findings import Kind
from ...shared import actions, podman_support
from ...shared.types.progress import Progress
from ..fleet.host import Host

if TYPE_CHECKING:
    from ...shared.types.hosts import RootWork

_FINDINGS = (Kind.PODMAN_MISSING, Kind.GIT_MISSING, Kind.INIT_MISSING, Kind.LINGER_OFF, Kind.CDI_STALE)


def is_needed(host: Host) -> bool:
    return not host.plan.snapshot["set_up"] or any(map(host.plan.has, _FINDINGS))


def carry_out(host: Host, progress: Progress, builds: bool = False) -> None:
    plan, snapshot = host.plan, host.plan.snapshot
    packages = []
    if plan.has(Kind.PODMAN_MISSING) or (builds and not snapshot["podman"]):
        packages.append("podman")
    if plan.has(Kind.GIT_MISSING) or (builds and not snapshot["git"]):
        packages.append("git")
    if plan.has(Kind.INIT_MISSING):
        packages.append(podman_support.INIT)
    if packages and snapshot["installer_problem"]:
        raise HostlerError(f"{packages[0]} is not installed, and {snapshot['installer_problem']}")
    progress("set up", "folders and linger")
    left = host.link.call(actions.SET_UP_AS_USER, snapshot["store"], progress)
    work: RootWork = {
        "packages": packages,
        "linger": snapshot["user"] if left["linger"] else None,
        "store": snapshot["store"] if left["store"] else None,
        "owner": snapshot["user"],
        "cdi": snapshot["cdi_folders"] if plan.has(Kind.CDI_STALE) else None,
    }
    if needs := _in_words(work):
        try:
            host.link.call(actions.SET_UP_AS_ROOT, work, progress, root=True)
        except Unreachable:
            raise
        except HostlerError as error:
            raise HostlerError(f"Cannot {' and '.join(needs)}. {error.message}", error.log) from None
    host.link.call(actions.FINISH_SETUP, None, progress)


def _in_words(work: "RootWork") -> list[str]:
    steps = {
        f"install {' and '.join(work['packages'])}": work["packages"],
        f"run `loginctl enable-linger {work['linger']}`": work["linger"],
        f"make {work['store']}": work["store"],
        "run `nvidia-ctk cdi generate`": work["cdi"],
    }
    return [words for words, needed in steps.items() if needed]
