"""The names of the flags, against those that the image lists. That needs no container, so a check can do it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..config.problems import KeyPath, did_you_mean
from ..engines.api import arguments
from ..engines.api.flag_lookup import FlagLookup
from ..engines.api.options import Option, Options
from ..engines.api.verdicts import Rule, Verdict
from . import rehearsal
from .candidate import Candidate

BINARY = Rule("engine-binary", "The image does not have the engine's program.")
UNKNOWN = Rule("flag-unknown", "The pinned engine has no such flag.")
VALUES = Rule("flag-values", "`false` is given to a flag that takes a value, and so passes nothing.")
OWNED = Rule("flag-owned", "A flag is short for one that Hostler passes.")
HIDING = Rule("flag-hides-api", "A flag moves the API to where the smoke check cannot reach it.")


def rules(candidate: Candidate) -> Iterator[Verdict]:
    answer = candidate.launch.answer
    yield from _hiding(candidate)
    if answer is None:
        yield from _against_source(candidate)
        if candidate.engine.binaries:
            yield UNKNOWN.unknown("The flags are checked once the image exists.")
    elif answer["binary"] is None:
        yield from _missing_binary(candidate)
    elif "listing" not in answer:
        yield UNKNOWN.unknown(f"{candidate.engine_label} gave no list of its flags that could be read.")
    else:
        options = Options(answer, candidate.engine.flag_forms)
        for verdict in _names(candidate, options):
            # An unknown program's help may be a wrapper's, or list only some flags.
            yield verdict if candidate.engine.binaries else replace(verdict, level="warn")


def _hiding(candidate: Candidate) -> Iterator[Verdict]:
    """The server would start, and the switch would wait out all of `load_timeout` for it."""
    flags = FlagLookup(candidate.service.args, candidate.launch.answer, candidate.engine.flag_forms, {})
    for flag in candidate.engine.hiding_flags:
        if flags.value(flag) and flags.value(flag) != "None":
            evidence = f"With {flag}, the server would not answer plain HTTP at /v1, which the smoke check needs."
            fix = "Remove it. A `gateway` in front of the server can add TLS."
            yield HIDING.refuse(evidence, fix, ("args", flags.flag(flag) or flag))


def _against_source(candidate: Candidate) -> Iterator[Verdict]:
    """Before a build that may take hours. A commit may also read flags in a file that is not searched."""
    named = candidate.source["found"].get("flags") if candidate.source else None
    if not named:
        return
    for flag, value in candidate.service.args.items():
        if value is not False and flag not in named:
            evidence = f"The source of {candidate.engine_label} does not seem to have a flag {flag}."
            yield UNKNOWN.warn(evidence, did_you_mean(flag, named).strip() or "Remove it.", ("args", flag))


def _missing_binary(candidate: Candidate) -> Iterator[Verdict]:
    service = candidate.service
    if not candidate.engine.binaries:
        return
    # The probe saw the bare image: a mount or a variable may still supply the program.
    may_come = service.files or "Container" in service.unit or "PATH" in service.env
    wanted = service.binary or " or ".join(candidate.engine.binaries)
    say = BINARY.warn if may_come else BINARY.refuse
    yield say(
        f"{candidate.engine_label} has no {wanted}, or no /bin/sh to start it.",
        "Set `binary` to the server's path in the image.",
        ("binary",) if service.binary else ("image",),
    )


def _names(candidate: Candidate, options: Options) -> Iterator[Verdict]:
    for flag, value in candidate.args.items():
        if value is False and not options.matching(arguments.opposite(flag)):
            yield from _not_negated(candidate, flag, options)
    rows = candidate.rows if candidate.engine.binaries else arguments.rows(candidate.args, lambda flag: False)
    for word, *_ in rows[candidate.engine.interpreter_rows :]:
        if not re.match(r"--?[A-Za-z]", word):
            continue
        flag = word.partition("=")[0]
        key: KeyPath = ("args", word) if word in candidate.service.args else ()
        found = options.matching(flag)
        if len(found) != 1 or found[0].is_removed:
            yield from _unknown(candidate, flag, found, options, key)
        elif key and (own := next(filter(candidate.engine.own_flags.__contains__, found[0].spellings), None)):
            fix = f"Remove it, and set `{candidate.engine.own_flags[own]}` instead."
            yield OWNED.refuse(f"To {candidate.engine_label}, {flag} is {own}, which Hostler passes.", fix, key)


def _not_negated(candidate: Candidate, flag: str, options: Options) -> Iterator[Verdict]:
    found = options.matching(flag)
    if not found:
        evidence = f"{candidate.engine_label} has no flag {flag}, so `false` does nothing."
        yield UNKNOWN.warn(evidence, did_you_mean(flag, options.spellings).strip() or "Remove it.", ("args", flag))
    elif "off" in found[0].choices:
        evidence = f"{flag} takes a value, so `false` passes nothing and leaves it at its default."
        yield VALUES.warn(evidence, "Write off.", ("args", flag))


def _unknown(candidate: Candidate, flag: str, found: list[Option], options: Options, key: KeyPath) -> Iterator[Verdict]:
    if len(found) > 1:
        names = ", ".join(option.spellings[0] for option in found[:4]) + (" and more" if len(found) > 4 else "")
        yield UNKNOWN.refuse(f"To {candidate.engine_label}, {flag} could be {names}.", "Write it in full.", key)
    elif found or not (candidate.source and flag in candidate.source["found"].get("flags", ())):
        near = did_you_mean(flag.partition(".")[0], options.spellings).strip()
        fix, label = near or "Remove it, or pin a version that has it.", candidate.engine_label
        if candidate.engine.rehearsal.lists_all_flags:
            yield UNKNOWN.refuse(f"{label} has {'removed the' if found else 'no'} flag {flag}.", fix, key)
        elif rehearsal.has_left_open(candidate):
            yield UNKNOWN.warn(f"The help of {label} has no flag {flag}, and its parser could not be asked.", fix, key)
