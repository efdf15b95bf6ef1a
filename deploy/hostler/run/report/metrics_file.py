"""The file in which a check leaves its result for the node exporter."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ...console import terminal
from ...errors import Exit, HostlerError, Invalid, worst
from ...shared.failure import Failure

if TYPE_CHECKING:
    from ..fleet.host import Host


class MetricsFile:
    """With no path it does nothing."""

    def __init__(self, path: str | None) -> None:
        self._path = None if path is None else _writable(path)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Around the loading of the config. If that fails, the last check's result must not stand."""
        try:
            yield
        except HostlerError as error:
            self.write(None, error.exit_code)
            raise

    def write(self, hosts: "Sequence[Host] | None", code: Exit) -> Exit:
        """Gives the code to exit with."""
        if self._path is None:
            return code
        # Late: the library is slow to import, and `subprocess` must wait until pyinfra has had gevent patch it.
        from ...shared import disk
        from . import metrics

        # The exporter refuses a series that two files of its folder have, so each is labelled with its file.
        name = os.fsencode(self._path.stem).decode(errors="replace")
        try:
            disk.write(str(self._path), metrics.as_text(name, code, hosts), 0o644)
        except (Failure, OSError) as error:
            terminal.complain(HostlerError(f"The metrics file was not written. {error}"))
            return worst([code, Exit.FAILED])
        return code


def _writable(given: str) -> Path:
    def refusal(problem: str) -> Invalid:
        return Invalid(f"The metrics file {given!r} {problem} No host was asked.")

    # The file is replaced, which must not happen to a link or a device.
    path = Path(os.path.realpath(os.path.expanduser(given)))
    try:
        if given.endswith("/") or (path.exists() and not path.is_file()):
            raise refusal("is not a plain file. Name one such as hostler.prom in the node exporter's textfile folder.")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise refusal(f"cannot be written in {path.parent}: {error.strerror}.") from None
    if not given.endswith(".prom"):
        terminal.tell(f"The node exporter reads only files that end in .prom, and {given} does not.", "yellow")
    return path
