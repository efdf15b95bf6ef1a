"""`hostler diff`."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ..console import terminal
from .scope import Scope, json_option, takes_inventory_and

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..run.fleet.host import Host
    from ..run.fleet.release_pairs import Pair

# By host and service.
Pairs = dict[str, dict[str, "Pair"]]


def _is_release(word: str) -> bool:
    return re.fullmatch(r"[0-9a-f]+", word) is not None


@click.command()
@takes_inventory_and("releases", "[RELEASE [RELEASE]]", _is_release)
@json_option
@click.option("--units", is_flag=True, help="Also show the diff of the unit and the entrypoint.")
def diff(scope: Scope, releases: Sequence[str], as_json: bool, units: bool) -> None:
    """Say what differs between two releases, in the config's words. Changes nothing.

    A RELEASE is a release or an edition that `hostler history` lists, or the start of one.

    \b
    Examples:
      hostler diff inventories/hosts.py --service chat            from what is installed to the config
      hostler diff inventories/hosts.py --service chat 3f2a       from that release to what is installed
      hostler diff inventories/hosts.py --service chat 3f2a 91c0  from the first to the second
    """
    if len(releases) > 2:
        raise click.UsageError(f"It compares two releases, and {len(releases)} are given. Leave out the others.")
    if wrong := [each for each in releases if not _is_release(each)]:
        raise click.UsageError(f"{wrong[0]!r} is no release. Give one that `hostler history` lists, such as 3f2a91c.")
    session = scope.session(viewing=True, checking=not releases)
    from ..run.report import summary
    from ..views import differences as view

    pairs = _of_stored(session, releases) if releases else _with_config(session)
    found = {
        host.name: {name: view.answer(pair, len(releases)) for name, pair in pairs.get(host.name, {}).items()}
        for host in session.hosts
    }
    if as_json:
        document = {
            host.name: {
                "error": host.error.message if host.error else None,
                "services": {name: view.as_json(each) for name, each in found[host.name].items()},
            }
            for host in session.hosts
        }
        terminal.print_json({"hosts": document})
    else:
        view.show(found, units)
    sys.exit(summary.complain(session.hosts))


def _with_config(session: "Session") -> Pairs:
    from ..run.fleet import release_pairs
    from ..run.fleet.host import on_each

    def pair_up(host: "Host") -> None:
        pairs[host.name] = {name: release_pairs.with_config(host, name) for name in host.inputs}

    pairs: Pairs = {}
    session.fleet.secrets.runs_commands = False
    session.connect(then=session.fleet.survey)
    # Only now, since a node's plan is made again as each other node of its group answers.
    on_each(session.hosts, pair_up)
    return pairs


def _of_stored(session: "Session", releases: Sequence[str]) -> Pairs:
    from ..errors import Invalid
    from ..run.fleet import release_pairs
    from ..run.fleet.host import any_failed

    names = sorted({name for host in session.hosts for name in host.inputs})
    if len(names) != 1:
        raise click.UsageError(f"A release belongs to one service. Name it with --service: {', '.join(names)}.")
    name, stored = names[0], {}

    def read(host: "Host") -> None:
        if name in host.inputs:
            stored[host.name] = release_pairs.read(host, name)

    session.connect(then=read)
    try:
        return {host: {name: pair} for host, pair in release_pairs.of_stored(name, stored, releases).items()}
    except Invalid as error:
        if not any_failed(session.hosts):
            raise
        terminal.complain(error)  # A host that has not answered may have it, so its exit code stands.
        return {}
