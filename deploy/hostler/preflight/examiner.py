"""Runs every rule on a launch."""

import importlib
from collections.abc import Iterator

from .. import engines
from ..shared.switch_terms import NO_WAY_BACK
from . import flags, machine, memory, model, source
from .case import Case
from .verdicts import CHECKS, Check, Verdict

Check(NO_WAY_BACK, "What runs now could not be started again if the new release failed.")
_ORDER = ("refuse", "warn", "unknown", "info")


def verdicts(case: Case) -> list[Verdict]:
    found = [verdict for verdict in _all(case) if verdict.id not in case.service.ignore]
    return sorted(dict.fromkeys(found), key=lambda verdict: _ORDER.index(verdict.level))


def _all(case: Case) -> Iterator[Verdict]:
    for rules in (machine.rules, source.rules, model.rules, flags.rules, memory.rules, case.engine.rules):
        yield from rules(case)


def all_checks() -> dict[str, Check]:
    importlib.import_module(".group", __package__)
    for name in engines.NAMES:
        engines.named(name)  # An engine's module defines checks of its own.
    return CHECKS
