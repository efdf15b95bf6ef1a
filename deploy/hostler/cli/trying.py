"""`hostler try`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..console import terminal, unexpected
from ..errors import Exit, HostlerError
from ..views.figures import FIGURES, Figure
from .scope import Scope, json_option, takes_inventory, yes_option
from .workload import takes_workload

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..shared.types.measurements import Workload
    from ..views.sweep.ranking import Goal


def _limits(ctx: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[Figure, float]:
    limits = {}
    for pair in pairs:
        word, _, text = (part.strip() for part in pair.partition("="))
        if word not in FIGURES:
            raise click.BadParameter(f"{pair} is not FIGURE=VALUE. The figures are {', '.join(FIGURES)}.")
        figure = FIGURES[word]
        found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?|\.\d+)" + ("()" if figure.is_rate else r" *(m?s|)"), text, re.ASCII)
        if not found:
            kind = "tokens per second, as in 20" if figure.is_rate else "a time, as in 500ms or 2s"
            raise click.BadParameter(f"{word} takes {kind}.")
        limits[figure] = float(found[1]) / (1000 if found[2] == "ms" else 1)
    return limits


@click.command("try")
@takes_inventory
@click.option("--vary", multiple=True, required=True, metavar="KEY=A,B", help="A key within the service. Repeatable.")
@takes_workload(seconds=30, prompt_tokens="256", concurrency="1")
@click.option("--by", type=click.Choice(list(FIGURES)), help="The figure to rank by.  [default: decode or throughput]")
@click.option(
    "--require",
    "limits",
    multiple=True,
    metavar="FIGURE=VALUE",
    callback=_limits,
    help="The least rate or the longest time that passes, as in first-token-p95=500ms. Repeatable.",
)
@click.option("--same-answers", is_flag=True, help="A trial passes only if it answers as what runs does.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Also draw the result. Needs matplotlib.")
@json_option
@yes_option
def try_command(
    scope: Scope,
    vary: Sequence[str],
    workload: "Workload",
    by: str | None,
    limits: dict[Figure, float],
    same_answers: bool,
    plot: Path | None,
    as_json: bool,
    yes: bool,
) -> None:
    """Measure variants of a service, and keep none of them.

    Exits 0 if a trial passed, 1 if none did, and 125 if none could be judged, as `git bisect run` expects.

    \b
    Examples:
      hostler try --service chat --vary args.chunk=256,512,1024
      hostler try --service chat --vary args.parallel=4,8 --concurrency 8 --require first-token-p95=2s
      hostler try --service chat --vary image.ref=main,next --plot refs.svg
    """
    if len(set(scope.services)) != 1:
        raise click.UsageError("Name the one service to try, with --service NAME.")
    try:
        session = scope.session()
        from ..views.sweep.ranking import Goal

        goal = Goal(FIGURES.get(by or ""), limits, same_answers)
        code = _try(session, scope.services[0], vary, workload, goal, plot, as_json, asks=not yes)
    except (click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        failure = error if isinstance(error, HostlerError) else unexpected.explain(error)
        terminal.complain(failure)
        # To a bisection, 1 would say that the commit is bad.
        code = Exit.NO_VERDICT if failure.exit_code is Exit.FAILED else failure.exit_code
    sys.exit(code)


def _try(
    session: "Session",
    service: str,
    vary: Sequence[str],
    workload: "Workload",
    goal: "Goal",
    plot: Path | None,
    as_json: bool,
    asks: bool,
) -> Exit:
    from ..config import variants
    from ..run.sweep.experiment import Experiment, choose_host
    from ..views.sweep import document, table
    from ..views.sweep import plot as plotting
    from ..views.sweep.ranking import Ranking

    host = choose_host(session.hosts, service)
    wanted = variants.of(vary, host.declared.as_written(service))
    if plot:
        plotting.require_possible(plot)
    session.reach(host)
    experiment = Experiment(session.fleet, host, service, workload)
    ranking = Ranking(experiment.run(wanted, asks), goal)
    if as_json:
        terminal.print_json(document.of(ranking, host.error.message if host.error else None))
    else:
        table.show(ranking)
    if host.error:
        raise host.error
    if not as_json:
        table.show_winner(ranking)
    if plot:
        plotting.write(ranking, plot)
    experiment.forget()
    return ranking.exit_code
