"""A sweep's ranking as a picture, through matplotlib, which is optional."""

import os
from pathlib import Path

from ...console import terminal
from ...errors import HostlerError, Invalid
from . import table
from .ranking import Place, Ranking

_FORMATS = (".png", ".svg", ".pdf")
_WINNER, _BASELINE, _OTHERS = "tab:green", "tab:gray", "tab:blue"
_WIDTH_INCHES, _ROW_INCHES, _MARGIN_INCHES = 9, 0.45, 1.4
_MOST_LABEL_CHARACTERS = 60


def require_possible(path: Path) -> None:
    """Before the sweep, which is too dear to repeat for its plot."""
    if path.suffix.lower() not in _FORMATS:
        raise Invalid(f"--plot {path}: the name has to end in one of {', '.join(_FORMATS)}.")
    if not (path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)):
        raise Invalid(f"--plot {path} cannot be written. Name a file in a folder that exists and is yours.")
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise Invalid("--plot needs matplotlib. Install it beside Hostler: pip install matplotlib") from None


def write(ranking: Ranking, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    places = ranking.in_order
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(figsize=(_WIDTH_INCHES, _MARGIN_INCHES + _ROW_INCHES * len(places)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(
            range(len(places)),
            [place.value or 0 for place in places],
            xerr=list(zip(*map(_whiskers, places), strict=True)),
            color=[
                _WINNER if each is ranking.winner else _BASELINE if each.row.is_baseline else _OTHERS for each in places
            ],
        )
        labels = [terminal.one_line(table.label(each.row), _MOST_LABEL_CHARACTERS) for each in places]
        axes.set_yticks(range(len(places)), labels)
        axes.invert_yaxis()
        axes.bar_label(bars, [_caption(ranking, place) for place in places], padding=4)
        axes.margins(x=0.35)
        axes.set_xlim(left=0)
        axes.set_xlabel("tokens/s: more is better" if ranking.by.is_rate else "seconds: less is better")
        figure.suptitle(terminal.one_line(table.heading(ranking)))
        try:
            figure.savefig(path)
        except OSError as error:
            raise HostlerError(f"--plot {path} cannot be written: {error.strerror}.") from None


def _whiskers(place: Place) -> tuple[float, float]:
    value, factor = place.value or 0, 1 + (place.noise or 0)
    return value - value / factor, value * factor - value


def _caption(ranking: Ranking, place: Place) -> str:
    if not place.value:
        return place.row.result["result"] if place.row.result else "not reached"
    remarks = {
        "runs now": place.row.is_baseline,
        "other answers": place.changed_answers,
        "cannot win": not place.passes,
    }
    return ", ".join([ranking.by.in_words(place.value), *(remark for remark, holds in remarks.items() if holds)])
