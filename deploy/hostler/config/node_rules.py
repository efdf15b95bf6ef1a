"""What must hold among the hosts of a service with `nodes`."""

from collections.abc import Collection, Iterator, Mapping

from .problems import Problem, did_you_mean
from .project import Declared

# The nodes meet on `node_port` and on the port after it.
_NODE_PORTS = 2
_THE_SAME_EVERYWHERE = ("nodes", "node_port", "engine", "state", "served_name", "port")


def problems(hosts: Mapping[str, Declared], inventory: Collection[str]) -> Iterator[Problem]:
    for host in hosts.values():
        for name, service in host.services.items():
            if service.nodes[:1] == [host.name] and service.state == "running":
                yield from _port_clashes(host, name)
            for node in service.nodes:
                if message := _objection(host, name, node, hosts, inventory):
                    yield host.problem(("services", name, "nodes"), message)


def _port_clashes(head: Declared, name: str) -> Iterator[Problem]:
    """A group opens its ports only on its head. The rules for a single host do not know which host that is."""
    own = head.services[name]
    for other, service in head.config.services.items():
        listens = other != name and service.state == "running" and service.nodes[:1] in ([], [head.name])
        if listens and service.port == own.port:
            yield head.problem(("services", name, "port"), f"{other} runs on port {own.port} too. Choose another port.")
        if listens and service.nodes and abs(service.node_port - own.node_port) < _NODE_PORTS:
            yield head.problem(("services", name, "node_port"), f"{other} uses that port or the next. Choose another.")


def _objection(
    host: Declared, name: str, node: str, hosts: Mapping[str, Declared], inventory: Collection[str]
) -> str | None:
    if node not in inventory:
        return f"{node} is not in the inventory.{did_you_mean(node, inventory)}"
    if node not in hosts:
        return f"the selection leaves out {node}, and a group changes as one. Select all of its nodes, or none."
    theirs = hosts[node].services.get(name)
    if theirs is None:
        return f"{node} does not have this service. Declare it in a group that all of its nodes are in."
    differing = [key for key in _THE_SAME_EVERYWHERE if getattr(theirs, key) != getattr(host.services[name], key)]
    return f"`{differing[0]}` differs between its nodes. Set it once, for all of them." if differing else None
