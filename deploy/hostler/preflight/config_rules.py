"""All that must hold for a service's config. It is put together here because some of it needs the engines and rules."""

from collections.abc import Iterator
from pathlib import Path

from .. import engines
from ..config import rules
from ..config.problems import did_you_mean
from ..config.schema import Service
from ..config.validation import KeyProblem


def of_service(service: Service, root: Path) -> Iterator[KeyProblem]:
    if service.state == "absent":
        return
    yield from _of_engine(service)
    yield from rules.of_keys(service)
    yield from rules.of_sources(service, root)
    yield from _of_waivers(service)
    yield from rules.of_nodes(service)
    yield from rules.of_unit(service)


def _of_engine(service: Service) -> Iterator[KeyProblem]:
    engine = engines.find(service.engine or "")
    if engine is None:
        wrong = f"is not an engine.{did_you_mean(service.engine, engines.NAMES)}" if service.engine else "is missing."
        yield ("engine",), f"{wrong} Choose from {', '.join(engines.NAMES)}."
    else:
        yield from engine.problems(service)
    if service.image is None:
        example = (
            f"git: {engine.repository}, ref: TAG" if engine and engine.repository else "pull: docker.io/org/name:tag"
        )
        yield ("image",), f"is missing. Write for example {{{example}}}."


def _of_waivers(service: Service) -> Iterator[KeyProblem]:
    if not service.ignore:
        return
    from . import examiner  # It loads every rule, which a drift check seldom needs.

    known = examiner.all_rules()
    for index, name in enumerate(service.ignore):
        if name not in known and name not in examiner.SUCCESSORS:
            yield ("ignore", index), f"is not the id of a preflight check.{did_you_mean(name, known)}"
