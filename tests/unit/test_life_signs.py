"""The one token, the stall in a server's gauges, and the way to the hook, against servers on loopback."""

import base64
import json
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from driving.watchdogs import Hook
from hostler.agent.observe import gauges, life_signs, load, stalls
from hostler.agent.runtime import outbox, secrets
from hostler.agent.state import watchdogs
from hostler.agent.switch import way_back
from hostler.agent.watchdog import delivery
from hostler.shared import disk
from hostler.shared.failure import Failure
from lab.serving import Server

SAID = {"content": "Paris"}


@pytest.mark.parametrize(
    ("to_one_token", "to_the_rest", "is_wedged", "requests"),
    [(200, 500, False, 1), (500, 200, False, 3), (500, 500, True, 2), (401, 401, False, 2)],
)
def test_an_error_to_one_token_is_checked_with_a_whole_answer(to_one_token, to_the_rest, is_wedged, requests):
    budgets = []

    def answer(exchange):
        if exchange.command == "GET":
            return exchange.send_json({"data": [{"id": "chat"}]})
        asked = json.loads(exchange.body)
        budgets.append(asked["max_tokens"])
        body = json.dumps({"choices": [{"message": SAID, "delta": SAID, "finish_reason": "stop"}]})
        status = to_one_token if asked["max_tokens"] == 1 else to_the_rest
        return exchange.send(status, (f"data: {body}\n\n" if asked["stream"] else body).encode())

    with closing(Server("127.0.0.1", answer, [])) as server:
        checks = {**way_back._UNKNOWN, "model": "chat", "port": server.server_address[1]}
        assert life_signs.find_wedge(checks, print) == is_wedged
    assert budgets[0] == 1 and len(budgets) == requests


def test_a_refused_key_is_no_wedge_where_several_models_are_listed():
    def answer(exchange):
        exchange.send_json({"data": [{"id": "a"}, {"id": "b"}]}, 200 if exchange.command == "GET" else 401)

    with closing(Server("127.0.0.1", answer, [])) as server:
        assert not life_signs.find_wedge({**way_back._UNKNOWN, "port": server.server_address[1]}, print)


def reading(**figures):
    return {**gauges.blank(), **figures}


BUSY, HUNG = reading(running=1, tokens=5, kv_share=0.1), reading(overdue="/metrics")


@pytest.mark.parametrize(
    ("readings", "serves_a_client", "is_stalled"),
    [
        pytest.param([BUSY], False, True, id="counters that stand still"),
        pytest.param([HUNG], False, True, id="llama.cpp's loop is held"),
        pytest.param([reading(running=0, waiting=2, tokens=5)], False, True, id="only a queue"),
        pytest.param([BUSY, {**BUSY, "waiting": 9}], False, True, id="a queue that grows"),
        pytest.param([BUSY, HUNG, BUSY], False, True, id="one slow answer"),
        pytest.param([BUSY, HUNG, {**BUSY, "tokens": 6}], False, False, id="tokens"),
        pytest.param([BUSY, {**BUSY, "kv_share": 0.2}], False, False, id="a long prompt"),
        pytest.param([BUSY], True, False, id="a client is served"),
        pytest.param([HUNG, reading(running=0, tokens=5)], False, False, id="a long step that ends"),
        pytest.param([reading(running=1)], False, False, id="no counter"),
        pytest.param([reading(overdue="/props")], False, False, id="everything queues"),
        pytest.param([None], False, False, id="no gauges"),
    ],
)
def test_which_gauges_show_a_stall(monkeypatch, readings, serves_a_client, is_stalled):
    left, clock = list(readings), SimpleNamespace(now=0)
    clock.monotonic, clock.sleep = lambda: clock.now, lambda seconds: setattr(clock, "now", clock.now + seconds)
    watch = SimpleNamespace(moved_at=serves_a_client, has_looked=True, close=lambda: None)
    monkeypatch.setattr(stalls, "time", clock)
    monkeypatch.setattr("hostler.shared.smoke.patience.Watch", lambda *_: watch)
    monkeypatch.setattr(load.Reader, "read", lambda *_: left.pop(0) if left[1:] else left[0])
    assert stalls.is_stalled({"kind": "chat"}, 5) == is_stalled


@pytest.fixture
def hook(tmp_path, monkeypatch):
    """Its `statuses` are answered one after another, the last for good. No pause is waited for."""
    with closing(Hook("127.0.0.1")) as made:
        made.statuses, made.errors = [], []

        def pause(seconds):
            made.errors.append(disk.peek(outbox.LAST_ERROR))
            made.status = made.statuses.pop(0)

        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(delivery, "time", SimpleNamespace(sleep=pause, monotonic=delivery.time.monotonic))
        monkeypatch.setattr(delivery.secrets, "values", lambda names: {"secret": made.url})
        monkeypatch.setattr(outbox.commands, "run", lambda *_, **how: None)
        monkeypatch.setattr(watchdogs, "installed", lambda: {"host": "gpu1", "hook": "secret"})
        for name in ("FOLDER", "SENDING", "LAST_ERROR", "_POSTED"):
            monkeypatch.setattr(outbox, name, str(tmp_path / name))
        yield made


def test_events_arrive_once_and_in_order_when_the_hook_is_back(hook):
    hook.status, hook.statuses = 503, [429, 200]
    for event, once_as in [("restored", "1"), ("restored", "1"), ("restarted", None), ("recovered", None)]:
        outbox.post(event, "chat", "r1", 'says "hello"\n', once_as)
    delivery.deliver()
    delivery.deliver()
    assert hook.events == ["restored", "restarted", "recovered"]
    assert hook.messages[0]["text"] == 'gpu1: chat says "hello"\n'
    assert hook.errors[0] == "It answered 503. It keeps trying." and not disk.peek(outbox.LAST_ERROR)


@pytest.mark.parametrize("status", [404, 302])
def test_an_event_that_the_hook_refuses_or_redirects_is_not_sent_again(hook, status):
    hook.status = status
    outbox.post("restarted", "chat", "r1", "restarts")
    delivery.deliver()
    assert len(hook.requests) == 1 and disk.peek(outbox.LAST_ERROR) == f"It answered {status}. It has given up."


def test_a_login_in_the_url_is_sent_as_one(hook):
    delivery.send(hook.url.replace("//", "//me:p%40ss@"), {})
    assert hook.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_only_an_event_that_was_never_sent_is_tried_again_and_no_error_names_the_url(hook, monkeypatch):
    monkeypatch.setattr(delivery, "_REQUEST_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/token"
        with pytest.raises(Failure, match="might post it twice") as unanswered:
            delivery.send(url, {})
    assert not isinstance(unanswered.value, delivery._NotTaken)
    for unreachable in (url, hook.url.replace("http", "https")):
        with pytest.raises(delivery._NotTaken, match="cannot be reached") as failure:
            delivery.send(unreachable, {})
        assert "127.0.0.1" not in failure.value.message


@pytest.mark.parametrize(("driver", "key"), [("file", "first"), ("pass", None)])
def test_a_check_reads_the_key_from_podmans_files_if_it_is_there(tmp_path, driver, key):
    entry = {"id": "1", "driver": driver, "updatedAt": "then", "driverOptions": {"path": str(tmp_path)}}
    disk.write(f"{tmp_path}/secrets/secrets.json", json.dumps({"secrets": {"1": entry}, "nameToID": {"key": "1"}}))
    disk.write(f"{tmp_path}/secretsdata.json", json.dumps({"1": base64.b64encode(b"first,second").decode()}))
    assert secrets.key_on_file({"key_secret": "key", "key_list": True}, str(tmp_path)) == key
    assert secrets.key_on_file({"key_secret": "gone"}, str(tmp_path)) is None
