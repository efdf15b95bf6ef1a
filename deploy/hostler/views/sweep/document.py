"""A sweep's ranking as JSON."""

from typing import Any

from . import table
from .ranking import Place, Ranking


def of(ranking: Ranking, error: str | None) -> dict[str, Any]:
    trials, winner = [place for place in ranking.places if place.row.is_trial], ranking.winner
    return {
        "host": ranking.results.host,
        "service": ranking.results.service,
        "by": ranking.by.name,
        "trials": [_of_place(ranking, place) for place in trials if place.row.result],
        "not_reached": [_values(place) for place in trials if place.row.result is None],
        "declared": ranking.baseline and {**_of_place(ranking, ranking.baseline), "drift": ranking.drift},
        "winner": winner
        and {"values": _values(winner), "runs_now": winner.row.is_baseline, "yaml": table.yaml_of(ranking, winner)},
        "error": error,
    }


def _values(place: Place) -> dict[str, Any] | None:
    return dict(place.row.variant.values) if place.row.variant else None


def _of_place(ranking: Ranking, place: Place) -> dict[str, Any]:
    row, result, measurement, baseline = place.row, place.row.result, place.row.measurement, ranking.baseline
    assert result is not None
    can_compare = baseline and baseline.value and place.value and not row.is_baseline
    return {
        "values": _values(place),
        "result": result["result"],
        "figures": measurement["points"][-1]["figures"] if measurement else {},
        "release": row.release,
        "origins": list(row.origins),
        "runs_now": row.is_baseline,
        "rank": place.rank,
        "noise": place.noise,
        "within_noise_of_declared": place.is_within_noise_of(baseline) if baseline and can_compare else None,
        "answers_changed": None if place.changed_answers is None else bool(place.changed_answers),
        "misses": list(dict.fromkeys(place.misses + place.unknowns)),
        "ready_seconds": result["ready_seconds"],
        "error": " ".join(filter(None, [result["error"], row.cause])) or None,
        "log": result["log"],
        "measurement": measurement,
    }
