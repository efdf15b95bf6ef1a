"""Tells from a deploy's imports whether it can use Hostler, since pyinfra connects before it runs a deploy.

A wrong no costs little: Hostler then comes in with its first operation, as it does with no `config.py`.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

_PUBLIC = ("hostler.operations", "hostler.facts")


def may_use_hostler(words: Sequence[str]) -> bool:
    """`words` follow the inventory on pyinfra's command line. It has imported an operation or a fact that they name."""
    if any(module in sys.modules for module in _PUBLIC):
        return True
    files = [Path(word) for word in words] if all(word.endswith(".py") for word in words) else []
    for file in files:  # It grows on the way.
        for node in _nodes(file):
            modules = list(_imported(node, file))
            included = _included(node, file)
            if included is None or any(module.partition(".")[0] == "hostler" for module in modules):
                return True
            files += {path for path in [*included, *_files_of(modules)] if path.is_file()} - set(files)
    return False


def _nodes(file: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):  # pyinfra will report it.
        return iter(())


def _imported(node: ast.AST, file: Path) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = file.parts[: -node.level] if node.level else ()
        yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)


def _files_of(modules: Sequence[str]) -> Iterator[Path]:
    """Where the project itself would have them, and their packages."""
    for parts in (module.split(".") for module in modules):
        for end in range(1, len(parts) + 1):
            yield from (Path(*parts[: end - 1], f"{parts[end - 1]}.py"), Path(*parts[:end], "__init__.py"))


def _included(node: ast.AST, file: Path) -> list[Path] | None:
    """The files that a `local.include` may mean. None if its name is computed."""
    match node:
        case ast.Call(ast.Attribute(attr="include") | ast.Name("include"), arguments, keywords):
            match [*arguments, *(keyword.value for keyword in keywords)]:
                case [ast.Constant(str(name)), *_]:
                    return [Path(name), file.parent / name]
            return None
    return []
