"""The engines. Each folder here, other than `api`, is one engine. It is found by its name, and loaded when needed."""

import importlib
import pkgutil

from .api.engine import Engine

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "api")


def find(name: str) -> Engine | None:
    engine: Engine | None = importlib.import_module(f".{name}", __name__).ENGINE if name in NAMES else None
    return engine


def named(name: str | None) -> Engine:
    """For a service that has been validated."""
    engine = find(name or "")
    assert engine is not None
    return engine
