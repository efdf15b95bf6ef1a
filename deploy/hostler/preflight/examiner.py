"""Runs every rule on a launch."""

import importlib
from collections.abc import Iterator

from .. import engines
from ..engines.api.verdicts import RULES, Rule, Verdict
from ..shared.gateway_terms import LAST_REPLICA
from ..shared.proof_terms import MEANINGS, id_of
from ..shared.switch_terms import NO_WAY_BACK
from . import flags, machine, memory, model, named_files, rehearsal, source
from .candidate import Candidate

Rule(NO_WAY_BACK, "What runs now could not be started again if the new release failed.")
Rule(LAST_REPLICA, "A rollout would take a model's last replica while another is down.")
Rule("other-account", "Another account of the host has a service of this name.")
Rule("docker-unit", "A unit runs a Docker container in `replaces`, and is not named there too.")
Rule("docker-firewall", "Docker's firewall rules would keep other machines from a server that takes over.")
for _ability, _meaning in MEANINGS.items():
    Rule(id_of(_ability), _meaning)
# The ids of rules that are gone, which `ignore` still takes, each with the rule that it now waives.
SUCCESSORS = {
    **dict.fromkeys(["flag-choice", "flag-type", "sglang-flag-removed"], rehearsal.REJECTED.id),
    "setting-download": named_files.DOWNLOAD.id,
}
_ORDER = ("refuse", "warn", "unknown", "info")


def verdicts(candidate: Candidate) -> list[Verdict]:
    waived = {SUCCESSORS.get(name, name) for name in candidate.service.ignore}
    found = [verdict for verdict in _all(candidate) if verdict.id not in waived]
    return sorted(dict.fromkeys(found), key=lambda verdict: _ORDER.index(verdict.level))


def _all(candidate: Candidate) -> Iterator[Verdict]:
    for module in (machine, source, model, flags, named_files, rehearsal, memory):
        yield from module.rules(candidate)
    yield from candidate.engine.rules(candidate)


def all_rules() -> dict[str, Rule]:
    """Loads the modules whose rules `verdicts` does not need."""
    importlib.import_module(".node_group", __package__)
    for name in engines.NAMES:
        engines.named(name)  # An engine's module defines rules of its own.
    return RULES
