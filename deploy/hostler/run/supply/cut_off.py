"""Tells a host that cannot get at an image's origin from a build or pull that fails for any other reason."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import HostlerError
from ...shared.types.progress import Progress


class CutOff(HostlerError):
    """The host failed while it was talking to the image's origin."""


def is_cut_off(error: HostlerError) -> bool:
    """Only then may the controller fetch in the host's place."""
    return error.kind in ("no-route", "no-login")


@contextmanager
def noticing_cut_off(progress: Progress) -> Iterator[Progress]:
    try:
        yield progress
    except HostlerError as error:
        if is_cut_off(error):
            raise CutOff(error.message, error.log) from None
        raise
