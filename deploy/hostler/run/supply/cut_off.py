"""Tells a host that cannot get at an image's origin from a build or pull that would fail anywhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import HostlerError, Unreachable
from ...shared.types.progress import Progress, Step


class CutOff(HostlerError):
    """The host failed while it was talking to the image's origin."""


@contextmanager
def noticing_cut_off(progress: Progress) -> Iterator[Progress]:
    """Raises CutOff for a job that fails while it fetches or pulls. Neither git nor podman has an exit code for it."""
    latest: Step | None = None

    def watch(step: Step, detail: str) -> None:
        nonlocal latest
        latest = step
        progress(step, detail)

    try:
        yield watch
    except Unreachable:
        raise
    except HostlerError as error:
        if latest in ("fetch", "pull") and error.kind != "disk-full":
            raise CutOff(error.message, error.log) from None
        raise
