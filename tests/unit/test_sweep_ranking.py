"""How a sweep's measurements are ranked and shown."""

import random
import statistics
import sys
from dataclasses import replace

import pytest
import yaml

from hostler.agent.measuring.figures import spread
from hostler.config import variants
from hostler.errors import Invalid
from hostler.run.sweep.experiment import Results, Row
from hostler.shared import sweep_terms
from hostler.views.figures import FIGURES
from hostler.views.sweep import document, plot, table
from hostler.views.sweep.ranking import Goal, Ranking
from unit_support.sweeps import measurement, point

LATENCY = FIGURES["first-token-p95"]


def row(value, found, **keys):
    """`found` is a measurement, a decode speed, or "failed" or "refused"."""
    if isinstance(found, str):
        result = sweep_terms.unmeasured(found, "It has a cause.")
    else:
        result = sweep_terms.unmeasured("measured", None)
        result["measurement"] = found if isinstance(found, dict) else measurement(found)
    return Row(variants.of([f"args.chunk={value}"], {})[0], result, **keys)


def ranked(trials, before=100, after=100, **goal):
    rows = [row(value, found) for value, found in trials.items()]
    rows += [row("now", before, is_trial=False, is_baseline=True)] if before else []
    again = after if isinstance(after, dict) else after and measurement(after)
    return Ranking(Results("gpu1", "chat", rows, again), Goal(**goal))


def ranks(ranking):
    return " ".join(f"{place.row.variant.values['args.chunk']}:{place.rank or '-'}" for place in ranking.in_order)


@pytest.mark.parametrize(
    ("trials", "after", "expected", "winner"),
    [
        pytest.param({"a": 50, "b": 150, "c": "failed"}, 100, "b:1 now:2 a:3 c:-", "b", id="clear differences"),
        pytest.param({"a": 103, "b": 98}, 100, "a:1 now:1 b:3", "now", id="what runs wins a tie"),
        pytest.param({"a": 120}, 100, "a:1 now:2", "a", id="a fifth more, on a quiet host"),
        pytest.param({"a": 120}, 116, "a:1 now:1", "now", id="the same, where what runs varies by itself"),
        pytest.param({"a": measurement(120, noise=0.25)}, 100, "a:1 now:1", "now", id="the same, with a wide spread"),
        pytest.param({"a": measurement(120, noise=None)}, 100, "a:1 now:1", "now", id="too few samples"),
        pytest.param({"a": measurement(10, noise=None)}, 100, "now:1 a:2", "now", id="too few, as it is so slow"),
        pytest.param({"a": measurement(130, noise=0.4), "b": 120}, 100, "a:1 b:1 now:1", "b", id="a sure gain wins"),
        pytest.param({"a": measurement(900, errors=1), "b": 150}, 100, "b:1 now:2 a:-", "b", id="errors cannot win"),
    ],
)
def test_a_difference_counts_only_beyond_the_noise(trials, after, expected, winner):
    ranking = ranked(trials, after=after)
    assert ranks(ranking) == expected
    assert ranking.winner.row.variant.values == {"args.chunk": winner}


@pytest.mark.parametrize("lucky", [0.01, None], ids=["a narrow interval", "no interval"])
def test_no_row_is_trusted_more_than_the_usual_one(lucky):
    trials = {"a": measurement(140, noise=lucky), **{name: measurement(100, noise=0.3) for name in "bc"}}
    assert ranks(ranked(trials, before=measurement(100, noise=0.3))) == "a:1 b:1 c:1 now:1"


def by_chance(chance, speed):
    sections = [speed * chance.lognormvariate(0, 0.08) for _ in range(5)]
    mean = statistics.geometric_mean(sections)
    return measurement(mean, noise=spread(mean, sections)[1] / mean - 1)


@pytest.mark.parametrize("number", [1, 4, 16])
def test_equal_trials_share_a_rank_however_many_there_are_and_a_slow_one_does_not(number):
    chance, split, found = random.Random(number), 0, 0
    for _ in range(60):
        trials = {"slow": by_chance(chance, 50), **{f"t{each}": by_chance(chance, 100) for each in range(number)}}
        slow, *equal = ranked(trials, before=by_chance(chance, 100), after=by_chance(chance, 100)).places
        split += any(place.rank != 1 for place in equal)
        found += slow.rank > max(place.rank for place in equal)
    assert split <= 60 * 0.05
    assert found == 60


def test_less_of_a_time_is_better():
    trials = {"a": measurement(50, first_token=0.05), "b": measurement(200, first_token=0.3)}
    assert ranks(ranked(trials, by=LATENCY)) == "a:1 now:2 b:3"


def test_several_clients_are_ranked_by_their_total():
    assert ranked({"a": measurement(10, concurrency=8)}, before=None, after=None).by.word == "throughput"
    assert ranked({"a": 10}).by.word == "decode"


def test_a_limit_holds_at_every_load():
    trials = {"a": measurement(300, points=[point(300, first_token=0.9)]), "b": 200}
    ranking = ranked(trials, limits={LATENCY: 0.5})
    assert ranks(ranking) == "b:1 now:2 a:-"
    assert ranking.places[0].misses == ["its first-token-p95 of 900 ms is over 500 ms"]


@pytest.mark.parametrize(
    ("own", "again", "is_changed"),
    [
        (["Paris.", "Blue."], ["Paris.", "Blue."], False),
        (["Paris.", "Green."], ["Paris.", "Blue."], True),
        pytest.param(["Par"], ["Paris.", "Blue."], False, id="cut short by the time"),
        pytest.param(["Paris.", "Green."], ["Paris.", "Red."], False, id="what runs varies there itself"),
        pytest.param([], ["Paris.", "Blue."], None, id="nothing to compare"),
    ],
)
def test_answers_that_changed_are_told_apart(own, again, is_changed):
    ranking = ranked({"a": measurement(200, own)}, after=measurement(100, again), same_answers=True)
    assert document.of(ranking, None)["trials"][0]["answers_changed"] is is_changed
    assert ranking.exit_code == {False: 0, True: 1, None: 125}[is_changed]


@pytest.mark.parametrize(
    ("trials", "code"),
    [
        ({"a": 90}, 0),
        ({"a": 90, "b": "failed", "c": "refused"}, 0),
        ({"a": 79}, 1),
        ({"a": "failed"}, 1),
        ({"a": measurement(90, errors=2)}, 1),
        ({"a": "refused"}, 125),
    ],
)
def test_the_exit_code_is_a_verdict_for_git_bisect(trials, code):
    assert ranked(trials, limits={FIGURES["decode"]: 80}).exit_code == code


def test_a_trial_with_no_figure_is_no_verdict():
    blank = {**measurement(1), "points": [{**point(1), "figures": {}, "spread": {}}]}
    assert ranked({"a": blank}).exit_code == 125


def test_the_winner_says_what_its_yaml_leaves_unsaid(capsys):
    (variant,) = variants.of(["image.git=https://git.invalid/fork"], {})
    winner = replace(row("a", 200), variant=variant, origins=["image: fork main at 3f2a91c"])
    table.show_winner(Ranking(Results("gpu1", "chat", [winner], None, has_overrides=True), Goal()))
    assert capsys.readouterr().out.splitlines()[2:5] == [
        "# This is its whole `image`. Leave none of your other keys in that.",
        "# It was measured with image: fork main at 3f2a91c.",
        "# It was measured with your --data too.",
    ]


def test_the_table_has_bars_and_notes_and_ends_with_yaml(capsys):
    ranking = ranked({"512": 101, "1024": measurement(200, ["Paris.", "Green."]), "4096": "failed"}, after=99)
    table.show(ranking)
    table.show_winner(ranking)
    assert capsys.readouterr().out.splitlines() == [
        "chat on gpu1, by decode, with prompts of 256 tokens, 1 at a time",
        "RANK  args.chunk  RESULT    DECODE        NOISE                    CHANGE    FIRST-TOKEN-P95",
        "1     1024        measured  200 tokens/s  3%     ████████████████  +100%     100 ms",
        "  Its answers differ from those of what runs, as in 'Green.' for 'Blue.'.",
        "2     512         measured  101 tokens/s  3%     ████████          noise     100 ms",
        "2     now         measured  100 tokens/s  3%     ████████          runs now  100 ms",
        "  Within the noise of args.chunk=512.",
        "      4096        failed",
        "  It has a cause.",
        "What runs differed from itself by 1.0%, before the trials and after them.",
        "",
        "# The best by decode. To keep it, put this in your config and apply.",
        "# Its answers differ from those of what runs. Judge them before you apply it.",
        "services:",
        "  chat:",
        "    args:",
        "      chunk: 1024",
    ]


def test_the_winners_yaml_keeps_text_as_text():
    text = "a: b # $(c)\n\x1b[2J"
    ranking = ranked({'"a: b # $(c)\\n\\e[2J"': 200})
    assert yaml.safe_load(table.yaml_of(ranking, ranking.winner)) == {"services": {"chat": {"args": {"chunk": text}}}}


def test_the_plot_has_every_row(tmp_path):
    plot.require_possible(path := tmp_path / "sweep.svg")
    plot.write(ranked({"$\\frac$": 150, "b": "refused"}), path)
    for words in ("frac$", "150 tokens/s", "100 tokens/s, runs now", "refused", "by decode"):
        assert words in path.read_text()


@pytest.mark.parametrize(
    ("name", "words"), [("a.txt", "has to end in"), ("no/a.png", "cannot be written"), ("a.png", "needs matplotlib")]
)
def test_a_plot_that_cannot_be_made_is_refused_first(tmp_path, monkeypatch, name, words):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(Invalid, match=words):
        plot.require_possible(tmp_path / name)
