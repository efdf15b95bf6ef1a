"""The merged config, as `hostler show` prints it."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..config import builder_rules, layers, node_rules
from ..config.gateway_service import GatewayService
from ..config.problems import BadConfig, KeyPath, dotted
from ..config.project import Declared
from ..config.yaml_loader import Plain
from ..config.yaml_writer import flow
from ..pins import pinning
from ..pins.lockfile import Lockfile
from ..release import command, inputs, nodes, uploads
from ..release.inputs import Inputs
from ..shared.types.releases import Node

if TYPE_CHECKING:
    from ..run.fleet.selection import Selection


def _hosts(selection: "Selection") -> Iterator[tuple[Declared, dict[str, dict[str, Any]]]]:
    """Each with the launch of each of its services."""
    project = selection.load()
    problems = list(builder_rules.problems(project.hosts, selection.inventory))
    # A part of a group of nodes can be shown, though it cannot be changed.
    if len(selection.members) == len(selection.inventory):
        problems += node_rules.problems(project.hosts, selection.inventory)
    if problems:
        raise BadConfig(problems)
    lockfile = Lockfile(selection.root)
    pinning.inherit(project, lockfile)
    gathered = inputs.gather(project, lockfile, uploads.Hashes())
    for host, declared in project.hosts.items():
        places = {name: nodes.as_declared(each, host, project.hosts) for name, each in gathered[host].items()}
        yield declared, {name: _launch(each, places[name]) for name, each in gathered[host].items()}


def _merged(declared: Declared) -> dict[str, Any]:
    data = layers.merge(declared.layers)
    written = data.get("services", {})
    return {**data, "services": {name: written[name] for name in declared.services if name in written}}


def _launch(each: Inputs, node: Node | None) -> dict[str, Any]:
    if each.service.state == "absent":
        return {"argv": [], "env": {}, "remarks": [], "decisions": []}
    words = command.compose(each, None, None, node=node)
    return {
        "argv": words.argv,
        "env": words.env,
        "remarks": [*each.engine.remarks(words.launch), *_false_booleans(each.service.args), *_of_node(words)],
        "decisions": each.engine.decisions(words.launch),
    }


def _of_node(words: command.Command) -> Iterator[str]:
    if node := words.launch.node:
        role = f"worker {node['rank']}" if node["rank"] else "the head"
        yield f"it is {role} of {', '.join(node['hosts'])}. What follows from a host's GPUs is left out."


def _false_booleans(args: dict[str, Any]) -> Iterator[str]:
    """Only the pinned engine can say whether the flag takes a value, so refusing it is left to preflight."""
    for flag, value in args.items():
        if isinstance(value, Plain) and value.lower() in ("true", "false"):
            yield f"{flag} is followed by the word {value}. If it takes no value, write {value.lower()}."


def as_json(selection: "Selection", with_places: bool) -> dict[str, Any]:
    hosts = {}
    for declared, launches in _hosts(selection):
        shown = declared.config.model_dump(mode="json", exclude={"services"})
        shown["services"] = {
            name: {**service.model_dump(mode="json", exclude_none=True), **launches[name]}
            for name, service in declared.services.items()
            if not isinstance(service, GatewayService)
        }
        if with_places:
            shown["origins"] = {
                dotted(path): layers.locate(declared.layers, path) for path in _leaves(_merged(declared), ())
            }
        hosts[declared.name] = shown
    return {"hosts": hosts}


def _leaves(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    else:
        yield path


def as_text(selection: "Selection", with_places: bool) -> str:
    alike: dict[str, list[str]] = {}
    for declared, launches in _hosts(selection):
        lines = []
        for path, line, is_leaf in _lines(_merged(declared), ()):
            lines.append(f"{line:<60}  # {layers.locate(declared.layers, path)}" if with_places and is_leaf else line)
            if len(path) == 2 and path[0] == "services" and (launch := launches[str(path[1])])["argv"]:
                lines.append(f"    # runs: {shlex.join(launch['argv'])}".replace("\n", "\\n"))
                lines += [f"    # note: {remark}".replace("\n", "\\n") for remark in launch["remarks"]]
                lines += [f"    # tuning: {decision}" for decision in launch["decisions"]]
        alike.setdefault("\n".join(lines), []).append(declared.name)
    return "\n---\n".join(f"# {', '.join(names)}\n{text}" for text, names in alike.items())


def _lines(mapping: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, str, bool]]:
    for key, value in mapping.items():
        name = (
            key.removeprefix("--") if path[2:] == ("args",) and layers.flag_of(key.removeprefix("--")) == key else key
        )
        lead = f"{'  ' * len(path)}{flow(name)}:"
        if isinstance(value, dict) and value:
            yield (*path, key), lead, False
            yield from _lines(value, (*path, key))
        else:
            yield (*path, key), f"{lead} {flow(value)}", True
