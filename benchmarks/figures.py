"""What a benchmark reports, as a Markdown table that can go straight into the docs."""

import os
import platform
import re
import statistics
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    target: str = ""
    met: bool | None = None


def seconds(name, samples):
    return Figure(name, f"{statistics.median(samples):.2f} s ({min(samples):.2f} to {max(samples):.2f})")


def at_least(name, value, limit, unit):
    return Figure(name, f"{value:.2f} {unit}", f"at least {limit:g}", value >= limit)


def at_most(name, value, limit, unit):
    return Figure(name, f"{value:.2f} {unit}", f"at most {limit:g}", value <= limit)


def under(name, value, limit, unit):
    return Figure(name, f"{value:.2f} {unit}", f"under {limit:g}", value < limit)


def table(figures):
    verdicts = {True: "yes", False: "NO", None: ""}
    rows = [("Figure", "Measured", "Target", "Met")]
    rows += [(figure.name, figure.value, figure.target, verdicts[figure.met]) for figure in figures]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}"
    )
