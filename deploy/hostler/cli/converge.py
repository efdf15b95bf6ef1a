"""`hostler apply`, `hostler prepare` and `hostler check`."""

import sys

import click

from ..console import terminal
from .scope import Scope, json_option, takes_inventory, yes_option

_diff_option = click.option(
    "--diff", "shows_diffs", is_flag=True, help="Also show each unit and script that changes, line by line."
)


@click.command()
@takes_inventory
@yes_option
@_diff_option
@json_option
@click.option("--deep", is_flag=True, help="Also heal what only `check --deep` finds.")
@click.option("--resume", is_flag=True, help="Also undo `stop`, `start` and `swap`, so that the config's states count.")
def apply(scope: Scope, yes: bool, shows_diffs: bool, as_json: bool, deep: bool, resume: bool) -> None:
    """Make the hosts run what the config says.

    It shows its plan and asks. Then it builds and downloads on all hosts, and restarts and tests a few at a time.
    A server that fails its test gives way to the previous one. `hostler check` is the dry run.

    \b
    Examples:
      hostler apply inventories/hosts.py
      hostler apply inventories/fleet.py --limit gpu1 --service chat -y
    """
    session = scope.session(applying=True, deep=deep, shows_plan=not as_json, shows_diffs=shows_diffs, asks=not yes)
    if resume:
        session.fleet.end_interims()
    session.connect(then=session.fleet.survey)
    session.apply.run()
    sys.exit(session.apply.finish(as_json))


@click.command()
@takes_inventory
@yes_option
@_diff_option
def prepare(scope: Scope, yes: bool, shows_diffs: bool) -> None:
    """Build and download now, and restart nothing. A later apply then has only the restarts left.

    \b
    Example:
      hostler prepare inventories/fleet.py -y
    """
    session = scope.session(applying=True, shows_plan=True, shows_diffs=shows_diffs, asks=not yes)
    from ..plan.steps import PREPARING

    session.connect(then=session.fleet.survey)
    session.apply.run(PREPARING)
    sys.exit(session.apply.finish(as_json=False))


@click.command()
@takes_inventory
@_diff_option
@json_option
@click.option("--deep", is_flag=True, help="Also hash the weights again, and run the smoke check.")
@click.option("--metrics-file", metavar="PATH", help="Also write the result there, for Prometheus's node exporter.")
def check(scope: Scope, shows_diffs: bool, as_json: bool, deep: bool, metrics_file: str | None) -> None:
    """Show what an apply would do, and change nothing. Exits 3 if a host differs from the config.

    \b
    Examples:
      hostler check inventories/hosts.py
      hostler check inventories/hosts.py --diff
      hostler check inventories/fleet.py --json
      hostler check inventories/fleet.py --metrics-file /var/lib/prometheus/node-exporter/hostler.prom
    """
    from ..run.report.metrics_file import MetricsFile

    metrics = MetricsFile(metrics_file)
    with metrics.noting_failure():
        session = scope.session(checking=True, deep=deep)
    from ..run.report import drift, plans

    session.connect(then=session.fleet.survey)
    hosts = session.hosts
    code = metrics.write(hosts, drift.exit_code(hosts))
    if as_json:
        terminal.print_json(drift.as_json(hosts))
    else:
        is_narrowed = scope.limit or scope.exclude or scope.services or scope.data or deep
        plans.show_check(hosts, shows_diffs, f"run `hostler apply`{' with the same options' if is_narrowed else ''}")
    session.apply.tell_of_pins()
    sys.exit(code)
