"""`image` and `model`: operations like any other, which leave the rest of the run as pyinfra has it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pyinfra.api import operation
from pyinfra.api.arguments import all_argument_meta
from pyinfra.context import ctx_host, ctx_state

from ..config.problems import did_you_mean
from ..console import terminal
from ..errors import HostlerError, Invalid
from ..remote.link import Link
from ..run.standalone.image import StandaloneImage
from ..run.standalone.model import StandaloneModel
from ..run.standalone.site import Site
from . import connections, global_arguments, invocation
from .global_arguments import GlobalArguments
from .step_operations import is_executing, outcome

Item = StandaloneImage | StandaloneModel
_KINDS: dict[str, Callable[[Site, Mapping[str, Any]], Item]] = {"image": StandaloneImage, "model": StandaloneModel}


def add(kind: str, title: object, arguments: Mapping[str, Any]) -> Any:
    """`arguments` has the item's keys, and pyinfra's global arguments."""
    state, host = ctx_state.get(), ctx_host.get()
    keys = {key: value for key, value in arguments.items() if key not in all_argument_meta}
    others = {key: value for key, value in arguments.items() if key in all_argument_meta}
    given = GlobalArguments(f"operations.{kind}", host, others)
    account = given.account

    def link_to(name: str) -> Link:
        return Link(connections.HostConnection(state.inventory.get_host(name)), rootful=False, run_as=account)

    try:
        given.require_only(global_arguments.FOR_EACH_HOST)
        given.require_sudo_for_its_user()
        overrides = {str(value) for value in state.inventory.get_override_data().values()} - {""}
        site = Site(f"operations.{kind}", Path(state.cwd or ".").absolute(), host.name, link_to, overrides)
        item = _KINDS[kind](site, keys)
        if (builder := keys.get("builder")) and builder not in state.inventory.hosts:
            hint = did_you_mean(str(builder), state.inventory.hosts)
            raise Invalid(f"operations.{kind}: builder: {builder} is not a host of the inventory.{hint}")
    except HostlerError as error:
        invocation.fail(error)
    connections.take_over(host, given.value("_sudo_password"))
    host.connect(raise_exceptions=True)
    return _provide(item, **{"name": f"Hostler: {kind} {terminal.one_line(str(title))}", **others})


@operation()  # type: ignore[untyped-decorator]
def _provide(item: Item) -> Iterator[Any]:
    host = ctx_host.get()
    is_running = is_executing(host)
    try:
        is_lacking = item.is_lacking(is_running)
        if is_lacking and is_running:
            item.provide()
    except HostlerError as error:
        # Before the run, an earlier operation may have yet to put that right.
        if is_running:
            terminal.complain(error, host.name)
        yield outcome(False)
    else:
        if is_lacking:
            yield outcome(True)
