"""`hostler bench`: a table for each service, with its previous measurement under each row."""

import time
from collections.abc import Iterator, Mapping

from ..console import terminal
from ..shared.sizes import amount
from ..shared.types.measurements import BenchReport, FigureName, KeptMeasurement, Point
from .figures import FIGURES, Figure

_TITLES = ("PREFILL/S", "DECODE/S", "THROUGHPUT/S", "FIRST TOKEN", "P95", "BETWEEN TOKENS", "P95")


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
    terminal.table(["PROMPT", "AT ONCE", "REQUESTS", "ERRORS", *_TITLES], list(_rows(measurement, previous)))
    if previous:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(previous["time"]))
        terminal.say(f"Before: release {previous['release']}, on {when}. A * marks a change beyond both spreads.")
    if peaks := measurement["peak_vram"]:
        terminal.say(f"Peak VRAM: {', '.join(f'{amount(size)} on {pci}' for pci, size in peaks.items())}.")
    for note in measurement["notes"]:
        terminal.say(terminal.one_line(note), "yellow")
    for error in dict.fromkeys(point["first_error"] for point in measurement["points"] if point["first_error"]):
        terminal.say(terminal.one_line(f"A request failed: {error}"), "red")


def _describe(measurement: KeptMeasurement) -> str:
    load = measurement["load"]
    prompts = f"the file's prompts ({load['prompts_digest']})" if load["prompts_digest"] else "synthetic prompts"
    return f"{prompts}, {'with' if load['uses_prefix_cache'] else 'without'} the prefix cache"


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
