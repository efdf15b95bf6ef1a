"""Debian's Docker and Compose on a lab host. The daemon is that host's own, and keeps its data on that host's disk."""

import json
import shlex
import tempfile

from lab.bases import base_tree
from lab.cache import cached
from lab.machine import run_contained, write_tree
from lab.standin.preload import STANDIN_IMAGE

PACKAGES = ["docker.io", "docker-cli", "docker-compose"]
# What the packages add to the base is left in the overlay's upper folder.
INSTALL = """
base=$1 tree=$2 scratch=$3
shift 3
mkdir "$scratch/work" "$scratch/root"
mount -t overlay overlay -o "lowerdir=$base,upperdir=$tree,workdir=$scratch/work" "$scratch/root"
mount --rbind /dev "$scratch/root/dev"
mount --bind /etc/resolv.conf "$scratch/root/etc/resolv.conf"
printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin "$scratch/root/usr/sbin/policy-rc.d"
DEBIAN_FRONTEND=noninteractive chroot "$scratch/root" sh -ec '
    apt-get update -o Acquire::Languages=none
    apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"
    usermod --append --groups docker op
    rm -r /usr/sbin/policy-rc.d /var/lib/apt/lists/*_* /var/cache/apt/archives/*.deb
    rm -f /var/cache/apt/*.bin' install "$@"
"""
SETTINGS = {
    # An overlay cannot write to an overlay, so Docker's folder is a real one, like podman's.
    "/etc/systemd/system/docker.service.d/lab.conf": (
        "[Service]\nExecStartPre=sh -ec 'mkdir -p /var/lib/docker /var/lib/containers/docker; "
        "mountpoint -q /var/lib/docker || mount --bind /var/lib/containers/docker /var/lib/docker'\n"
    ),
}


def docker_overlay():
    """For `new_host(overlay=...)`. `op` is in the group `docker`."""
    base = base_tree("podman")
    return cached("docker", [base.name, PACKAGES, INSTALL, SETTINGS], lambda tree: _fill(tree, base))


def _fill(tree, base):
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        run_contained("sh", "-ec", INSTALL, "install", base, tree, scratch, *PACKAGES)
    write_tree(tree, SETTINGS)


class Docker:
    """The Docker of a host that was made with `docker_overlay()`. Commands run as root."""

    def __init__(self, host):
        self.host = host

    def __call__(self, words, check=True):
        return self.host.run(f"docker {words}", "root", check=check).stdout.strip()

    def add_image(self, name, build="1", source=STANDIN_IMAGE):
        """Gives Docker the stand-in engine as `name`, with `build` in BUILD. Returns its ID, which podman lacks."""
        self.host.run(f"podman save {source} | docker load", "root")
        made = self(f"create {source}")
        image = self(f"commit --change 'ENV BUILD={build}' {made} {name}")
        self(f"rm {made}")
        self(f"rmi {source}")
        return image

    def compose(self, text, folder="/srv/llm"):
        """Writes a Compose file and brings it up. Its containers are named as in `llm-SERVICE-1`."""
        self.host.write(f"{folder}/compose.yaml", text, user="root")
        self(f"compose --project-directory {shlex.quote(folder)} up --detach")

    def inspect(self, name):
        return json.loads(self(f"container inspect {name}"))[0]

    def state(self, name):
        """As in `("running", "always")`: its status and its restart policy."""
        found = self.inspect(name)
        return found["State"]["Status"], found["HostConfig"]["RestartPolicy"]["Name"]
