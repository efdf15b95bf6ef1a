"""A `nofail` mount that comes late at each boot, as a slow disk or a file server does."""

import shlex

from lab.bases import UIDS

GO_AHEAD = "/run/late-mount-may-come"
DELAY = f"""\
[Unit]
DefaultDependencies=no

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-timeout {{seconds}} sh -c 'until [ -e {GO_AHEAD} ]; do sleep 0.2; done'
"""


class LateMount:
    """One to a host. It is mounted now, and belongs to the host's user; the bare folder under it is root's.

    After a boot it comes in `seconds`, or at `arrive()` if that is sooner. With None it waits for `arrive()`.
    """

    def __init__(self, host, path="/mnt/late", seconds=45):
        self.path = path
        self._host = host
        self._quoted = shlex.quote(path)
        # Under /home, which is no overlay.
        disk, owner = "/home/.late-disk", UIDS[host.user]
        escaped = path.replace(" ", r"\040")
        host.write("/etc/systemd/system/late-disk.service", DELAY.format(seconds=seconds or 0), user="root")
        host.run(
            f"install -d -o {owner} -g {owner} {disk} && mkdir -p {self._quoted} && cat >>/etc/fstab"
            " && systemctl daemon-reload",
            "root",
            input=f"{disk} {escaped} none bind,nofail,x-systemd.requires=late-disk.service 0 0\n",
        )
        self.arrive()

    def arrive(self):
        self._host.run(
            f'touch {GO_AHEAD} && systemctl start "$(systemd-escape -p --suffix=mount {self._quoted})"', "root"
        )

    def is_mounted(self):
        return self._host.run(f"mountpoint -q {self._quoted}", "root", check=False).returncode == 0
