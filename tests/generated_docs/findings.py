"""docs/findings.md."""

from hostler.plan.findings import Effect, Kind
from hostler.preflight import examiner

from .markdown import NOTICE, table

_EFFECTS = {
    Effect.HEALED: "heals it",
    Effect.NOTE: "goes on; this is no drift",
    Effect.ADVICE: "says what to do",
    Effect.UNHEALED: "does the rest, and exits 1",
    Effect.BLOCKS: "switches no host, and exits 1",
    Effect.INVALID: "changes nothing, and exits 2",
}


def page():
    checks = [(f"`{name}`", check.meaning) for name, check in sorted(examiner.all_rules().items())]
    kinds = [(f"`{kind}`", kind.cause, kind.meaning, _EFFECTS[kind.effect]) for kind in Kind]
    return f"""\
{NOTICE}
# Findings

## Preflight checks

An apply and `hostler doctor` give these ids, and a service's `ignore` takes them. [Preflight](preflight.md) says when
they run.

{table(["Id", "Meaning"], checks)}

## Drift

`hostler check` gives these as `kind`. The cause is the side that changed. See [Drift](drift.md).

{table(["Kind", "Cause", "Meaning", "An apply"], kinds)}
"""
