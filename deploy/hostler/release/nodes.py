"""A host's place in a service that spans several."""

import ipaddress
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..config.project import Declared
from ..config.schema import Service
from ..errors import HostlerError
from ..shared.types.hosts import Machine, Snapshot
from ..shared.types.releases import Node
from . import naming
from .inputs import Inputs

# The hosts that have been surveyed.
Surveyed = Mapping[str, tuple[Declared, Snapshot]]


def place(inputs: Inputs, host: str, snapshot: Snapshot, surveyed: Surveyed) -> Node | None:
    service = inputs.service
    if not service.nodes:
        return None
    interface, address = _link(service, snapshot["machine"])
    installed, head = snapshot["services"][inputs.name]["release"], service.nodes[0]
    before = installed["checks"]["node"] if installed else None
    if host == head:
        head_address = address
    elif head in surveyed:
        head_address = _link(surveyed[head][0].services[inputs.name], surveyed[head][1]["machine"])[1]
    else:
        # An unreachable head is reported as that, and must not look like drift here.
        head_address = before["head_address"] if before else "0.0.0.0"
    shared = (
        service.nodes,
        inputs.image_pin,
        service.args,
        service.settings,
        [each.digests for each in inputs.mounts.values()],
    )
    return {
        "hosts": service.nodes,
        "rank": service.nodes.index(host),
        "interface": interface,
        "address": address,
        "head_address": head_address,
        "port": service.node_port,
        "edition": naming.digest(inputs.name, shared),
    }


def as_declared(inputs: Inputs, host: str, declared: Mapping[str, Declared]) -> Node | None:
    """With no host asked. What only a host knows is a placeholder, such as `<gpu1-address>`."""
    service = inputs.service
    if host not in service.nodes:
        return None

    def address(node: str) -> str:
        own = declared[node].services.get(inputs.name) if node in declared else None
        asked = ipaddress.ip_network((own and own.node_address) or "0.0.0.0/0", strict=False)
        return str(asked.network_address) if asked.num_addresses == 1 else f"<{node}-address>"

    return {
        "hosts": service.nodes,
        "rank": service.nodes.index(host),
        "interface": service.node_interface or f"<{host}-interface>",
        "address": address(host),
        "head_address": address(service.nodes[0]),
        "port": service.node_port,
        "edition": "",
    }


def _link(service: Service, machine: Machine) -> tuple[str, str]:
    """The interface and the address on which a node talks to the others."""
    present = {name: ipaddress.ip_interface(text) for name, text in machine["interfaces"].items()}
    asked = ipaddress.ip_network(service.node_address or "0.0.0.0/0", strict=False)
    for name, own in present.items():
        if service.node_interface in (None, name):
            if own.ip in asked:
                return name, str(own.ip)
            if asked.num_addresses == 1 and asked.network_address in own.network:
                return name, str(asked.network_address)  # A second address of that interface.
    listing = ", ".join(f"{name} ({own})" for name, own in present.items()) or "no IPv4 address"
    raise HostlerError(f"No interface fits `node_interface` and `node_address`. The host has {listing}.")


@cache
def watcher_source() -> str:
    """Its text goes into the entrypoint, so any edit of that file restarts every service that has `nodes`."""
    return Path(__file__).with_name("node_watcher.py").read_text()


def watcher_words(node: Node) -> list[str]:
    return [node["head_address"], str(node["port"] + 1), node["edition"], str(node["rank"]), *node["hosts"]]
