"""`hostler diff`: what differs between two releases of a service. Hosts with the same answer share it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..console import terminal
from ..console.columns import Line
from ..plan import declared, diffs
from ..plan.changes import wording
from ..plan.changes.difference import Difference
from ..release.assembly import UNKNOWN_ID
from ..run.fleet.release_pairs import Pair
from ..run.report.plans import DIFF_STYLES
from ..shared.concealing import conceal
from ..shared.types.releases import Release


@dataclass(frozen=True)
class Answer:
    pair: Pair
    # What the two sides are called, besides their editions.
    titles: tuple[str, str]
    differences: list[Difference]
    # Of the unit and the entrypoint.
    diff: str


def answer(pair: Pair, asked: int) -> Answer:
    """`asked` is how many releases were named."""
    titles = (("installed", "config"), ("named", "installed"), ("first", "second"))[asked]
    if not (pair.old and pair.new):
        return Answer(pair, titles, [], "")
    variables = dict.fromkeys([*pair.old["secrets"], *pair.new["secrets"]])
    diff = conceal(diffs.without(declared.difference(pair.old, pair.new, titles), variables), pair.secret_values)
    return Answer(pair, titles, wording.between(pair.old, pair.new, pair.secret_values), diff)


def as_json(found: Answer) -> dict[str, Any]:
    def side(release: Release | None) -> dict[str, str | None] | None:
        if release is None:
            return None
        return {"release": None if release["id"] == UNKNOWN_ID else release["id"], "edition": release["edition"]}

    return {
        "old": side(found.pair.old),
        "new": side(found.pair.new),
        "changes": [asdict(each) for each in found.differences],
        "notes": found.pair.notes,
        "diff": found.diff,
    }


def show(hosts: Mapping[str, Mapping[str, Answer]], with_diff: bool) -> None:
    alike: dict[tuple[Line, ...], list[str]] = {}
    for host, services in hosts.items():
        lines = (line for name, found in services.items() for line in _lines(name, found, with_diff))
        alike.setdefault(tuple(lines), []).append(host)
    for block, names in alike.items():
        for line in [Line(", ".join(names), "bold"), *block] if block else ():
            terminal.say(line.text, line.style)


def _lines(name: str, found: Answer, with_diff: bool) -> Iterator[Line]:
    """They hold no release's name, which would keep hosts apart."""
    old, new = found.pair.old, found.pair.new
    if not (old and new):
        yield Line(f"  {name}: nothing to compare")
    elif found.differences:
        sides = (f"edition {each['edition']} ({title})" for each, title in zip((old, new), found.titles, strict=True))
        yield Line(f"  {name}: {' -> '.join(sides)}")
        yield from (Line(f"    {each.words}", "yellow") for each in found.differences)
    else:
        yield Line(f"  {name}: no difference, edition {new['edition']}", "green")
    yield from (Line(f"    {note}", "dim") for note in found.pair.notes)
    if with_diff:
        yield from (Line(f"      {line}", DIFF_STYLES.get(line[:1])) for line in found.diff.split("\n") if line)
