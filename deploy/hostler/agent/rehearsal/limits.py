"""Runs podman as a unit of its own, which has a service's groups and cgroup and cleans up even if SSH is lost."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from ...shared import commands, disk
from ...shared.failure import Failure
from ...shared.sizes import amount
from ..state import layout
from ..system import processes, systemd

# For podman to set a container up and take it down, beside the time that the container has.
_PODMAN_SECONDS = 60
_POLL_SECONDS = 0.2
_MOST_OUTPUT = 1 << 20


class Ended(NamedTuple):
    code: int
    lines: list[str]


class Run:
    """The unit, its folder and its container share one name. systemd removes the folder when the unit ends."""

    def __init__(self, seconds: int, memory: int) -> None:
        self.name = f"hostler-rehearsal-{os.urandom(4).hex()}"
        self.folder = f"{layout.RUNTIME}/{self.name}"
        self._seconds, self._memory = seconds, memory
        self._excess = ""

    def options(self) -> list[str]:
        """For the container. If RAM runs out, the kernel is to end it and not the live server."""
        limits = [f"--timeout={self._seconds}", f"--pidfile={self.folder}/pid", "--oom-score-adj=1000"]
        return [f"--name={self.name}", "--rm", "--log-driver=none", *limits]

    def carry_out(self, podman: list[str], words: list[str], surroundings: list[str], script: str) -> Ended:
        try:
            os.mkdir(self.folder, 0o700)
            with open(f"{self.folder}/script", "w", encoding="utf-8") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(script)
            with open(f"{self.folder}/output", "w+b") as output:
                unit = ["systemd-run", *systemd.SCOPE, "--quiet", "--collect", "--wait", f"--unit={self.name}"]
                unit += (f"--property={each}" for each in self._properties(podman, words[0]))
                code = self._wait_for([*unit, *surroundings, "--", *podman, *words], output.fileno())
                return Ended(code, output.read(_MOST_OUTPUT).decode("utf-8", "replace").splitlines())
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _properties(self, podman: list[str], verb: str) -> list[str]:
        removal = shlex.join([*podman, "rm", "--force", "--ignore", "--volumes", "--time=0", self.name])
        if verb == "run":  # It removes its container itself, unless it was killed.
            removal = f"""/bin/sh -c '[ "$$EXIT_CODE" = exited ] || exec "$$@"' sh {removal}"""
        return [
            *("Delegate=yes", "KillMode=mixed", "OOMPolicy=continue", "TimeoutStopSec=15"),
            # Where there is no memory controller, systemd passes over this, and `_watch` is the limit.
            f"MemoryMax={self._memory}",
            f"RuntimeMaxSec={self._seconds + _PODMAN_SECONDS}",
            *(f"RuntimeDirectory={self.name}", "RuntimeDirectoryMode=0700"),
            *(f"StandardOutput=append:{self.folder}/output", "StandardError=inherit"),
            f"ExecStopPost=-{removal}",
        ]

    def _wait_for(self, argv: list[str], output: int) -> int:
        started, has_ended = time.monotonic(), threading.Event()
        threading.Thread(target=self._watch, args=(output, has_ended), daemon=True).start()
        try:
            done = commands.attempt(argv, timeout=self._seconds + 2 * _PODMAN_SECONDS)
        finally:
            has_ended.set()
        if self._excess:
            raise Failure(self._excess)
        if done.returncode and time.monotonic() - started > self._seconds:
            raise Failure(f"It took more than the {self._seconds} s that a rehearsal has.")
        if done.returncode and done.stderr.strip() and not os.fstat(output).st_size:
            raise Failure(f"systemd does not run it: {done.stderr.strip()}")
        return done.returncode

    def _watch(self, output: int, has_ended: threading.Event) -> None:
        while not has_ended.wait(_POLL_SECONDS):
            with suppress(OSError):  # It may end at any moment.
                resident = _resident(disk.peek(f"{self.folder}/pid").strip())
                if sum(resident.values()) > self._memory:
                    self._excess = f"It needed more than the {amount(self._memory)} of RAM that a rehearsal may take."
                elif sum(map(_bytes_read, resident)) > self._memory:
                    self._excess = f"It read more than the {amount(self._memory)} that a rehearsal may."
                elif os.fstat(output).st_size > _MOST_OUTPUT:
                    self._excess = "It printed without end."
                for pid in resident if self._excess else ():
                    os.kill(pid, signal.SIGKILL)


def _resident(first: str) -> dict[int, int]:
    """The bytes in RAM of a process and each of its descendants. Mapped files count, and so weights do."""
    sizes = {pid: disk.peek(f"/proc/{pid}/statm").split() for pid in (processes.family(int(first)) if first else ())}
    return {pid: int(pages[1]) * os.sysconf("SC_PAGE_SIZE") for pid, pages in sizes.items() if pages}


def _bytes_read(pid: int) -> int:
    """What is only read takes no RAM of the process's own, but pushes the live server's weights out of the cache."""
    return max(map(int, re.findall(r"(?m)^(?:rchar|read_bytes): (\d+)", disk.peek(f"/proc/{pid}/io"))), default=0)
