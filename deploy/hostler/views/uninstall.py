"""What an uninstall is going to remove from each host, and what stays."""

import shlex
from collections.abc import Iterator

from ..console import terminal
from ..plan import declared, installed
from ..plan.findings import Kind
from ..run.fleet.host import Host
from ..run.uninstall import services_of
from ..shared.sizes import amount
from ..shared.switch_terms import DOCKER
from ..shared.types.pruning import Footprint, ItemKind, PruneItem

_NOUNS: dict[ItemKind, str] = {"source": "git mirror", "cache": "compile cache"}
_BY_HAND: dict[ItemKind, str] = {
    "image": "podman rmi",
    "build stage": "podman rmi",
    "build cache": "podman unshare rm -r",
    "cache": "podman volume rm",
    "secret": "podman secret rm",
}


def has_work(host: Host, found: Footprint, with_weights: bool) -> bool:
    return any(_going(host, found, with_weights))


def show_plan(host: Host, found: Footprint, with_weights: bool) -> None:
    terminal.say(host.name, "bold")
    for line in list(_going(host, found, with_weights)) or ["nothing to remove"]:
        terminal.say(f"  {line}")
    for line in _staying(found, with_weights):
        terminal.say(f"  keep {line}")
    if found["state"]:
        account = host.plan.snapshot["user"]
        terminal.say(f"  keep podman{'' if host.plan.snapshot['rootful'] else f', and linger for {account}'}")
    for line in _cautions(host, found):
        terminal.say(f"  {line}", "yellow")


def show_result(host: Host, left: Footprint) -> None:
    terminal.say(f"{host.name}: uninstalled")
    for line in _staying(left, with_weights=False):
        terminal.say(f"  kept {line}")
    for item in left["items"]:
        command = f"{_BY_HAND[item['kind']]} {shlex.quote(item['name'])}"
        terminal.say(f"  kept {_named(item)}, which may be in use. To remove it later: {command}", "yellow")
    for line in _retired(left):
        terminal.say(f"  {line}", "yellow")


def _going(host: Host, found: Footprint, with_weights: bool) -> Iterator[str]:
    for name, status in services_of(host).items():
        verb = "stop and remove" if installed.is_running(status) else "remove"
        yield f"{verb} {name}{'' if name in host.declared.config.services else ', which this config does not declare'}"
        edited = any(each.service == name and each.kind is Kind.UNIT_EDITED for each in host.plan.findings)
        for path in [*(file["path"] for file in status["foreign"]), *([f"edit of {name}.container"] if edited else [])]:
            yield f"move your {path} to aside/ in the state folder"
    yield from (f"remove the unit {unit}" for unit in found["units"])
    yield from (f"remove {_named(item)}" for item in found["items"] if item["kind"] != "build stage")
    if stages := [item for item in found["items"] if item["kind"] == "build stage"]:
        yield f"remove {_counted(stages)}"
    for store in found["stores"]:
        by_kind = ([item for item in store["items"] if item["kind"] == kind] for kind in ("release", "source"))
        yield from (f"remove {_counted(items)} in {store['folder']}" for items in by_kind if items)
        if with_weights and store["weights"]:
            yield f"remove {amount(store['weights'])} of weights in {store['folder']}"
    if found["state"]:
        yield f"remove the history, logs and measurements in {found['state']}"


def _staying(found: Footprint, with_weights: bool) -> Iterator[str]:
    for store in found["stores"]:
        if store["sharers"]:
            yield f"the store {store['folder']}, which is shared with {', '.join(store['sharers'])}"
        elif store["weights"] and not with_weights:
            yield f"{amount(store['weights'])} of weights in {store['folder']}; --weights removes them"
    yield from (f"{name}, which a hand-written unit names" for name in found["lent"])
    if found["aside"]:
        yield f"your own files that applies moved to {found['aside']}"


def _cautions(host: Host, found: Footprint) -> Iterator[str]:
    for name, units in found["predecessors"].items():
        if own := [unit for unit in units if unit not in found["retired"]]:
            yield f"{name} took over from {', '.join(own)}, which is not started again."
    yield from _retired(found)
    if found["claims"]:
        yield "If an apply is still under way here, it loses what it has prepared."
    for name, plan in host.plan.services.items():
        if path := plan.status["other_scope"]:
            other = f"--data rootful={str(not host.plan.snapshot['rootful']).lower()}"
            yield f"{name} is installed as {path}. To remove that, add `{other}`."
        elif account := declared.other_account(plan.inputs, plan.status):
            yield f"{name} is installed under the account {account}. To remove that, add `--data run_as={account}`."


def _retired(found: Footprint) -> Iterator[str]:
    for replaced, policy in found["retired"].items():
        name = replaced.removeprefix(DOCKER)
        commands = f"docker update --restart={policy} {name} && docker start {name}"
        yield f"The Docker container {name} stays stopped. To have it back: {commands}"


def _named(item: PruneItem) -> str:
    if item["kind"] == "image" and not item["size"]:
        return f"the tag {item['name']} from an image of yours"
    return f"the {_NOUNS.get(item['kind'], item['kind'])} {item['name']}{_sized([item])}"


def _counted(items: list[PruneItem]) -> str:
    return terminal.count(len(items), _NOUNS.get(items[0]["kind"], items[0]["kind"])) + _sized(items)


def _sized(items: list[PruneItem]) -> str:
    size = sum(item["size"] for item in items)
    return f" ({amount(size)})" if size else ""
