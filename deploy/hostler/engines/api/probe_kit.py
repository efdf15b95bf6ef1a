"""Runs inside an image, as the start of an engine's `probe_script`. Standard library only.

The script ends by calling `report` with a function for each thing that it can find out.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import shutil
from collections.abc import Callable, Iterable
from typing import Any


def describe(parser: argparse.ArgumentParser) -> dict[str, list[str]]:
    """In the form of `ProbeDetails.options`."""
    options = {}
    for action in parser._actions:
        if action.option_strings:
            # A converter of the engine's own may turn other words into a choice.
            literal = action.type in (None, str, int) and not isinstance(action.choices, range)
            choices = [str(choice) for choice in action.choices or ()] if literal else []
            options[" ".join(action.option_strings)] = ["0" if action.nargs == 0 else "*", "", *choices]
    return options


def packages(*names: str) -> list[str]:
    """Those that are installed, without importing them."""
    return [name for name in names if importlib.util.find_spec(name)]


def programs(*names: str) -> list[str]:
    return [name for name in names if shutil.which(name)]


def report(
    parser: Callable[[], argparse.ArgumentParser],
    architectures: Callable[[], Iterable[str]] = list,
    features: Callable[[], Iterable[str]] = list,
) -> None:
    """Each part may fail alone: engines move their internals about."""
    parts: dict[str, Callable[[], Any]] = {
        "options": lambda: describe(parser()),
        "architectures": lambda: sorted(architectures()),
        "features": lambda: sorted(features()),
    }
    found = {}
    for name, find in parts.items():
        try:
            found[name] = find()
        except (Exception, SystemExit):
            continue
    print("\n@hostler-probe " + json.dumps(found), flush=True)
