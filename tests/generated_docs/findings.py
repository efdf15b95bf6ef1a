"""docs/findings.md."""

from hostler.plan.findings import Effect, Kind
from hostler.preflight import examiner

from .markdown import NOTICE, table

_EFFECTS = {
    Effect.HEALED: "fixes it",
    Effect.NOTE: "goes on (`note`, which is not drift)",
    Effect.ADVICE: "says what to do (`left to you`)",
    Effect.UNHEALED: "does the rest, and exits 1 (`left to you`)",
    Effect.BLOCKS: "replaces no server, and exits 1 (`blocked`)",
    Effect.INVALID: "changes nothing, and exits 2 (`blocked`)",
}


def page():
    checks = [(f"`{name}`", check.meaning) for name, check in sorted(examiner.all_rules().items())]
    kinds = [(f"`{kind}`", kind.cause, kind.meaning, _EFFECTS[kind.effect]) for kind in Kind]
    return f"""\
{NOTICE}
# Findings

A finding is something that Hostler has noticed about your config or a host. Its message ends with an id in brackets,
which you can look up here. That is either a [preflight check](#preflight-checks), such as `[open-port]`, or a kind of
[drift](#drift), such as `[unit-edited]`.

## Preflight checks

An apply and `hostler doctor` run these checks. [Preflight](preflight.md) says when they run, and how to waive one.

{table(["Id", "Meaning"], checks)}

## Drift

[Drift](drift.md) is a difference between a host and its config. `hostler check --json` gives these ids as `kind`, with
the side that changed as `cause`. [Architecture](architecture.md#words) defines words such as release, switch and store.
A plan marks some findings with a word, which the last column gives. Those of preflight get `refused` or `warning`.

{table(["Kind", "Cause", "Meaning", "An apply"], kinds)}
"""
