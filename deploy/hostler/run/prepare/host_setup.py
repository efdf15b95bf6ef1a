"""Makes a host ready, with sudo only for what needs it."""

from typing import TYPE_CHECKING

from ...errors import HostlerError, Unreachable
from ...plan.findings import Kind
from ...shared import actions, podman_support
from ...shared.types.progress import Progress
from ..fleet.host import Host

if TYPE_CHECKING:
    from ...shared.types.hosts import RootWork

_PACKAGES = {Kind.PODMAN_MISSING: "podman", Kind.GIT_MISSING: "git", Kind.INIT_MISSING: podman_support.INIT}
_FINDINGS = (*_PACKAGES, Kind.LINGER_OFF, Kind.CDI_STALE)


def is_needed(host: Host) -> bool:
    return not host.plan.snapshot["set_up"] or any(map(host.plan.has, _FINDINGS))


def carry_out(host: Host, progress: Progress) -> None:
    packages = [package for kind, package in _PACKAGES.items() if host.plan.has(kind)]
    _set_up(host, packages, progress)
    host.link.call(actions.FINISH_SETUP, None, progress)


def for_images(host: Host, builds: bool, progress: Progress) -> bool:
    """For a host that need run no service. Returns whether anything was to be done."""
    snapshot = host.plan.snapshot
    is_missing = {"podman": not snapshot["podman"], "git": builds and not snapshot["git"]}
    packages = [package for package in is_missing if is_missing[package]]
    if is_needed := bool(packages or not (snapshot["set_up"] and snapshot["linger"])):
        _set_up(host, packages, progress)
        host.link.call(actions.FINISH_SETUP, None, progress)
    return is_needed


def for_downloads(host: Host, progress: Progress) -> None:
    """They need no podman, only a systemd that outlives the login."""
    if not host.plan.snapshot["linger"]:
        _set_up(host, [], progress)
        host.link.call(actions.AWAIT_SYSTEMD, None)


def _set_up(host: Host, packages: list[str], progress: Progress) -> None:
    plan, snapshot = host.plan, host.plan.snapshot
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


def _in_words(work: "RootWork") -> list[str]:
    steps = {
        f"install {' and '.join(work['packages'])}": work["packages"],
        f"run `loginctl enable-linger {work['linger']}`": work["linger"],
        f"make {work['store']}": work["store"],
        "run `nvidia-ctk cdi generate`": work["cdi"],
    }
    return [words for words, needed in steps.items() if needed]
