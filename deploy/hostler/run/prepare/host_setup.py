"""Makes a host ready, with sudo only for what needs it."""

from typing import TYPE_CHECKING

from ...errors import HostlerError, Unreachable
from ...shared import actions, podman_support
from ...shared.types.progress import Progress
from ..fleet.host import Target

if TYPE_CHECKING:
    from ...shared.types.hosts import RootWork

_FINDINGS = ("podman-missing", "git-missing", "init-missing", "linger-off", "cdi-stale")


def is_needed(target: Target) -> bool:
    return not target.plan.snapshot["set_up"] or any(map(target.plan.has, _FINDINGS))


def carry_out(target: Target, progress: Progress, builds: bool = False) -> None:
    plan, snapshot = target.plan, target.plan.snapshot
    programs = {"podman": snapshot["podman"], "git": snapshot["git"]}
    packages = [name for name, present in programs.items() if plan.has(f"{name}-missing") or (builds and not present)]
    if plan.has("init-missing"):
        packages.append(podman_support.INIT)
    if packages and snapshot["installer_problem"]:
        raise HostlerError(f"{packages[0]} is not installed, and {snapshot['installer_problem']}")
    progress("set up", "folders and linger")
    left = target.link.call(actions.SET_UP_AS_USER, snapshot["store"], progress)
    work: RootWork = {
        "packages": packages,
        "linger": snapshot["user"] if left["linger"] else None,
        "store": snapshot["store"] if left["store"] else None,
        "owner": snapshot["user"],
        "cdi": snapshot["cdi_folders"] if plan.has("cdi-stale") else None,
    }
    if needs := _in_words(work):
        try:
            target.link.call(actions.SET_UP_AS_ROOT, work, progress, root=True)
        except Unreachable:
            raise
        except HostlerError as error:
            raise HostlerError(f"Cannot {' and '.join(needs)}. {error.message}", error.log) from None
    target.link.call(actions.FINISH_SETUP, None, progress)


def _in_words(work: "RootWork") -> list[str]:
    steps = {
        f"install {' and '.join(work['packages'])}": work["packages"],
        f"run `loginctl enable-linger {work['linger']}`": work["linger"],
        f"make {work['store']}": work["store"],
        "run `nvidia-ctk cdi generate`": work["cdi"],
    }
    return [words for words, needed in steps.items() if needed]
