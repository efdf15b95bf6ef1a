"""A sweep's ranking for people: a table with bars, what went wrong, and the winner's YAML."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ...config import layers, yaml_writer
from ...console import graphs, terminal
from ...errors import HostlerError
from ...run.sweep.experiment import Row
from ...shared.sizes import amount
from ..figures import FIGURES
from .ranking import Place, Ranking, value_of

_BAR_LENGTH = 16
_LOG_LINES = 5
_QUOTED_CHARACTERS = 30
_BESIDE = ("decode", "prefill", "first-token-p95")


def label(row: Row) -> str:
    return str(row.variant) if row.variant else "what runs"


def heading(ranking: Ranking) -> str:
    text = f"{ranking.results.service} on {ranking.results.host}, by {ranking.by.word}"
    measurement = next((place.row.measurement for place in ranking.places if place.row.measurement), None)
    if measurement is None:
        return f"{ranking.results.service} on {ranking.results.host}"
    point = measurement["points"][-1]
    prompts = f"prompts of {point['prompt_tokens']} tokens" if point["prompt_tokens"] else "the file's prompts"
    return f"{text}, with {prompts}, {point['concurrency']} at a time"


def show(ranking: Ranking) -> None:
    terminal.say(heading(ranking), "bold")
    rows = [_cells(ranking, place) for place in ranking.in_order]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    notes = [terminal.wrapped(_notes(ranking, each)) for each in ranking.in_order]
    terminal.table(titles, [[row[title] for title in titles] for row in rows], notes=notes)
    for row in (place.row for place in ranking.in_order):
        if row.result and row.result["log"]:
            terminal.complain(HostlerError(f"The log of {label(row)} ends:", row.result["log"][-_LOG_LINES:]))
    if ranking.drift is not None:
        terminal.say(f"What runs differed from itself by {ranking.drift:.1%}, before the trials and after them.")


def _cells(ranking: Ranking, place: Place) -> dict[str, str]:
    row, by = place.row, ranking.by
    keys = next(each.row.variant.values for each in ranking.places if each.row.variant)
    cells = {"RANK": str(place.rank or "")}
    cells |= {key: yaml_writer.flow(row.variant.values[key]) if row.variant else "?" for key in keys}
    cells["RESULT"] = row.result["result"] if row.result else "not reached"
    cells[by.word.upper()] = by.in_words(place.value) if place.value else ""
    cells["NOISE"] = f"{place.noise:.0%}" if place.noise else ""
    longest = max(each.value or 0 for each in ranking.places)
    length = max(round(_BAR_LENGTH * place.value / longest), 1) if place.value else 0
    cells[""] = graphs.levels_for(sys.stdout.encoding)[-1] * length
    cells["CHANGE"] = _change(place, ranking.baseline)
    for figure in (FIGURES[word] for word in _BESIDE if word != by.word):
        value = value_of(row.measurement, figure)
        cells[figure.word.upper()] = figure.in_words(value) if value else ""
    vram = sum(row.measurement["peak_vram"].values()) if row.measurement else 0
    return {**cells, "PEAK VRAM": amount(vram) if vram else ""}


def _change(place: Place, baseline: Place | None) -> str:
    if place.row.is_baseline:
        return "runs now"
    if not (baseline and baseline.value and place.value):
        return ""
    return "noise" if place.is_within_noise_of(baseline) else f"{place.value / baseline.value - 1:+.0%}"


def _notes(ranking: Ranking, place: Place) -> Iterator[str]:
    row = place.row
    if row.result and row.result["error"]:
        yield from row.result["error"].splitlines()
    if row.cause:
        yield row.cause
    if place.value and place.noise is None:
        yield f"It gave too few samples to tell the noise of its {ranking.by.word}. Raise --seconds."
    if place.rank and (leader := next(each for each in ranking.in_order if each.rank == place.rank)) is not place:
        yield f"Within the noise of {label(leader.row)}."
    if place.changed_answers:
        own, known = place.changed_answers[0]
        parting = next(index for index, (one, other) in enumerate(zip(own, known, strict=False)) if one != other)
        start = max(parting - _QUOTED_CHARACTERS // 3, 0)
        quotes = [repr(text[start : start + _QUOTED_CHARACTERS]) for text in (own, known)]
        yield f"Its answers differ from those of what runs, as in {quotes[0]} for {quotes[1]}."
    yield from (
        f"It cannot win: {miss}" + ("" if miss.endswith(".") else ".")
        for miss in dict.fromkeys(place.misses + place.unknowns)
    )
    yield from row.measurement["notes"] if row.measurement else ()


def show_winner(ranking: Ranking) -> None:
    """All that it prints can be pasted into a file of group data."""
    winner = ranking.winner
    if winner is None:
        return terminal.say("No trial can win.", "yellow")
    terminal.say()
    for remark in [_verdict(ranking, winner), *_cautions(ranking, winner)]:
        terminal.say(f"# {terminal.one_line(remark)}")
    for line in yaml_of(ranking, winner).splitlines():
        terminal.say(line)


def _verdict(ranking: Ranking, winner: Place) -> str:
    word = ranking.by.word
    if winner.row.is_baseline:
        return f"What runs wins: no trial is better by {word} beyond the noise."
    if sum(place.rank == 1 for place in ranking.places) > 1:
        return (
            f"The best by {word}, though within the noise of the next. To keep it, put this in your config and apply."
        )
    return f"The best by {word}. To keep it, put this in your config and apply."


def _cautions(ranking: Ranking, winner: Place) -> Iterator[str]:
    if winner.row.variant is None:
        yield "The config differs from it. `hostler diff` says how."
    elif not winner.row.is_baseline:
        if winner.changed_answers:
            yield "Its answers differ from those of what runs. Judge them before you apply it."
        for section in layers.replaced_whole(winner.row.variant.nested()):
            yield f"This is its whole `{section}`. Leave none of your other keys in that."
        yield from (f"It was measured with {origin}." for origin in winner.row.origins)
        if ranking.results.has_overrides:
            yield "It was measured with your --data too."


def yaml_of(ranking: Ranking, winner: Place) -> str:
    if winner.row.variant is None:
        return ""
    config = {"services": {ranking.results.service: winner.row.variant.nested()}}
    return "".join(f"{line}\n" for line in _block(config))


def _block(mapping: Mapping[str, Any]) -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield f"{yaml_writer.flow(key)}:"
            yield from (f"  {line}" for line in _block(value))
        else:
            yield f"{yaml_writer.flow(key)}: {yaml_writer.flow(value)}"
