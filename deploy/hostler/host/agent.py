"""Carries out one request from the controller, or one job.

A request is a line of JSON on standard input. Replies are marked lines of JSON, so that whatever a login script
prints is harmless: any number of progress events and heartbeats, then a result or an error.
"""

from __future__ import annotations

import json
import os
import sys
import time
from _thread import allocate_lock, start_new_thread
from typing import Any, Callable

from . import environment, layout
from .failure import Failure

MARK = "@hostler "
HEARTBEAT_SECONDS = 2.0
# What a controller sends when it has a job's result.
RECEIPT = b"!"
SOURCES: dict[str, str] = {}
_writing = allocate_lock()


def main(sources: dict[str, str]) -> None:
    SOURCES.update(sources)
    _set_up_process()
    if len(sys.argv) > 1:
        environment.adopt(is_unit=True)
        from . import jobs

        return jobs.work(sys.argv[1])
    call = json.loads(sys.stdin.buffer.readline())
    if call["heartbeat"]:
        start_new_thread(_beat, ())
    try:
        environment.adopt(is_unit=False)
    except Failure as failure:
        send({"error": f"systemd does not answer. {failure.message}", "log": failure.log})
    else:
        send(perform(call["action"], call["request"], lambda step, detail: send({"step": step, "detail": detail})))
    os._exit(0)  # Threads that wait on standard input or on a hung driver must not hold up the exit.


def _set_up_process() -> None:
    os.umask(0o022)
    os.chdir("/")
    os.environ["PATH"] = os.environ.get("PATH", "") + ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    os.environ["LC_ALL"] = "C.UTF-8"
    if layout.ROOTFUL:
        os.environ.pop("XDG_RUNTIME_DIR", None)
    elif os.path.isdir(layout.RUNTIME):
        os.environ["XDG_RUNTIME_DIR"] = layout.RUNTIME


def perform(action: str, request: Any, progress: Callable[[str, str], None]) -> dict[str, Any]:
    """Calls the function that `action` names as `module.function`."""
    module, _, function = action.partition(".")
    try:
        return {"result": getattr(__import__(module, globals(), level=1), function)(request, progress)}
    except Exception as error:
        failure = Failure.of(error)
        return {"error": failure.message, "log": failure.log}


def send(event: dict[str, Any]) -> None:
    with _writing:
        sys.stdout.buffer.write(f"\n{MARK}{json.dumps(event)}\n".encode())
        sys.stdout.buffer.flush()


def _beat() -> None:
    try:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            send({})
    except OSError:
        return
