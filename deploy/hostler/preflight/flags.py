"""The command line, against what the pinned engine itself says that it takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..config.problems import KeyPath, did_you_mean
from ..engines.api import arguments
from ..engines.api.flag_lookup import FlagLookup
from ..engines.api.options import Option, Options
from ..engines.api.verdicts import Rule, Verdict
from .candidate import Candidate

BINARY = Rule("engine-binary", "The image does not have the engine's program.")
UNKNOWN = Rule("flag-unknown", "The pinned engine has no such flag.")
CHOICE = Rule("flag-choice", "A flag's value is not one of its choices.")
TYPE = Rule("flag-type", "A flag that takes a number is given something else.")
VALUES = Rule("flag-values", "A flag is given a value and takes none, or lacks one that it needs.")
OWNED = Rule("flag-owned", "A flag is short for one that Hostler passes.")
HIDING = Rule("flag-hides-api", "A flag moves the API to where the smoke check cannot reach it.")

_TRUTHS = ("true", "false", "yes", "no", "on", "off", "1", "0", "enabled", "disabled")
# What an optional value may be, whatever its type.
_NOTHING = ("", "None")
_NOUNS = {"int": "a whole number", "float": "a number", "number": "a number", "size": "a number such as 8192 or 8k"}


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
        for verdict in _command_line(candidate, options, parsed=answer["listing"] == "parser"):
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


def _command_line(candidate: Candidate, options: Options, parsed: bool) -> Iterator[Verdict]:
    for flag, value in candidate.args.items():
        if value is False and not options.matching(arguments.opposite(flag)):
            yield from _not_negated(candidate, flag, options)
    rows = candidate.rows if candidate.engine.binaries else arguments.rows(candidate.args, lambda flag: False)
    for word, *values in rows[candidate.engine.interpreter_rows :]:
        if not re.match(r"--?[A-Za-z]", word):
            continue
        flag, equals, attached = word.partition("=")
        key: KeyPath = ("args", word) if word in candidate.service.args else ()
        found = options.matching(flag)
        if len(found) != 1 or found[0].kind == "removed":
            yield from _unknown(candidate, flag, found, options, key)
        elif key and (own := next(filter(candidate.engine.own_flags.__contains__, found[0].spellings), None)):
            fix = f"Remove it, and set `{candidate.engine.own_flags[own]}` instead."
            yield OWNED.refuse(f"To {candidate.engine_label}, {flag} is {own}, which Hostler passes.", fix, key)
        elif "." not in flag or flag in found[0].spellings:
            words = [attached, *values] if equals else values
            yield from _count(flag, words, found[0], parsed, key)
            if found[0].arity != "0":
                for value in words:
                    yield from _value(candidate, flag, value, found[0], parsed, key)
        elif not values and not equals:
            yield VALUES.refuse(
                f"{flag} sets a key of a flag's JSON, so it needs a value.", 'Write "true" in quotes.', key
            )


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
        fix = near or "Remove it, or pin a version that has it."
        yield UNKNOWN.refuse(f"{candidate.engine_label} has {'removed the' if found else 'no'} flag {flag}.", fix, key)


def _count(flag: str, values: Sequence[str], option: Option, parsed: bool, key: KeyPath) -> Iterator[Verdict]:
    arity = option.arity
    if arity == "0" and values:
        say = VALUES.refuse if parsed or values[0].lower() in _TRUTHS else VALUES.warn
        yield say(f"{flag} takes no value, and is given {values[0]!r}.", "Write true or false, without quotes.", key)
    elif not values and (arity not in ("0", "?", "*", "...") or (arity == "?" and option.choices and not parsed)):
        say = VALUES.refuse if parsed or (arity != "?" and (option.kind or option.choices)) else VALUES.warn
        wanted = f"one of {', '.join(option.choices)}" if option.choices else _NOUNS.get(option.kind, "its value")
        yield say(f"{flag} needs a value, and `true` passes none.", f"Write {wanted}.", key)
    elif parsed and values and (arity.isdigit() or arity == "?") and len(values) != int(arity.replace("?", "1")):
        count = "one value" if arity in ("1", "?") else f"{arity} values"
        fix = "If it takes a list as one word, write that as a string."
        yield VALUES.refuse(f"{flag} takes {count}, and is given {len(values)}.", fix, key)


def _value(
    candidate: Candidate, flag: str, value: str, option: Option, parsed: bool, key: KeyPath
) -> Iterator[Verdict]:
    if parsed and value in _NOTHING:
        return
    if not _is_a(option.kind, value):
        evidence = f"{flag} takes {_NOUNS[option.kind]}, not {value!r}."
        if option.kind == "number":
            yield TYPE.warn(f"{evidence} The engine may read it as 0, or stop at the first letter.", "Use digits.", key)
        else:
            yield TYPE.refuse(evidence, "Correct it.", key)
    elif option.choices and (str(int(value)) if option.kind == "int" else value) not in option.choices:
        # llama.cpp's [on|off|auto] takes other words for on and off too.
        loose = not parsed and option.arity == "?"
        if not (loose and value in (*_TRUTHS, "-1")):
            choices = [choice for choice in option.choices if choice != "None"]
            fix = f"{did_you_mean(value, choices).strip()} Its choices are {', '.join(choices)}.".lstrip()
            say = CHOICE.warn if loose else CHOICE.refuse
            yield say(f"{candidate.engine_label} does not take {value!r} for {flag}.", fix, key)


def _is_a(kind: str, value: str) -> bool:
    if kind == "size":
        return bool(re.match(r"\s*([-+]?[\d.]|auto\s*$)", value, re.IGNORECASE))
    if kind not in _NOUNS or (kind == "number" and value in ("auto", "all")):
        return True
    try:
        int(value) if kind == "int" else float(value)
    except ValueError:
        return False
    return True
