"""Removes a lab once its owner lets go of the lock on its folder, by exiting or by dying.

The folder's name gives the bridge's and the cgroup's. Mounts and host networks need no care: they live in
namespaces that end with the hosts' processes.
"""

import fcntl
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from lab.machine import LabError, cgroup_root, remove_tree


def start(folder):
    return subprocess.Popen(
        [sys.executable, "-c", "from lab.janitor import main; main()", folder],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # Signals to the owner's process group must miss it.
    )


def main():
    remove_if_abandoned(Path(sys.argv[1]), wait=True)


def sweep(labs):
    """Remove the labs whose janitors died too."""
    for folder in labs.iterdir():
        remove_if_abandoned(folder, wait=False)


def remove_if_abandoned(folder, wait):
    with suppress(FileNotFoundError, BlockingIOError):
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            remove_cgroup(cgroup_root() / folder.name)
            remove_link(folder.name)
            remove_link(side_bridge(folder.name))
            remove_tree(folder)
        finally:
            os.close(lock)


def side_bridge(lab_name):
    """For a host on a slow link."""
    return f"{lab_name}s"


def remove_link(name):
    subprocess.run(["ip", "link", "delete", name], capture_output=True)


def remove_cgroup(cgroup, timeout=60):
    deadline = time.monotonic() + timeout
    while cgroup.exists():
        if time.monotonic() > deadline:
            raise LabError(f"The processes in {cgroup} do not end.")
        (cgroup / "cgroup.kill").write_text("1")
        time.sleep(0.01)
        if "populated 0" in (cgroup / "cgroup.events").read_text():
            with suppress(OSError):
                for path, _, _ in os.walk(cgroup, topdown=False):
                    os.rmdir(path)
