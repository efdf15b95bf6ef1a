"""`hostler bench`."""

import sys

import click

from ..console import terminal
from ..errors import Exit, worst
from ..shared.types.measurements import BenchReport, Workload
from .scope import Scope, json_option, takes_inventory
from .workload import takes_workload


@click.command()
@takes_inventory
@json_option
@takes_workload(seconds=60, prompt_tokens="128,1024", concurrency="1,4")
def bench(scope: Scope, as_json: bool, workload: Workload) -> None:
    """Measure what runs: tokens/s, latencies and peak VRAM. Exits 1 if a request fails.

    \b
    Examples:
      hostler bench inventories/hosts.py --service chat
      hostler bench inventories/hosts.py --service chat --prompt-tokens 512,8192 --concurrency 1,8,32
      hostler bench inventories/hosts.py --service chat --prompts chats.jsonl --seconds 120 --json
    """
    session = scope.session(viewing=True)
    from ..run import benching
    from ..run.report import summary
    from ..views import bench as view

    found: dict[str, dict[str, BenchReport]] = {name: {} for name in session.fleet.hosts}
    session.connect(then=lambda host: benching.run(host, workload, found[host.name]))
    hosts, reports = session.hosts, [report for services in found.values() for report in services.values()]
    if as_json:
        errors = {host.name: host.error.message if host.error else None for host in hosts}
        terminal.print_json({"hosts": {name: {"error": errors[name], "services": found[name]} for name in errors}})
    else:
        view.show(found)
    if not reports and not any(host.error for host in hosts):
        terminal.tell("These hosts have no service to measure. See `hostler show`.", "red")
    has_failed = any(map(benching.has_failed, reports)) or not any(each["measurement"] for each in reports)
    sys.exit(worst([summary.complain(hosts), Exit.FAILED if has_failed else Exit.OK]))
