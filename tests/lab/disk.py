"""A host's own ext4 disk, which forgets at a power cut whatever was not synced.

It is mounted only in the namespace of a keeper process in the lab's cgroup, on a loop device that frees itself at the
last unmount. So neither outlives the lab.
"""

import fcntl
import os
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from lab.janitor import remove_cgroup
from lab.machine import LabError, run

SIZE = 8 << 30  # Sparse.
EXT4_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
KEEPER = 'echo $$ >"$0/cgroup.procs"; echo; exec cat'


class Disk:
    """Covers `mount_point` for the programs that are run behind `enter`. Others find its files in `folder`."""

    def __init__(self, mount_point, cgroup):
        self._mount_point = mount_point
        self._image = mount_point / "disk.img"
        self._cgroup = cgroup
        self._image.touch()
        os.truncate(self._image, SIZE)
        run("mkfs.ext4", "-q", "-m0", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", self._image)
        cgroup.mkdir()
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        argv = ["unshare", "--mount", "sh", "-ec", KEEPER, cgroup]
        self._keeper = subprocess.Popen(argv, cwd="/", start_new_session=True, **pipes)
        if not self._keeper.stdout.readline():
            raise LabError(f"The keeper of {self._image} did not start.")
        self.enter = ["nsenter", "--mount", f"--target={self._keeper.pid}"]
        self.folder = Path(f"/proc/{self._keeper.pid}/root{mount_point}")
        self._mount()

    def sync(self):
        run("sync", "--file-system", self.folder)

    def fail(self):
        """From now on nothing reaches the disk: neither data nor the journal's open transaction."""
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # On any other descriptor, this would take down a file system of the machine.
            if not self._backs(os.fstat(descriptor).st_dev):
                raise LabError(f"{self.folder} is not on {self._image}, so it was not shut down.")
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        finally:
            os.close(descriptor)

    def recover(self, timeout=60):
        """Mounts what the disk really holds. The host's processes must have ended."""
        device = self.folder.stat().st_dev
        run(*self.enter, "umount", "--lazy", self._mount_point)
        # While the old mount lives, a new one would share it.
        deadline = time.monotonic() + timeout
        while self._backs(device):
            if time.monotonic() > deadline:
                raise LabError(f"Something still has a file open on {self._image}.")
            time.sleep(0.01)
        self._mount()

    def close(self):
        remove_cgroup(self._cgroup)
        self._keeper.communicate()

    def _mount(self):
        # A write that reached the image is safe from a lab's power cut, so barriers would only sync the machine's disk.
        run(*self.enter, "mount", "-t", "ext4", "-o", "loop,nobarrier,noinit_itable", self._image, self._mount_point)

    def _backs(self, device):
        with suppress(OSError):
            backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file").read_text()
            return backing == f"{self._image}\n"
        return False
