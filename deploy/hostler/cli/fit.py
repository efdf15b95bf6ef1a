"""`hostler fit`."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from ..console import terminal
from ..errors import Exit, HostlerError, worst
from . import completion, fit_options
from .scope import Scope, json_option

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..config.schema import Backend
    from ..plan.fit.rooms import Outline, Room


@click.command()
@click.argument("model")
@click.argument("inventory", required=False, type=click.Path(dir_okay=False), shell_complete=completion.inventories)
@click.option(
    "--vram",
    multiple=True,
    metavar="AMOUNT",
    callback=fit_options.cards,
    help="Cards to fit in, as in 24GiB, 2x24 or 24+16. Repeatable.",
)
@click.option("--ram", metavar="AMOUNT", callback=fit_options.ram, help="RAM to fit in, with no GPU, as in 64GiB.")
@click.option("--context", metavar="TOKENS", callback=fit_options.context, help="The context that you need, as in 32k.")
@click.option("--engine", type=click.Choice(["llamacpp", "vllm"]), help="The default follows from the repo's files.")
@click.option(
    "--backend",
    type=click.Choice(["cuda", "rocm", "vulkan", "cpu"]),
    help="The default follows from a host's GPUs, and is cuda for --vram.",
)
@click.option("--gpus", metavar="LIST", help="Only these GPUs of each host, as in 0,1.")
@click.option("--name", metavar="NAME", help="The service's name. It takes the place of one that has this name.")
@click.option("--revision", metavar="REF", help="The repo's branch, tag or commit. The default is main.")
@click.option("--limit", multiple=True, metavar="HOSTS", help="Only this host, group or glob. Repeatable.")
@click.option("--exclude", multiple=True, metavar="HOSTS", help="Leave out this host, group or glob. Repeatable.")
@json_option
def fit(
    model: str,
    inventory: str | None,
    vram: Mapping[str, Sequence[int]],
    ram: int | None,
    context: int | None,
    engine: str | None,
    backend: "Backend | None",
    gpus: str | None,
    name: str | None,
    revision: str | None,
    limit: Sequence[str],
    exclude: Sequence[str],
    as_json: bool,
) -> None:
    """Estimate what fits of a model, and print a service to paste. Changes nothing.

    MODEL is a repo on the Hugging Face Hub, or its address. Only headers are read, and no project is needed. Exits 1
    if it fits nowhere, or a host cannot be asked.

    \b
    Examples:
      hostler fit Qwen/Qwen3-8B-GGUF                        sizes, and the VRAM that each needs
      hostler fit Qwen/Qwen3-8B-GGUF:Q4_K_M --vram 12GiB    the longest context on such a card
      hostler fit Qwen/Qwen3-8B inventories/hosts.py        the same for each host
    """
    if (vram or gpus) and backend == "cpu":
        raise click.UsageError("--backend cpu uses no GPU. Give --ram in the place of --vram, and no --gpus.")
    if ram and not (vram or inventory) and backend not in (None, "cpu"):
        raise click.UsageError(f"--ram is for a machine with no GPU. For --backend {backend}, give --vram.")
    fit_options.require_no_amount(inventory)
    if inventory is None and not (vram or ram) and len(found := completion.project_inventories()) == 1:
        inventory = found[0]
    if inventory is None and (limit or exclude or gpus):
        raise click.UsageError("--limit, --exclude and --gpus are for the hosts of an INVENTORY. Name one.")
    source, path = fit_options.model(model, revision)
    repo = source.repo or ""
    service_name, chosen_gpus = fit_options.service_name(name, repo), fit_options.gpus(gpus)
    # First, since pyinfra has to patch the sockets before anything that uses them is imported.
    session = None if inventory is None else Scope(inventory, limit, exclude, (), ()).session(may_be_empty=True)
    from ..pins import hub
    from ..plan.fit import rooms, variants
    from ..run.prepare import fitting
    from ..shared.sizes import amount
    from ..views import fit as view

    pin = hub.resolve(repo, source.revision)
    outline = rooms.Outline(service_name, variants.engine_for(source, pin, path, engine), backend, chosen_gpus)
    if backend == "vulkan" and not outline.engine.has_vulkan:
        raise click.UsageError(f"{outline.engine.name} has no Vulkan build. Choose another --backend, or a GGUF repo.")
    offered = variants.of(source, pin, path, outline.engine)
    places, errors = _ask_hosts(session, outline) if session else ([], {})
    places += [rooms.described(typed, sizes, backend=backend) for typed, sizes in vram.items()]
    places += [rooms.described(f"{amount(ram)} RAM", [], ram)] if ram else []
    for host, error in errors.items():
        terminal.complain(error, host)
    result = fitting.work_out(outline, offered, places, context)
    if as_json:
        terminal.print_json(view.document(repo, pin["id"], result, errors))
    else:
        view.show(repo, result)
    sys.exit(worst([Exit.OK if result.offers else Exit.FAILED, *(error.exit_code for error in errors.values())]))


def _ask_hosts(session: "Session", outline: "Outline") -> tuple[list["Room"], dict[str, HostlerError]]:
    from ..plan.fit import rooms
    from ..run.fleet.host import on_each
    from ..run.prepare import fitting

    fitting.pin_models(session.fleet)
    session.connect(then=partial(fitting.survey, session.fleet))
    places: list[Room] = []
    on_each(session.hosts, lambda host: places.append(rooms.of_host(host.declared, host.plan, outline)))
    return places, {host.name: host.error for host in session.hosts if host.error}
