"""Ranks a sweep's rows by one figure, and says which differences are only noise."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import Exit
from ...run.sweep.experiment import Results, Row
from ...shared.types.measurements import Measurement
from ..figures import FIGURES, Figure

# A narrow interval says nothing about the next start of the same release, so no figure is trusted beyond this.
_LEAST_NOISE = 0.03
# For a figure with too few samples. A very slow setting gives few, and has to be found all the same.
_ASSUMED_NOISE = 0.25


@dataclass(frozen=True)
class Goal:
    # None leaves it to the load.
    by: Figure | None = None
    # A floor for a rate, and a ceiling for a time.
    limits: Mapping[Figure, float] = field(default_factory=dict)
    same_answers: bool = False


@dataclass(eq=False)
class Place:
    row: Row
    value: float | None = None
    # It may really be `1 + noise` times as much, or as little. None if there were too few samples to tell.
    noise: float | None = None
    # What stands in for it then.
    assumed_noise: float = _ASSUMED_NOISE
    # Those within the noise of the best among them share its rank.
    rank: int | None = None
    # Why it cannot win, though it was measured.
    misses: list[str] = field(default_factory=list)
    # What keeps it from being judged.
    unknowns: list[str] = field(default_factory=list)
    # The answers that differ from those of what runs, each with that one's. None if there is nothing to compare.
    changed_answers: list[tuple[str, str]] | None = None

    @property
    def passes(self) -> bool:
        return self.row.measurement is not None and not self.misses and not self.unknowns

    def is_within_noise_of(self, other: "Place") -> bool:
        lower, higher = sorted([self.value or 0, other.value or 0])
        # Independent errors add as the sides of a right angle do.
        reach = math.hypot(*(math.log1p(each.noise or each.assumed_noise) for each in (self, other)))
        return higher <= lower * math.exp(reach)


class Ranking:
    def __init__(self, results: Results, goal: Goal) -> None:
        self.results, self.goal = results, goal
        measurements = [row.measurement for row in results.rows if row.measurement]
        self.by = goal.by or _usual_figure(measurements)
        self._before = next((row.measurement for row in results.rows if row.is_baseline), None)
        # In the order of the rows.
        self.places = [self._place(row) for row in results.rows]
        self.baseline = next((place for place in self.places if place.row.is_baseline), None)
        self.in_order = sorted(self.places, key=self._position)
        self._give_noises()
        self._give_ranks()

    @property
    def winner(self) -> Place | None:
        """What runs wins a tie, since a change has to be worth its restart."""
        passing = [place for place in self.in_order if place.passes]
        if self.baseline is None or not self.baseline.passes:
            return next(iter(passing), None)
        ahead = passing[: passing.index(self.baseline)]
        return next((place for place in ahead if not place.is_within_noise_of(self.baseline)), self.baseline)

    @property
    def exit_code(self) -> Exit:
        trials = [place for place in self.places if place.row.is_trial]
        if any(place.passes for place in trials):
            return Exit.OK
        is_any_bad = any(each.misses or (each.row.result and each.row.result["result"] == "failed") for each in trials)
        return Exit.FAILED if is_any_bad else Exit.NO_VERDICT

    @property
    def drift(self) -> float | None:
        """By how much what runs differed from itself, before the trials and after them."""
        first, second = (value_of(each, self.by) for each in (self._before, self.results.baseline_again))
        return max(first, second) / min(first, second) - 1 if first and second else None

    def _place(self, row: Row) -> Place:
        place, measurement = Place(row), row.measurement
        if measurement is None:
            return place
        place.value = value_of(measurement, self.by)
        if self._before and not row.is_baseline:
            place.changed_answers = _changed_answers(measurement, self._before, self.results.baseline_again)
        place.misses = _misses(measurement, self.goal.limits)
        if self.goal.same_answers and place.changed_answers:
            place.misses.append("its answers differ")
        elif self.goal.same_answers and place.changed_answers is None and not row.is_baseline:
            place.unknowns.append("there are no answers of what runs to compare with its own")
        if place.value is None:
            place.unknowns.append(f"its {self.by.word} could not be measured")
        return place

    def _position(self, place: Place) -> tuple[bool, bool, float]:
        value = place.value or 0
        return place.value is None, not place.passes, -value if self.by.is_rate else value

    def _give_noises(self) -> None:
        measured = [place for place in self.places if place.value]
        widths = {place: _width_of_interval(place.row.measurement, self.by) for place in measured}
        known = [width for width in widths.values() if width is not None]
        # One interval can be narrow by luck, but all rows were measured on one host.
        usual, widening = statistics.median(known or [0]), _widening(comparisons=max(len(measured) - 1, 1))
        for place, width in widths.items():
            noise = max(math.expm1(max(width or 0, usual) * widening), self.drift or 0, _LEAST_NOISE)
            if width is None:
                place.assumed_noise = max(noise, _ASSUMED_NOISE)
            else:
                place.noise = noise

    def _give_ranks(self) -> None:
        leader: Place | None = None
        for number, place in enumerate((each for each in self.in_order if each.passes), start=1):
            if leader is None or not place.is_within_noise_of(leader):
                leader, place.rank = place, number
            place.rank = leader.rank


def value_of(measurement: Measurement | None, figure: Figure) -> float | None:
    """At the heaviest load: the longest prompts, and the most at a time."""
    return measurement["points"][-1]["figures"].get(figure.name) if measurement else None


def _width_of_interval(measurement: Measurement | None, figure: Figure) -> float | None:
    """To one side of the figure, as the logarithm of a ratio."""
    value = value_of(measurement, figure)
    ends = measurement["points"][-1]["spread"].get(figure.name) if measurement else None
    return math.log(ends[1] / value) if ends and value else None


def _widening(comparisons: int) -> float:
    """The best of many equal rows is ahead by chance. So all comparisons share the 5% of one (Bonferroni)."""
    deviations = statistics.NormalDist().inv_cdf
    return deviations(1 - 0.025 / comparisons) / deviations(1 - 0.025)


def _usual_figure(measurements: Sequence[Measurement]) -> Figure:
    """One client feels the decode speed. With several, or with nothing to decode, the total counts."""
    decode = FIGURES["decode"]
    is_alone = all(each["points"][-1]["concurrency"] == 1 for each in measurements)
    return decode if is_alone and any(value_of(each, decode) for each in measurements) else FIGURES["throughput"]


def _misses(measurement: Measurement, limits: Mapping[Figure, float]) -> list[str]:
    """Errors and limits count at every load."""
    points, misses = measurement["points"], []
    if errors := sum(point["errors"] for point in points):
        first = next(point["first_error"] for point in points if point["errors"])
        misses.append(f"{errors} of its requests failed, the first with: {first}")
    for figure, limit in limits.items():
        values = [point["figures"][figure.name] for point in points if figure.name in point["figures"]]
        worst = (min if figure.is_rate else max)(values) if len(values) == len(points) else None
        if worst is None:
            misses.append(f"its {figure.word} could not be measured")
        elif worst < limit if figure.is_rate else worst > limit:
            side = "under" if figure.is_rate else "over"
            misses.append(f"its {figure.word} of {figure.in_words(worst)} is {side} {figure.in_words(limit)}")
    return misses


def _changed_answers(own: Measurement, before: Measurement, after: Measurement | None) -> list[tuple[str, str]] | None:
    """A question that what runs does not answer the same way twice shows nothing."""
    again = dict(enumerate(after["answers"])) if after else {}
    pairs = [
        (answer, known)
        for index, (answer, known) in enumerate(zip(own["answers"], before["answers"], strict=False))
        if answer and known and _agree(known, again.get(index, known))
    ]
    return [pair for pair in pairs if not _agree(*pair)] if pairs else None


def _agree(one: str, other: str) -> bool:
    """A slow server's answer is cut short."""
    return one.startswith(other) or other.startswith(one)
