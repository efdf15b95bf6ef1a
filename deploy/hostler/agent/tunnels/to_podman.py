"""Joins the SSH command's input and output to podman's API."""

from __future__ import annotations

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ..state import layout

if TYPE_CHECKING:
    from ...shared.types.progress import Progress

_START_SECONDS = 10
_NOWHERE = subprocess.DEVNULL


@actions.CONNECT_TO_PODMAN.handler
def dial(request: None, progress: Progress) -> Iterator[None]:
    with _api_socket() as path:
        yield None
        # Its errors would land in the middle of the HTTP stream.
        subprocess.run(["podman", f"--url=unix://{path}", "system", "dial-stdio"], stderr=_NOWHERE, check=False)


@contextmanager
def _api_socket() -> Iterator[str]:
    """dial-stdio only passes bytes on. Where podman.socket is off, a private service lasts as long as this command."""
    if _accepts(usual := f"{layout.RUNTIME}/podman/podman.sock"):
        yield usual
        return
    with tempfile.TemporaryDirectory(prefix="hostler-", dir=layout.RUNTIME) as folder:
        path = f"{folder}/podman.sock"
        argv = ["podman", "system", "service", f"--time={_START_SECONDS}", f"unix://{path}"]
        with subprocess.Popen(argv, stdin=_NOWHERE, stdout=_NOWHERE, stderr=_NOWHERE) as service:
            try:
                deadline = time.monotonic() + _START_SECONDS
                while not _accepts(path):
                    if service.poll() is not None or time.monotonic() > deadline:
                        raise Failure("podman's API does not start. Run `podman system service` to see why.")
                    time.sleep(0.02)
                yield path
            finally:
                service.terminate()


def _accepts(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(path) == 0
