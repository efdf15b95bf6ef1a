"""`hostler bench`: a table for each service, with its previous measurement under each row."""

import time
from collections.abc import Iterator, Mapping, Sequence

from ..console import terminal
from ..shared.sizes import amount
from ..shared.types.measurements import BenchReport, FigureName, KeptMeasurement, Point
from .figures import FIGURES, Figure

_TITLES = (
    "PROMPT", "AT ONCE", "REQUESTS", "ERRORS",
    "PREFILL/S", "DECODE/S", "THROUGHPUT/S", "FIRST TOKEN", "P95", "BETWEEN TOKENS", "P95",
)  # fmt: skip
_MOST_LISTED = 10


def show(hosts: Mapping[str, Mapping[str, BenchReport]]) -> None:
    reports = [(f"{host}: {name}", report) for host, services in hosts.items() for name, report in services.items()]
    for title, report in reports:
        if report["measurement"]:
            _show_one(title, report["measurement"], report["previous"])
            terminal.say()
    if any(point["figures"] for _, each in reports if each["measurement"] for point in each["measurement"]["points"]):
        terminal.say(
            "Rates are in tokens. Decode is for one request, and throughput for all. ± is a 95% interval.", "dim"
        )
    for title, report in reports:
        if report["result"] == "skipped":
            terminal.tell(terminal.one_line(f"{title} is not measured. {report['reason']}"), "yellow")
        elif report["reason"]:
            terminal.tell(terminal.one_line(f"{title}: {report['reason']}"), "red")


def _show_one(title: str, measurement: KeptMeasurement, previous: KeptMeasurement | None) -> None:
    terminal.say(f"{title}, release {measurement['release']}: {_describe(measurement)}", "bold")
    terminal.table(_TITLES, list(_rows(measurement, previous)))
    if previous:
        terminal.say(
            f"Before: release {previous['release']}, on {_when(previous)}. A * marks a change beyond both spreads."
        )
    for line in _peak(measurement):
        terminal.say(line)
    for note in measurement["notes"]:
        terminal.say(terminal.one_line(note), "yellow")
    for error in dict.fromkeys(point["first_error"] for point in measurement["points"] if point["first_error"]):
        terminal.say(terminal.one_line(f"A request failed: {error}"), "red")


def show_kept(hosts: Mapping[str, Mapping[str, Sequence[KeptMeasurement]]]) -> None:
    """For `hostler history`. The JSON has all that were kept."""
    for host, services in hosts.items():
        for name, kept in services.items():
            rows, notes = [], []
            for measurement in kept[-_MOST_LISTED:]:
                own = list(_rows(measurement, None))
                rows += [[_when(measurement), measurement["release"], *own[0]], *(["", "", *row] for row in own[1:])]
                notes += [*[[]] * (len(own) - 1), _about(measurement)]
            if rows:
                which = f"the last {_MOST_LISTED} of {len(kept)} " if len(kept) > _MOST_LISTED else ""
                terminal.say(f"\n{host}: {name}: {which}measurements", "bold")
                terminal.table(["WHEN", "RELEASE", *_TITLES], rows, notes=notes)


def _about(measurement: KeptMeasurement) -> list[str]:
    return terminal.wrapped([_describe(measurement), *_peak(measurement), *measurement["notes"]])


def _when(measurement: KeptMeasurement) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(measurement["time"]))


def _peak(measurement: KeptMeasurement) -> list[str]:
    peaks = [f"{amount(size)} on {pci}" for pci, size in measurement["peak_vram"].items()]
    return [f"Peak VRAM: {', '.join(peaks)}."] if peaks else []


def _describe(measurement: KeptMeasurement) -> str:
    load = measurement["load"]
    prompts = f"the file's prompts ({load['prompts_digest']})" if load["prompts_digest"] else "synthetic prompts"
    generates = any("decode_tokens_per_second" in each["figures"] for each in measurement["points"])
    answers = f", answers of up to {load['output_tokens']} tokens" if generates else ""
    return f"{prompts}{answers}, {'with' if load['uses_prefix_cache'] else 'without'} the prefix cache"


def _rows(measurement: KeptMeasurement, previous: KeptMeasurement | None) -> Iterator[list[str]]:
    earlier = {(each["prompt_tokens"], each["concurrency"]): each for each in (previous["points"] if previous else [])}
    for point in measurement["points"]:
        before = earlier.get((point["prompt_tokens"], point["concurrency"]))
        yield [str(point["prompt_tokens"] or "file"), str(point["concurrency"]), *_cells(point, before)]
        if before and before["figures"]:
            yield ["", "before", *_cells(before, None)]


def _cells(point: Point, before: Point | None) -> list[str]:
    figures = [_cell(each, point) + "*" * _differs(each.name, point, before) for each in FIGURES.values()]
    return [str(point["requests"]), str(point["errors"]), *figures]


def _cell(figure: Figure, point: Point) -> str:
    if (value := point["figures"].get(figure.name)) is None:
        return "-"
    text = figure.in_words(value).removesuffix(" tokens/s")
    if figure.name not in point["spread"]:
        return text
    low, high = point["spread"][figure.name]
    return f"{text} ±{max((high - low) / 2 / value, 0.01):.0%}"


def _differs(name: FigureName, point: Point, before: Point | None) -> bool:
    if not (before and name in point["spread"] and name in before["spread"]):
        return False
    (low, high), (earlier_low, earlier_high) = point["spread"][name], before["spread"][name]
    return low > earlier_high or high < earlier_low
