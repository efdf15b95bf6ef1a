"""What the unit's template is given."""

import ipaddress
import re
from collections.abc import Mapping

from ..engines.api.launch import CACHE, Launch
from ..errors import HostlerError
from ..shared import installed_files, store_paths
from ..shared.types.hosts import Snapshot
from . import naming, quoting, waiting
from .hardware import Hardware
from .inputs import Inputs

# Filled in after the release has been named: it cannot hold its own hash, and deadlines restart nothing.
RELEASE = "\0release\0"
STOP_SECONDS = "\0stop\0"
KILL_SECONDS = "\0kill\0"

_ENTRYPOINT = "/hostler/entrypoint.sh"


def values(
    inputs: Inputs, hardware: Hardware, launch: Launch, snapshot: Snapshot, tag: str, secrets: Mapping[str, str]
) -> dict[str, object]:
    service, store = inputs.service, snapshot["store"]
    address = ipaddress.ip_address(service.listen)
    uses_pasta = service.network == "private" and not snapshot["rootful"]
    if (
        uses_pasta
        and address.version == 4
        and not (address.is_loopback or address.is_unspecified or snapshot["default_route"])
    ):
        raise HostlerError(
            f"A rootless container on a host with no default route cannot answer that host at {address}, so it "
            "could not be smoke-checked. Use `listen: 0.0.0.0`, `network: host` or `rootful: true`."
        )
    volumes = [mount.volume(store, snapshot["home"]) for mount in inputs.mounts.values()]
    volumes += dict.fromkeys(each for mount in inputs.mounts.values() for each in mount.borrowed_volumes(snapshot))
    container = service.unit.get("Container", {})
    own_args = " ".join(container.get("PodmanArgs", []))
    sizes_shm = "ShmSize" in container or "--shm-size" in own_args or "--ipc" in own_args
    entrypoint = store_paths.entrypoint_file(store, inputs.name, RELEASE)
    watched = [
        store_paths.expand_home(path, snapshot["home"])
        for each in inputs.mounts.values()
        if (path := each.watched_path)
    ]
    own_paths = waiting.own_paths(container.get("Volume", []))
    paths = [entrypoint, *(source for source, _ in volumes), *watched, *waiting.devices(hardware, service.rdma)]
    return {
        "name": inputs.name,
        "dialect": inputs.dialect,
        "engine": inputs.engine.name,
        "release": RELEASE,
        "image": tag,
        "rootful": snapshot["rootful"],
        "selinux": snapshot["selinux"],
        "counts_threads": snapshot["counts_threads"],
        "backend": hardware.backend,
        "gpus": hardware.gpus,
        "host_network": service.network == "host",
        "listen": f"[{address}]" if address.version == 6 else str(address),
        "port": service.port,
        "network_test": _network_test(
            ipaddress.ip_address(hardware.node["address"]) if hardware.node else address, uses_pasta
        ),
        "entrypoint": (entrypoint, _ENTRYPOINT),
        "awaited": [*dict.fromkeys(map(quoting.unit_word, paths)), *own_paths],
        "cdi_specs": waiting.cdi_specs(snapshot["cdi_folders"]),
        "mount_units": waiting.mount_units([store, *watched, *(path for path in own_paths if "%" not in path)]),
        "plain_volumes": [line for line in container.get("Volume", []) if waiting.OWN_VOLUME.fullmatch(line)],
        "starts_folder": f"{installed_files.STARTS}/{inputs.name}",
        # podman has no place for an init in a PID namespace that is not the container's own.
        "init": not re.search(r"--pid[=\s](?!private)", own_args),
        "volumes": volumes,
        "cache": _cache(inputs, hardware, tag),
        "secrets": secrets,
        "is_node": hardware.node is not None,
        "rdma": service.rdma,
        "shared_memory": 0 if sizes_shm else inputs.engine.shared_memory(launch),
        "podman_args": inputs.engine.podman_args(hardware.backend),
        "stop_seconds": STOP_SECONDS,
        "kill_seconds": KILL_SECONDS,
        "extra": service.unit,
    }


def _cache(inputs: Inputs, hardware: Hardware, tag: str) -> str | None:
    """Code that was compiled by another image, or for another CPU, may crash this one."""
    if not inputs.engine.cache_env(inputs.service):
        return None
    return f"hostler-cache-{inputs.name}-{naming.digest(tag, hardware.machine['cpu_features'])}:{CACHE}"


def _network_test(address: ipaddress.IPv4Address | ipaddress.IPv6Address, uses_pasta: bool) -> str | None:
    """A shell test for the network that a start needs. Rootless podman copies the host's, so some must be up."""
    if address.is_loopback or address.is_unspecified:
        return "grep -qv ^Iface /proc/net/route || grep -qE ^[23f][^e] /proc/net/if_inet6" if uses_pasta else None
    if address.version == 6:
        return f"grep -q ^{address.packed.hex()} /proc/net/if_inet6"
    return f"grep -qwF {address} /proc/net/fib_trie"
