"""Trims the interpreter's own overhead, which is a large share of a drift check."""

import atexit
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


def collect_less_garbage() -> None:
    """For commands only. Imports make many objects and hardly any garbage, and the exit frees everything."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@cache
def _scan(entry_points: Callable[[], Any]) -> Any:
    return entry_points()


@contextmanager
def without_invoke() -> Iterator[None]:
    """paramiko imports this large package if it can. The `hostler` command imports paramiko, and never uses it."""
    hidden = {} if "invoke" in sys.modules else {"invoke": None}
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def one_scan_for_plugins() -> Iterator[None]:
    """Each look for plugins reads every package's metadata. gevent looks often as it patches, and so does pyinfra."""
    from importlib import metadata

    original = metadata.entry_points

    def entry_points(**selection: Any) -> Any:
        return _scan(original).select(**selection)

    metadata.entry_points = entry_points
    try:
        yield
    finally:
        metadata.entry_points = original
