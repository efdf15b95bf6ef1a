"""`hostler logs`: the journal's lines or, for a container that logs to a file, podman's."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import gevent

from ..console import terminal
from ..errors import Exit, HostlerError, Unreachable
from ..remote import containers
from ..run.fleet.host import Host, on_each
from ..run.fleet.secret_sources import Resolver
from ..shared import actions
from ..shared.concealing import conceal
from ..shared.types.hosts import LogRequest

_POLL_SECONDS = 2


def services_of(host: Host) -> list[str]:
    return [name for name, each in host.inputs.items() if each.service.state != "absent"]


def print_lines(prefix: str, text: str) -> None:
    """Also breaks at a progress bar's carriage returns, which would overwrite the prefix."""
    try:
        for line in re.split(r"\r*\n|\r", text.strip("\r\n")):
            terminal.say(f"{prefix} | {line}")
    except BrokenPipeError:  # As after `| head`.
        os._exit(Exit.OK)


def show(hosts: Sequence[Host], secrets: Resolver, last: int, follow: bool) -> None:
    width = max((len(f"{host.name} {name}") for host in hosts for name in services_of(host)), default=0)
    # A host forgets the secrets of a release that failed, but keeps its log. So the config's are concealed too.
    resolved = (secrets.of(each.service) for host in hosts for each in host.inputs.values())
    configured = list({value for each in resolved for value in each.values() if isinstance(value, str)})
    held: dict[Host, list[tuple[str, str]]] = {host: [] for host in hosts}

    def read(host: Host) -> None:
        def emit(service: str, text: str) -> None:
            line = f"{host.name} {service}".ljust(width), conceal(text, configured)
            if follow:
                print_lines(*line)
            else:
                held[host].append(line)

        try:
            _read_host(host, last, follow, emit)
        except HostlerError as error:
            if follow:  # Other hosts keep the command running, so this cannot wait for its end.
                terminal.complain(error, host.name)
            raise

    on_each([host for host in hosts if services_of(host)], read)
    for host, lines in held.items():
        for line in lines:
            print_lines(*line)
        if not (lines or follow or host.error) and last and services_of(host):
            advice = ""
            with suppress(HostlerError):
                advice = host.link.call(actions.EXPLAIN_NO_LOGS, f"{services_of(host)[0]}.service")
            terminal.tell(f"{host.name}: no lines. {advice}", "yellow")


def _read_host(host: Host, last: int, follow: bool, emit: Callable[[str, str], None]) -> None:
    names = services_of(host)
    asked = [each for name in names for each in (name, *host.declared.former_names(name))]
    # The host may run one under a former name.
    names = list(dict.fromkeys([*host.link.call(actions.FIND_PRESENT_NAMES, asked), *names]))
    with closing(containers.Containers(host.link)) as podman:
        found = {}
        try:
            found = {name: container for name in names if (container := podman.find(name))}
        except Unreachable:
            raise
        except HostlerError as error:
            terminal.tell(f"{host.name}: only the journal is read. {error.message}", "yellow")
            unseen = []
        else:
            unseen = [name for name in names if name not in found]
        filed = [name for name, container in found.items() if containers.logs_to_file(container)]

        def pass_on(name: str, container: containers.Container, count: int | None) -> None:
            hidden = host.link.call(actions.REVEAL_ALL_SECRETS, None)
            for line in containers.log_lines(container, count, follow):
                emit(name, conceal(line, hidden))

        def watch(name: str) -> None:
            """Each new container, until one turns out to log to the journal."""
            done = None
            while True:
                with suppress(HostlerError):  # A container can vanish at any point. A lost host is noticed below.
                    container = podman.find(name)
                    if container and not containers.logs_to_file(container):
                        return
                    if container and container.id != done and container.attrs["State"]["Running"]:
                        done = container.id
                        pass_on(name, container, last if name in found and found[name].id == done else None)
                time.sleep(_POLL_SECONDS)

        watchers = [gevent.spawn(watch, name) for name in [*filed, *unseen] if follow]
        try:
            if not follow:
                for name in filed:
                    pass_on(name, found[name], last)
            if counts := {name: last for name in names if name not in filed}:
                for line in host.link.follow(actions.READ_LOGS, LogRequest(services=counts, follow=follow)):
                    emit(line["service"], line["text"])
            while follow:
                host.link.call(actions.PING, None)
                time.sleep(5 * _POLL_SECONDS)
        finally:
            gevent.killall(watchers)
