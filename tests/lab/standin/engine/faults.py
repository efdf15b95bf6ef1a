"""The ways in which a test can make the stand-in fail."""

import glob
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

ANSWERS = {
    "garbage": "!!!!" * 8,
    "salad": "ost iej kwa Zentr 物 ()=> lumb vorq ancy",
    "wrong-answer": "The capital of France is Berlin.",
}
KNOWN = {"", *ANSWERS, "crash", "hang", "error500", "wrong-model", "never-listen", "reasoning"}
KNOWN |= {"die-later", "die-on-completion", "ignore-sigterm", "wedge", "cpu-fallback"}


def current():
    """The file wins, as it can change under a running container. An empty one means no fault."""
    try:
        fault = Path("/faults/mode").read_text().strip()
    except FileNotFoundError:
        fault = os.environ.get("STANDIN_FAULT", "")
    if fault not in KNOWN:
        die(f"the stand-in has no fault called {fault!r}")
    return fault


def seconds(name, default=0.0):
    return float(os.environ.get(f"STANDIN_{name}", default))


def die(line=None):
    line = line or os.environ.get("STANDIN_CRASH_LINE", "cudaMalloc failed: out of memory")
    line = line.replace("{API_KEY}", os.environ.get("API_KEY", "")) * int(seconds("CRASH_REPEATS", 1))
    print(f"error: {line}", file=sys.stderr, flush=True)
    os._exit(1)


def use_gpus():
    """An engine keeps the devices that it works on open."""
    for path in [] if current() == "cpu-fallback" else [*glob.glob("/dev/dri/*"), *glob.glob("/dev/nvidia[0-9]*")]:
        with suppress(OSError):
            os.open(path, os.O_RDWR)


def hang():
    threading.Event().wait()


def await_late_death():
    """Counts from when the fault is first seen."""
    while current() != "die-later":
        time.sleep(0.25)
    time.sleep(seconds("DIE_AFTER", 5))
    die()


def on_sigterm(*_):
    if current() != "ignore-sigterm":
        os._exit(0)
