"""The process behind one SSH command. It reads one request, replies, and ends."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING

from ..shared.failure import Failure
from . import dispatch
from .system import environment, replies

if TYPE_CHECKING:
    from ..shared.types.messages import CallLine


def main(sources: dict[str, str]) -> None:
    dispatch.set_up_process(sources)
    call: CallLine = json.loads(sys.stdin.buffer.readline())
    if call["heartbeat"]:
        replies.start_heartbeat()
    try:
        environment.adopt(is_unit=False)
    except Failure as failure:
        replies.send({"error": f"systemd does not answer. {failure.message}", "log": failure.log})
    else:
        for reply in dispatch.perform(call["action"], call["request"], replies.progress):
            replies.send(reply)
    os._exit(0)  # Threads that wait on standard input or on a hung driver must not hold up the exit.
