"""What turns a base tree into one particular host."""

import uuid

from lab.bases import UIDS
from lab.machine import run, write_tree

SSHD_LOG = "var/log/sshd.log"
NO_PIDS_LIMIT = "/etc/containers/containers.conf.d/no-pids-limit.conf"

# These would touch the machine's kernel or disks, wake up in mid-test, or only slow the boot.
MASKED = """
apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
getty.target ldconfig.service netavark-dhcp-proxy.service netavark-dhcp-proxy.socket podman-auto-update.service
podman-auto-update.timer podman-clean-transient.service podman-restart.service sshd-keygen.service
systemd-binfmt.service systemd-journal-catalog-update.service systemd-modules-load.service systemd-pstore.service
systemd-sysusers.service
"""

SETTINGS = {
    "/etc/resolv.conf": "",
    # The machine may have no cgroup v2 controllers, and hard limits that cannot be raised.
    NO_PIDS_LIMIT: "[containers]\npids_limit = 0\n",
    "/etc/containers/containers.conf.d/lab.conf": (
        '[containers]\ndefault_ulimits = ["nofile=16384:16384", "nproc=16384:16384"]\n'
    ),
    "/etc/tmpfiles.d/lab.conf": "z /dev/net/tun 0666\n",
    "/etc/sudoers.d/op": "op ALL=(ALL:ALL) NOPASSWD: ALL\n",
    "/etc/default/ssh": f'SSHD_OPTS="-E /{SSHD_LOG}"\n',
    "/etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/ssh_host_ed25519_key\nLogLevel VERBOSE\nMaxStartups 100\n",
    # So that an answering sshd means that logins work.
    "/etc/systemd/system/ssh.service.d/lab.conf": (
        "[Unit]\nAfter=systemd-user-sessions.service systemd-logind.service\n"
    ),
}


def provision(folder, name, login_key, ca_certificate, gitconfig):
    root = folder / "upper"
    write_tree(
        root,
        {
            **SETTINGS,
            "/etc/hostname": f"{name}\n",
            "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {name}\n",
            "/etc/machine-id": f"{uuid.uuid4().hex}\n",
            "/etc/gitconfig": gitconfig,
            "/etc/ssl/certs/ca-certificates.crt": ca_certificate,
            "/usr/local/share/ca-certificates/lab.crt": ca_certificate,
            "/root/.ssh/authorized_keys": login_key,
        },
    )
    (root / "root").chmod(0o700)
    for unit in MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")

    (folder / "containers").mkdir()
    write_tree(folder, {"home/op/.ssh/authorized_keys": login_key})
    run("chown", "-R", "{op}:{op}".format(**UIDS), folder / "home/op")
