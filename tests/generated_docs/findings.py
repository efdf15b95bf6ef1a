"""docs/findings.md."""

from hostler.plan.findings import Effect, Kind
from hostler.preflight import examiner

from .markdown import NOTICE, table

_EFFECTS = {
    Effect.HEALED: "fixes it",
    Effect.NOTE: "goes on; this is a note, and not drift",
    Effect.ADVICE: "says what to do",
    Effect.UNHEALED: "does the rest, and exits 1",
    Effect.BLOCKS: "replaces no server, and exits 1",
    Effect.INVALID: "changes nothing, and exits 2",
}


def page():
    checks = [(f"`{name}`", check.meaning) for name, check in sorted(examiner.all_rules().items())]
    kinds = [(f"`{kind}`", kind.cause, kind.meaning, _EFFECTS[kind.effect]) for kind in Kind]
    return f"""\
{NOTICE}
# Findings

A finding is something that Hostler has noticed about your config or a host. Look one up here by the id in its message:

- An id in brackets, such as `[open-port]`, is a [preflight check](#preflight-checks).
- An id that leads a line of `hostler check`, such as `unit-edited`, is a kind of [drift](#drift).

## Preflight checks

An apply and `hostler doctor` run these checks. [Preflight](preflight.md) says when they run, and how to waive one.

{table(["Id", "Meaning"], checks)}

## Drift

[Drift](drift.md) is a difference between a host and its config. `hostler check --json` gives these ids as `kind`. The
cause is the side that changed. [Architecture](architecture.md#words) defines words such as release, switch and store.

{table(["Kind", "Cause", "Meaning", "An apply"], kinds)}
"""
