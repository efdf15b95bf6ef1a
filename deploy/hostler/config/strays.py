"""Files in group_data that no host gets, which are probably misnamed."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from .problems import did_you_mean
from .project import Member


def notes(root: Path, inventory: Path, members: Iterable[Member]) -> Iterator[str]:
    if not inventory.is_file():
        return
    names = {"all", *(name for member in members for name in (member.name, *member.groups))}
    files = [path for path in sorted((root / "group_data").glob("*")) if path.suffix.lower() in (".yaml", ".yml")]
    unmatched = [path for path in files if path.stem not in names and not path.name.startswith(".")]
    if not unmatched:
        return
    others = [path for path in inventory.parent.glob("*.py") if path.name != inventory.name]
    known = names.union(*map(_names_in, others))
    for path in unmatched:
        if path.stem not in known:
            hint = did_you_mean(path.stem, names) or " Name it after a host, or after a list in the inventory."
            yield f"group_data/{path.name} matches no host or group of any inventory, so it is not read.{hint}"


def _names_in(inventory: Path) -> set[str]:
    """Parses the inventory instead of running it, because it was not selected and might contact a server."""
    try:
        nodes = list(ast.walk(ast.parse(inventory.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return set()
    groups = {node.id for node in nodes if isinstance(node, ast.Name)}
    return groups | {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
