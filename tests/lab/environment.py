"""A lab: one private network, its hosts and its origins."""

import fcntl
import os
import secrets
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property

from lab import janitor
from lab.authority import issue_certificates, server_context
from lab.bases import BASES, base_tree, mirror_of
from lab.cache import cache_root, locked
from lab.controller import Controller, generate_key
from lab.debian_mirror import DebianMirror
from lab.faulty_origin import FaultyOrigin
from lab.git import GitServer
from lab.gpus import add_gpus
from lab.host import Host
from lab.hub import Hub
from lab.machine import LabError, cgroup_root, run, why_unavailable, write_tree
from lab.network import create_bridge
from lab.provision import provision
from lab.registry import Registry
from lab.standin.preload import preload
from lab.standin.sources import Standin
from lab.web import Web

# Held while a lab is made, so that no two take one subnet and no sweep takes a lab that is not yet locked.
CREATION_LOCK = "/run/hostler-lab.lock"


class Lab:
    def __enter__(self):
        if reason := why_unavailable():
            raise LabError(reason)
        self.name = f"hlab{secrets.token_hex(3)}"
        self.folder = cache_root() / "labs" / self.name
        self.cgroup = cgroup_root() / self.name
        self._hosts = {}
        self._origins = {}
        self._mutex = threading.RLock()
        self._cleanup = ExitStack()
        try:
            subnet = self._create()
            self.address, *free = map(str, subnet.hosts())
            self._free_addresses = deque(free)
            issue_certificates(self.folder, self.address)
            self.ca_file = self.folder / "ca.crt"
            self.controller = Controller(self.folder / "home", self.git.gitconfig)
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def host(self, name, base="podman", user="op", gpus=None, images=True, overlay=None, lossy_disk=False, shared=None):
        """Boot a new host, and return it once sshd answers. A host with Quadlet has the stand-in images by default.

        `overlay` is a folder whose files replace those of the base. With `lossy_disk`, a power cut loses what the host
        has not synced. `shared` is a folder of the machine that the host sees as /mnt/shared.
        """
        tree = base_tree(base)
        folder = self.folder / "hosts" / name
        folder.mkdir(parents=True)
        with self._mutex:
            host = self._hosts[name] = Host(self, name, self._free_addresses.popleft(), user, tree, folder)
        try:
            if lossy_disk:
                host.add_disk()
            root = host.folder / "upper"
            host.public_key = generate_key(root / "etc/ssh/ssh_host_ed25519_key")
            self._describe_hosts()
            provision(host.folder, name, self.controller.public_key, self.ca_file.read_text(), self.git.gitconfig)
            add_gpus(root, gpus)
            if shared:
                (host.folder / "shared").symlink_to(shared)
            if overlay:
                run("cp", "--archive", "--reflink=auto", f"{overlay}/.", root)
            if base in ("podman", "forky") and images:
                preload(self, host.folder)
            if base == "bare":
                write_tree(root, self.apt_files(base))
            host.sync()
            host.boot()
        except BaseException:
            host.remove()
            raise
        return host

    def hosts(self, names, **options):
        with ThreadPoolExecutor(max_workers=8) as pool:
            return list(pool.map(lambda name: self.host(name, **options), names))

    def forget(self, host):
        with self._mutex:
            del self._hosts[host.name]
            self._free_addresses.append(host.address)
            self._describe_hosts()

    def _describe_hosts(self):
        with self._mutex:
            self.controller.describe([host for host in self._hosts.values() if host.public_key])

    def apt_files(self, base):
        """The files that point a base's apt at the lab's mirror."""
        return self._origin(DebianMirror, self.address, mirror_of(base_tree(base))).apt_files(suite=BASES[base][0])

    def env(self):
        """The environment for a controller process."""
        return self.controller.environment(self.hub.url, self.ca_file)

    @property
    def git(self):
        return self._origin(GitServer, self.address, self.folder / "git")

    @property
    def hub(self):
        return self._origin(Hub, self.address)

    @property
    def web(self):
        return self._origin(Web, self.address)

    def origin(self, content, **behaviour):
        """A server of one file, with faults."""
        origin = FaultyOrigin(self.address, content, **behaviour)
        self._cleanup.callback(origin.close)
        return origin

    @property
    def registry(self):
        return self._origin(Registry, self.address, server_context(self.folder))

    @property
    def standin(self):
        return Standin(self.git)

    @cached_property
    def models(self):
        from lab.models import Models

        return Models(self)

    @cached_property
    def engines(self):
        from lab.engines import Engines

        return Engines(self)

    def _origin(self, kind, *arguments):
        with self._mutex:
            if kind not in self._origins:
                self._origins[kind] = kind(*arguments)
                self._cleanup.callback(self._origins[kind].close)
            return self._origins[kind]

    def _create(self):
        self.folder.parent.mkdir(exist_ok=True)
        with locked(CREATION_LOCK):
            janitor.sweep(self.folder.parent)
            self.folder.mkdir()
            lock = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.janitor = janitor.start(self.folder)
            self._cleanup.callback(self._hand_to_janitor, lock)
            self.cgroup.mkdir()
            return create_bridge(self.name)

    def _hand_to_janitor(self, lock):
        try:
            for host in list(self._hosts.values()):
                host.remove()
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough where a forked child shares the lock.
            os.close(lock)
            _, complaint = self.janitor.communicate()
        if self.janitor.returncode:
            raise LabError(f"The lab {self.name} was not removed:\n{complaint}")
