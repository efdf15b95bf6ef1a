"""`rollback`: chooses the earlier release that each host goes back to."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...config.problems import did_you_mean
from ...errors import HostlerError, Invalid
from ...shared import actions
from ...shared.switch_terms import request_id_of
from ...shared.types.releases import Record, Release
from ..fleet.host import Host
from . import installed
from .order import Order

if TYPE_CHECKING:
    from ...shared.types.switches import Past


def read_past(host: Host) -> None:
    on_host = {name: release["service"] for name, (_, release) in installed.deployed(host).items()}
    pasts = host.link.call(actions.READ_HISTORY, list(on_host.values())) if on_host else {}
    host.pasts = {name: pasts[there] for name, there in on_host.items()}


def _edition(release: Release) -> tuple[str, str]:
    """A rename alone leaves `edition` as it is, so the name has to tell the two sides of it apart."""
    return release["service"], release["edition"]


def orders(hosts: Sequence[Host], to: str | None, with_gateway: bool = False) -> dict[Host, Order]:
    """To the release that passed before the current one or, from a first release, to what it took over from.

    A gateway serves earlier releases too, and its own may have a revoked key. So it goes back only if asked to.
    """
    everyone = {host.name: host for host in hosts}
    # The first host that runs each edition of each service now.
    current = {
        _edition(release): host.name for host in reversed(hosts) for _, release in installed.deployed(host).values()
    }
    found = {host: _rollback_of(host, to, everyone, current, with_gateway) for host in hosts}
    return {host: order for host, order in found.items() if order.changes or order.undo}


def _rollback_of(
    host: Host, to: str | None, everyone: Mapping[str, Host], current: Mapping[tuple[str, str], str], with_gateway: bool
) -> Order:
    changes, undo, undone = [], {}, []
    for name, (record, release) in installed.deployed(host).items():
        past = host.pasts[name]
        if "gateway" in release and not with_gateway:
            continue
        if nodes := host.inputs[name].service.nodes:
            chosen = _of_group(name, [everyone[node] for node in nodes], to).get(host.name)
        elif to:
            chosen = _named(name, to, host, everyone)
        elif chosen := _previous(record, past):
            _require_level(host, name, release, past["releases"][chosen], current)
        elif record["takeover"] and past["predecessors"]:
            if host.plan.services[name].is_held:
                raise Invalid(
                    f"{name} is stopped on {host.name}, and going back would start {', '.join(past['predecessors'])}. "
                    f"Run `hostler start --service {name}` first. Nothing was changed."
                )
            undo[record["takeover"]] = f"{name}: back to {', '.join(past['predecessors'])}"
            undone.append(name)
        if chosen:
            earlier = past["releases"][chosen]
            changes += installed.changes_to(host, name, earlier, _describe(host, name, release, earlier))
    # In one switch, since services that swapped a port or a GPU have to swap it back together.
    return Order(
        "rollback", [changes] if changes else [], undo=list(undo), undo_words=list(undo.values()), undone=undone
    )


def _describe(host: Host, name: str, now: Release, earlier: Release) -> str:
    words, model = f"back from {now['id']} to {earlier['id']}", earlier["checks"]["model"]
    if now["service"] != earlier["service"] and model and model != now["checks"]["model"]:
        words += f", which lists the model as {model}"
    return installed.with_changes(words, host, name, earlier)


def _previous(record: Record, past: "Past") -> str | None:
    earlier = [each for each in record["passed"] if each != record["release"] and each in past["releases"]]
    return earlier[-1] if earlier else None


def _named(name: str, to: str, host: Host, everyone: Mapping[str, Host]) -> str | None:
    matches = [each for each in host.pasts[name]["releases"] if each.startswith(to)]
    if len(matches) > 1:
        raise Invalid(f"{to} could be any of {', '.join(matches)}. Give more of it.")
    if not matches:
        return _counterpart(name, to, host, everyone)
    return matches[0] if matches[0] != installed.deployed(host)[name][0]["release"] else None


def _counterpart(name: str, to: str, host: Host, everyone: Mapping[str, Host]) -> str | None:
    """A release's name differs by host. If `to` is another host's, finds this host's release of that edition."""
    pasts = [other.pasts[name] for other in everyone.values() if name in other.pasts]
    editions = {_edition(each) for past in pasts for each in past["releases"].values() if each["id"].startswith(to)}
    (record, current), own = installed.deployed(host)[name], host.pasts[name]["releases"]
    alike = [each for each in [*own, *record["passed"]] if each in own and _edition(own[each]) in editions]
    return alike[-1] if alike and _edition(current) not in editions else None


def _require_level(
    host: Host, name: str, now: Release, earlier: Release, current: Mapping[tuple[str, str], str]
) -> None:
    """After a halted rollout, one step back everywhere would take the hosts that it never reached too far."""
    if _edition(earlier) != _edition(now) and (other := current.get(_edition(earlier))):
        raise Invalid(
            f"{other} is on the release that {host.name} would go back to. To bring the others there too, "
            f"add `--service {name} --to {earlier['id']}`, or choose hosts with --limit. Nothing was changed."
        )


def _of_group(name: str, nodes: list[Host], to: str | None) -> dict[str, str]:
    """Each node's release in an earlier switch that all of them committed. `to` may name any of those."""
    records = {node.name: installed.deployed(node)[name][0] for node in nodes if name in node.pasts}
    joint: dict[str, dict[str, str]] = {}
    for node in (node for node in nodes if node.name in records):
        for entry in node.pasts[name]["entries"]:
            release = entry["release"] or ""
            usable = node.pasts[name]["releases"] if to else records[node.name]["passed"]
            if entry["outcome"] == "committed" and release in usable:
                joint.setdefault(request_id_of(entry["switch"]), {})[node.name] = release
    now = {host: record["release"] for host, record in records.items()}
    whole = [each for each in joint.values() if len(each) == len(nodes) and each != now]
    return next(
        (each for each in reversed(whole) if not to or any(release.startswith(to) for release in each.values())), {}
    )


def nothing_to_roll_back(hosts: Sequence[Host], to: str | None) -> HostlerError | None:
    known = {release for host in hosts for past in host.pasts.values() for release in past["releases"]}
    if to is None:
        return HostlerError("No selected service has an earlier release that passed. See `hostler history`.")
    if not any(release.startswith(to) for release in known):
        return Invalid(f"No selected host has a release {to}.{did_you_mean(to, known)} See `hostler history`.")
    return None
