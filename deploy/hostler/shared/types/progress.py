"""What a long action says while it runs."""

from __future__ import annotations

from typing import Callable, Literal

Step = Literal[
    # Not a step, but a line that the user should keep seeing.
    "note",
    # Jobs
    "attach", "reconnect", "resume", "wait",
    # Set-up
    "prepare", "set up", "install",
    # Images
    "fetch", "check out", "build", "pull", "inspect", "export", "load",
    # Preflight
    "rehearse",
    # Files
    "download", "upload", "verify", "hash", "listening",
    # A switch. `load` is also a server's.
    "save", "check", "drain", "reload", "stop", "release", "start",
    "smoke", "prove", "busy", "soak", "commit", "restore",
    # An uninstall
    "remove",
    # A load test
    "measure",
    # A sweep's next server
    "trial",
    # The commands around a switch
    "before", "after",
    # A node has reached that gate.
    "gate-stop", "gate-commit",
]  # fmt: skip
# Takes the step and a line of detail.
Progress = Callable[[Step, str], None]
