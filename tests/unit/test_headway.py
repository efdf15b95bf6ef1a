"""What counts as headway, and how long a probe waits. No clock runs here, except in the last test."""

import json
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from hostler.agent.observe import counters
from hostler.agent.observe.headway import Traffic
from hostler.agent.system import connections
from hostler.agent.system.connections import Connection
from hostler.shared.smoke import patience
from hostler.shared.smoke.exchanges import NotReady, TurnedAway

PROBE = Connection(b"probe", True, 0, 400, 9, 9)
POLL_SIZE = 77


def client(sent, received, since_sent, since_received, is_open=True):
    return Connection(b"client", is_open, sent, received, since_sent, since_received)


WAITING = client(0, 300, 5, 5)


@pytest.mark.parametrize(
    ("readings", "moved"),
    [
        pytest.param([client(900, 300, 0, 5), client(1100, 300, 0, 6)], True, id="a stream"),
        pytest.param([WAITING, client(700, 300, 0, 6)], True, id="an answer"),
        pytest.param([WAITING, client(700, 301, 0, 6, False)], True, id="an answer and a close"),
        pytest.param(
            [WAITING, client(700, 600, 0, 0), client(700, 600, 4, 4), client(1400, 900, 0, 0)], True, id="again"
        ),
        pytest.param([WAITING, client(0, 300, 6, 6)], False, id="a client that only waits"),
        pytest.param([WAITING, client(0, 301, 6, 6, False)], False, id="a client that gives up"),
        pytest.param([WAITING, client(150, 300, 0, 6)], False, id="a late error"),
        pytest.param([client(900, 300, 0, 5), client(920, 300, 0, 6)], False, id="a keep-alive in a stream"),
        pytest.param([client(9000, 90, 5, 5), client(18000, 180, 0, 0.01)], False, id="polls on one connection"),
        pytest.param([None, client(9000, 90, 0, 0.01, False)], False, id="a poll on its own"),
        pytest.param([None, client(9000, POLL_SIZE + 1, 0, 3, False)], False, id="a slow reading of our own"),
        pytest.param([client(900, 300, 60, 90)], False, id="what was sent before the watch"),
    ],
)
def test_which_traffic_is_headway(readings, moved):
    traffic = Traffic(1, [POLL_SIZE])
    assert [traffic.look([PROBE, *filter(None, [each])]) for each in readings][-1]["moved"] == moved


def test_a_trickle_to_the_probe_alone_is_no_headway():
    traffic = Traffic(1)
    assert not any(traffic.look([client(900 * step, 300, 0, step)])["moved"] for step in range(1, 4))


def slot(decoded, more=True, **keys):
    return json.dumps([{"is_processing": True, "next_token": [{"has_next_token": more, "n_decoded": decoded}], **keys}])


@pytest.mark.parametrize(
    ("first", "second", "moved"),
    [
        (slot(15), slot(25), True),
        (slot(15), slot(15), False),
        (slot(3, False), slot(3, False), True),
        (slot(3, False, is_processing=False), slot(3, False, is_processing=False), False),
        (slot(0, n_prompt_tokens_processed=9), slot(0, n_prompt_tokens_processed=9), False),
        (slot(0, n_prompt_tokens_processed=9), slot(0, n_prompt_tokens_processed=99), True),
        ('vllm:generation_tokens_total{a="b"} 1.0', 'vllm:generation_tokens_total{a="b"} 2.0', True),
        ('vllm:kv_cache_usage_perc{a="b"} 0.1', 'vllm:kv_cache_usage_perc{a="b"} 0.2', True),
        ("sglang:realtime_tokens_total 1", "sglang:realtime_tokens_total 2", True),
        ("vllm:num_requests_waiting 1\nprocess_cpu_seconds_total 1", "vllm:num_requests_waiting 2", False),
        ('[{"num_tokens": 5, "ts_tic": 1}]', '[{"num_tokens": 5, "ts_tic": 2}]', False),
        ('[{"num_tokens": 5}]', '[{"num_tokens": 6}]', True),
    ],
)
def test_which_counters_are_headway(first, second, moved):
    assert (counters.parse(first) != counters.parse(second)) == moved


@pytest.fixture
def waiting(monkeypatch):
    """waiting(until): a Patience at a server that serves others until that second, and its clock."""
    clock = SimpleNamespace(now=1.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(patience, "time", clock)

    def make(until):
        class Watch(SimpleNamespace):
            moved_at = property(lambda self: min(clock.now, until))

        monkeypatch.setattr(patience, "Watch", lambda *_: Watch(has_looked=True, awaited=False, close=lambda: None))
        return patience.Patience(None, "chat", lambda step, detail: None), clock

    return make


@pytest.mark.parametrize(
    ("until", "ending", "when"), [(0, NotReady, 11), (30, NotReady, 40), (49, NotReady, 59), (999, patience.Busy, 51)]
)
def test_a_probe_waits_while_others_are_served_and_not_for_ever(waiting, until, ending, when):
    probe, clock = waiting(until)
    probe.begin("/v1/models", 10)
    with pytest.raises(ending):
        for _ in range(1000):
            clock.sleep(0.25)
            probe.tick()
    assert clock.now == pytest.approx(when, abs=0.5)


@pytest.mark.parametrize(
    ("until", "ending", "when"), [(0, TurnedAway, 1), (30, TurnedAway, 40), (99, patience.Busy, 51)]
)
def test_a_probe_that_is_turned_away_is_sent_again_while_others_are_served(waiting, until, ending, when):
    def ask():
        raise TurnedAway("429")

    probe, clock = waiting(until)
    with pytest.raises(ending):
        probe.insist(ask, 10)
    assert clock.now == pytest.approx(when, abs=1)


def test_the_kernel_tells_of_open_connections_and_of_closed_ones(monkeypatch):
    from driving import wait_until

    monkeypatch.setattr(connections, "_published", lambda address, port: (0, 0))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        closing(connections.Table(*listener.getsockname())) as table,
    ):
        with socket.create_connection(listener.getsockname()) as near, listener.accept()[0] as far:
            near.sendall(b"x" * 100)
            far.sendall(far.recv(100) * 7)
            near.recv(700)
            wait_until(lambda: [(each.received, each.sent) for each in table.read()] == [(100, 700)], 30)
        wait_until(lambda: any(not each.is_open and each.sent >= 700 for each in table.read()), 30)
