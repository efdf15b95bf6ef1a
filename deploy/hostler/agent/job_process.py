"""The process of one job, or of the recovery's or the resume timer's unit. Its one argument is the job's name."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ..shared import actions
from . import dispatch
from .system import environment, jobs

if TYPE_CHECKING:
    from ..shared.types.progress import Step

_SECONDS_BETWEEN_EVENTS = 0.25
_MOST_DETAIL_CHARACTERS = 500


def main(sources: dict[str, str]) -> None:
    dispatch.set_up_process(sources)
    environment.adopt(is_unit=True)
    job = sys.argv[1]
    if action := {jobs.RECOVER: actions.RECOVER, jobs.RESUME: actions.RESUME}.get(job):
        (reply,) = dispatch.perform(action.name, job, lambda step, detail: print(step, detail))
        sys.exit(reply.get("error"))
    _work(f"{jobs.FOLDER}/{job}")


def _work(folder: str) -> None:
    with open(f"{folder}/alive", "w") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX)
        # If the connection drops before the request is written, give up rather than block this job's name.
        signal.alarm(jobs.START_SECONDS)
        with open(f"{folder}/request") as pipe:
            call = json.load(pipe)
        signal.alarm(0)
        os.environ.update(call["environment"])
        reporter = _Reporter(folder)
        (reply,) = dispatch.perform(call["action"], call["request"], reporter.progress)
        if "error" in reply:
            reply["error"] += f" The whole log is {folder}/log."
        reporter.append("events", json.dumps(reply))


class _Reporter:
    """Writes every progress line to the job's log, and a few each second to the events that the controller reads."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.step: Step | None = None
        self.passed_on = 0.0

    def progress(self, step: Step, detail: str) -> None:
        self.append("log", f"{step}: {detail}")
        if step != self.step or step == "note" or time.monotonic() - self.passed_on > _SECONDS_BETWEEN_EVENTS:
            self.step, self.passed_on = step, time.monotonic()
            self.append("events", json.dumps({"step": step, "detail": detail[:_MOST_DETAIL_CHARACTERS]}))

    def append(self, name: str, line: str) -> None:
        # A full disk must not stop a switch halfway.
        with suppress(OSError), open(f"{self.folder}/{name}", "a", encoding="utf-8", errors="replace") as file:
            file.write(line + "\n")
