"""Tells a host that cannot get at an image's origin from a build or pull that fails for any other reason."""

from ...errors import HostlerError


def is_cut_off(error: HostlerError) -> bool:
    """Only then may the controller fetch in the host's place."""
    return error.kind in ("no-route", "no-login")
