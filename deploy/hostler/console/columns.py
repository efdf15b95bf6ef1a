"""Tables that keep to a width and cut nothing off."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from . import terminal

GAP = "  "
_NARROWEST = 4


class Line(NamedTuple):
    text: str
    style: str | None = None


def _plain(text: str) -> str:
    """A graph's leading spaces are part of it."""
    return terminal.printable(text).replace("\n", " ").replace("\t", " ")


def natural_widths(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(cell_len(_plain(cell)) for cell in column) for column in zip(*rows, strict=True)]


def span(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def fitted_widths(rows: Sequence[Sequence[str]], yielding: Collection[int], width: int) -> list[int]:
    """The widest of the `yielding` columns gives way, each time to its next widest cell."""
    sizes = [{cell_len(_plain(cell)) for cell in column} for column in zip(*rows, strict=True)]
    while span([max(each) for each in sizes]) > width:
        shrinkable = [sizes[index] for index in yielding if len(sizes[index]) > 1]
        if not shrinkable:
            break
        widest = max(shrinkable, key=max)
        widest.remove(max(widest))
    return [max(each) for each in sizes]


def row(cells: Sequence[str], widths: Sequence[int], width: int, to_the_right: Collection[int] = ()) -> list[str]:
    """After a cell that is wider than its column, the row goes on in the next line, as in `df`."""
    lines, start = [""], 0
    for index, (cell, room) in enumerate(zip(map(_plain, cells), widths, strict=True)):
        if cell:
            at = start + (room - cell_len(cell) if index in to_the_right else 0)
            if lines[-1] and cell_len(lines[-1]) + len(GAP) > at:
                lines.append("")
            lines[-1] += " " * (at - cell_len(lines[-1])) + cell
        start += room + len(GAP)
    return [piece for line in lines for piece in chop_cells(line.rstrip(), width)]


def flow(pieces: Iterable[str], width: int, between: str = GAP) -> list[str]:
    """Indented lines, which break between pieces where they can."""
    lines: list[str] = []
    room = max(width - len(GAP), _NARROWEST)
    for piece in map(_plain, pieces):
        if lines and cell_len(lines[-1] + between + piece) <= room:
            lines[-1] += between + piece
        elif cell_len(piece) > room and " " in piece:
            lines += [line.removeprefix(GAP) for line in flow(piece.split(), width, " ")]
        else:
            lines += chop_cells(piece, room)
    return [GAP + line for line in lines]
