"""Read-only views of a host's containers: podman-py, over `podman system dial-stdio`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gevent
import urllib3
from podman.api.client import APIClient
from podman.domain.containers import Container
from podman.domain.containers_manager import ContainersManager
from podman.errors import NotFound

from ..errors import HostlerError
from ..shared import actions
from . import tunnel
from .http import SocketAdapter
from .link import Link

__all__ = ["Container", "Containers", "log_lines", "logs_to_file"]

_OLDEST_API = "4.9.0"
_SECONDS = 20
_FILE_DRIVERS = ("k8s-file", "json-file")


class Containers:
    def __init__(self, link: Link) -> None:
        # PodmanClient would read the controller's own podman connections. This name is never looked up.
        self._api = APIClient(base_url="http://localhost", version=_OLDEST_API)
        self._api.trust_env = False
        self._api.mount("http://", SocketAdapter(lambda: tunnel.open_socket(link, actions.CONNECT_TO_PODMAN, None)))

    def close(self) -> None:
        self._api.close()

    def find(self, name: str) -> Container | None:
        with _asking():
            try:
                return ContainersManager(client=self._api).get(name)
            except NotFound:
                return None


def logs_to_file(container: Container) -> bool:
    """Podman chooses that for a user who may not read the journal."""
    return container.attrs["HostConfig"]["LogConfig"]["Type"] in _FILE_DRIVERS


def log_lines(container: Container, last: int | None, follow: bool) -> Iterator[str]:
    """When following, it ends with the container."""
    begun = b""
    with _asking(None):
        frames: Any = container.logs(stream=True, stdout=True, stderr=True, follow=follow, tail=last)
        for frame in frames:
            *whole, begun = (begun + frame).split(b"\n")
            yield from (line.decode(errors="replace") for line in whole)
    if begun:
        yield begun.decode(errors="replace")


@contextmanager
def _asking(seconds: float | None = _SECONDS) -> Iterator[None]:
    try:
        with gevent.Timeout(seconds, HostlerError(f"podman gave no answer within {seconds} s. Is a disk hung?")):
            yield
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:  # podman-py's errors are OSErrors.
        raise HostlerError("podman's API failed. Check that `podman ps` works on the host.", [str(error)]) from None
