"""The arithmetic of a load test, on timings that are written down."""

import math
import random

import pytest

from hostler.agent.measuring import caveats, figures
from hostler.agent.measuring.timings import Timing
from unit_support.paced_servers import workload


def answer(sent, wait=0.5, gaps=(0.1,) * 10, **keys):
    arrivals = [sent + wait]
    for gap in gaps:
        arrivals.append(arrivals[-1] + gap)
    counted = {"outcome": "whole", "ended": arrivals[-1], "prompt_tokens": 100, "tokens": len(arrivals), **keys}
    return Timing(90, sent=sent, arrivals=arrivals, **{"counts": [None] * len(arrivals), **counted})


def cut(sent, ended, **keys):
    return answer(sent, outcome="cut", ended=ended, prompt_tokens=None, tokens=None, **keys)


def in_turn(number, make=answer):
    timings = [make(0)]
    while len(timings) < number:
        timings.append(make(timings[-1].ended))
    return timings


def point_of(timings, concurrency=1, usual_size=1, counts_cached=False):
    point = {"prompt_tokens": 90, "concurrency": concurrency, "errors": 0, "figures": {}, "spread": {}}
    figures.fill_in(point, timings, usual_size, counts_cached)
    return point


def figures_of(timings, **keys):
    return point_of(timings, **keys)["figures"]


def notes_of(timings, concurrency=1, **load):
    load = workload(**{"output_tokens": 11, **load})["load"]
    return " ".join(caveats.of_point(point_of(timings, concurrency), timings, load, generates=True))


def test_a_steady_server_has_its_own_pace_and_no_spread():
    point = point_of(in_turn(6))
    assert point["figures"] == {
        "prefill_tokens_per_second": 200,
        "decode_tokens_per_second": 10,
        "total_tokens_per_second": pytest.approx(11 / 1.5, rel=1e-4),
        "first_token_seconds": 0.5,
        "first_token_p95_seconds": 0.5,
        "between_tokens_seconds": 0.1,
        "between_tokens_p95_seconds": 0.1,
    }
    assert point["spread"] == {name: [value, value] for name, value in point["figures"].items()}
    assert (point["requests"], point["counted_prompt_tokens"], point["counted_output_tokens"]) == (6, 100, 11)
    assert notes_of(in_turn(6)) == ""


def test_the_p95_shows_the_pauses_that_the_median_hides():
    found = figures_of([answer(0, gaps=[0.1] * 90 + [1.0] * 10)])
    assert (found["between_tokens_seconds"], found["between_tokens_p95_seconds"]) == (0.1, 1.0)
    assert found["decode_tokens_per_second"] == pytest.approx(100 / 19, rel=1e-4)


def test_throughput_is_of_all_clients_and_decode_of_one():
    found = figures_of([*in_turn(3), *in_turn(3)], concurrency=2)
    assert (found["total_tokens_per_second"], found["decode_tokens_per_second"]) == pytest.approx((22 / 1.5, 10), 1e-4)


def test_clients_that_queue_for_one_slot_add_no_throughput():
    served = [answer(0, wait=0.5 + 1.5 * place) for place in range(4)]
    assert figures_of(served, concurrency=4)["total_tokens_per_second"] == pytest.approx(11 / 1.5, rel=1e-4)


@pytest.mark.parametrize(
    "timing",
    [
        answer(0, gaps=[0.4] * 4, tokens=20),
        answer(0, gaps=[0.1, 0.7, 0.4], counts=[1, 2, 9, 13], tokens=13),
        answer(0, gaps=[0.4, 0, 0, 0] * 4),
        answer(0, tokens=12, has_stopped=True),
    ],
    ids=["four in each piece", "a running count", "bursts of events", "an unsent token at the end"],
)
def test_tokens_that_come_together_share_their_wait(timing):
    found = figures_of([timing])
    assert (found["decode_tokens_per_second"], found["between_tokens_seconds"]) == (10, 0.1)


def test_a_cut_request_gives_its_samples_with_the_counts_of_the_others():
    assert figures_of([cut(0, 2, gaps=[0.4] * 3)], usual_size=4)["decode_tokens_per_second"] == 10
    found = figures_of([answer(0, gaps=[0.2] * 4, tokens=10), cut(1.3, 2.4, wait=0.25, gaps=[0.2] * 4)])
    assert (found["decode_tokens_per_second"], found["prefill_tokens_per_second"]) == (10, 300)


@pytest.mark.parametrize("gaps", [[], [0.1] * 5])
def test_where_the_deadline_falls_does_not_move_the_throughput(gaps):
    found = figures_of([*in_turn(2), cut(3, 3.6 + sum(gaps), gaps=gaps)])
    assert found["total_tokens_per_second"] == pytest.approx(11 / 1.5, rel=1e-4)


@pytest.mark.parametrize("made", [1, 5])
def test_nor_the_decode_of_an_answer_that_waits_for_another_prompts_prefill(made):
    gaps = [1.1, *[0.1] * 9]
    timings = [*in_turn(2, lambda sent: answer(sent, gaps=gaps)), cut(5, 7.2, gaps=gaps[:made])]
    assert figures_of(timings)["decode_tokens_per_second"] == 5


@pytest.mark.parametrize("rounds", [2, 3, 6])
def test_clients_that_are_out_of_step_have_the_same_rates_in_a_short_run(rounds):
    """A prefill takes 1 s and holds up the other client. The second runs one token behind the first."""
    ahead = in_turn(rounds + 1, lambda sent: answer(sent, wait=1, gaps=[1.1, *[0.1] * 9]))
    behind = [answer(each.sent + 1.1, wait=1, gaps=[*[0.1] * 9, 1.1]) for each in ahead[:-1]]
    behind[0].sent = 0
    last = ahead.pop().sent
    found = figures_of([*ahead, *behind, cut(last, last + 1.2, wait=1, gaps=[])], concurrency=2)
    assert found["total_tokens_per_second"] == pytest.approx(22 / 3, rel=1e-4)
    assert found["decode_tokens_per_second"] == 5


def test_a_server_that_comes_to_a_stand_shows_it():
    timings = [*in_turn(2), cut(3, 23, gaps=[])]
    assert figures_of(timings)["total_tokens_per_second"] == 1
    assert "no token came in the last 20 s" in notes_of(timings)


def test_a_failed_request_costs_time_and_gives_no_sample():
    point = point_of([answer(0, wait=0.01, outcome="failed", error="It broke off.", ended=1.5), answer(1.5)])
    assert (point["requests"], point["errors"], point["first_error"]) == (2, 1, "It broke off.")
    assert point["figures"]["first_token_seconds"] == 0.5
    assert point["figures"]["total_tokens_per_second"] == pytest.approx(11 / 3, rel=1e-4)


def test_cached_tokens_count_as_prefill_only_when_the_cache_is_wanted():
    timings = [answer(0, cached_tokens=60)]
    assert figures_of(timings)["prefill_tokens_per_second"] == 80
    assert figures_of(timings, counts_cached=True)["prefill_tokens_per_second"] == 200
    assert point_of(timings)["cached_share"] == 0.6


@pytest.mark.parametrize(
    ("timings", "keys", "words"),
    [
        ([Timing(90, ended=9, outcome="cut")], {}, "no token came within 9.0 s"),
        ([answer(0), Timing(90, ended=1.5, outcome="cut")], {"concurrency": 2}, "never got their turn"),
        ([answer(0, prompt_tokens=None, tokens=None)], {}, "It counts no tokens"),
        ([cut(0, 1.5)], {}, "no answer ended in time"),
        ([answer(0, prompt_tokens=40)], {}, "It cuts prompts of 90 tokens to 40"),
        ([answer(0, has_stopped=True)], {"output_tokens": 64}, "ends answers before their 64 tokens"),
        ([answer(0, cached_tokens=0)], {"uses_prefix_cache": True}, "less than half"),
        ([answer(0, cached_tokens=99)], {}, "most of the prompts' tokens from a cache"),
    ],
)
def test_what_limits_the_figures_is_said(timings, keys, words):
    assert words in notes_of(timings, **keys)


def test_many_tokens_of_few_rounds_give_no_spread():
    assert point_of(in_turn(2, lambda sent: answer(sent, gaps=[0.1, 0.11] * 500)))["spread"] == {}
    assert point_of([*in_turn(2), *in_turn(2), *in_turn(2)], concurrency=3)["spread"] == {}
    assert len(point_of(in_turn(3))["spread"]) == 7


@pytest.mark.parametrize("rounds", [3, 10, 40])
def test_the_spread_holds_the_true_value_though_each_request_has_a_pace_of_its_own(rounds):
    chance = random.Random(rounds)

    def noisy(sent):
        pace = 0.1 * chance.lognormvariate(0, 0.2)
        gaps = [pace * chance.lognormvariate(0, 0.1) for _ in range(15)]
        return answer(sent, wait=0.5 * chance.lognormvariate(0, 0.2), gaps=gaps)

    truth = figures_of(in_turn(4000, noisy))
    spreads = [point_of(in_turn(rounds, noisy))["spread"] for _ in range(200)]
    for name, value in truth.items():
        held = sum(each[name][0] <= value <= each[name][1] for each in spreads) / len(spreads)
        # A few requests can say little of their slowest twentieth.
        assert held >= (0.8 if "p95" in name and rounds < 20 else 0.9), name
        if rounds == 40:
            assert sum(math.log(each[name][1] / each[name][0]) for each in spreads) / len(spreads) < 0.4, name
