"""Lines for the controller, on standard output."""

from __future__ import annotations

import json
import sys
import time
from _thread import allocate_lock, start_new_thread
from typing import TYPE_CHECKING

from ...shared.protocol import MARK

if TYPE_CHECKING:
    from ...shared.types.messages import Reply
    from ...shared.types.progress import Step

_HEARTBEAT_SECONDS = 2.0

_writing = allocate_lock()


def send(reply: Reply) -> None:
    with _writing:
        sys.stdout.buffer.write(f"\n{MARK}{json.dumps(reply)}\n".encode())
        sys.stdout.buffer.flush()


def progress(step: Step, detail: str) -> None:
    send({"step": step, "detail": detail})


def start_heartbeat() -> None:
    start_new_thread(_beat, ())


def _beat() -> None:
    try:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            send({})
    except OSError:
        return
