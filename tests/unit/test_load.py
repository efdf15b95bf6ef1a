"""A server's load, from answers in the shapes that the engines give."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hostler.agent.observe import gauges, load, polls, throughput

VLLM = """\
# HELP vllm:num_requests_running Requests that run.
vllm:num_requests_running{engine="0",model_name="a \\"b\\" } c"} 2.0
vllm:num_requests_running{engine="1",model_name="chat"} 1.0
vllm:num_requests_waiting{engine="0",model_name="chat"} 4.0
vllm:num_requests_waiting{engine="1",model_name="chat"} 0.0
vllm:num_requests_waiting_by_reason{engine="0",model_name="chat",reason="capacity"} 4.0
vllm:engine_sleep_state{engine="0",model_name="chat",sleep_state="awake"} 1.0
vllm:engine_sleep_state{engine="0",model_name="chat",sleep_state="discard_all"} 0.0
vllm:kv_cache_usage_perc{engine="0",model_name="chat"} 0.5
vllm:kv_cache_usage_perc{engine="1",model_name="chat"} 0.25
vllm:generation_tokens_total{engine="0",model_name="chat"} 1.5e+06
vllm:generation_tokens_total{engine="1",model_name="chat"} 7.0
vllm:generation_tokens_created{engine="0",model_name="chat"} 1.79e+09
"""
SGLANG = """\
sglang:num_running_reqs{dp_rank="0",priority="",tp_rank="0"} 3.0
sglang:num_running_reqs{dp_rank="0",priority="",tp_rank="1"} 3.0
sglang:num_running_reqs{dp_rank="0",priority="5",tp_rank="0"} 2.0
sglang:num_running_reqs{dp_rank="1",priority="",tp_rank="0"} 1.0
sglang:num_queue_reqs{dp_rank="0",priority="",tp_rank="0"} 6.0
sglang:token_usage{dp_rank="0",priority="",tp_rank="0"} 0.5
sglang:token_usage{dp_rank="1",priority="",tp_rank="0"} 0.0
sglang:realtime_tokens_total{dp_rank="0",mode="decode",priority="",tp_rank="0"} 90.0
sglang:realtime_tokens_total{dp_rank="0",mode="decode",priority="",tp_rank="1"} 90.0
sglang:realtime_tokens_total{dp_rank="0",mode="prefill_compute",priority="",tp_rank="0"} 5000.0
sglang:generation_tokens_total{is_streaming="true"} 40.0
"""
LOADS = {"loads": [{"dp_rank": 0, "num_running_reqs": 7, "num_waiting_reqs": 0, "token_usage": 0.125}]}
PROPS = {"total_slots": 2, "is_sleeping": False, "endpoint_metrics": True}
HANGS = object()


def llama_metrics(counted, running=1, waiting=0):
    names = {"tokens_predicted_total": counted, "requests_processing": running, "requests_deferred": waiting}
    return "".join(f"llamacpp:{name} {value}\n" for name, value in names.items())


def slot(task, decoded, is_processing=True, has_next=True):
    token = {"has_next_token": has_next, "n_decoded": decoded}
    return {"id_task": task, "is_processing": is_processing, "next_token": [token]}


def llama(counted, *slots):
    return gauges.llamacpp("" if counted is None else llama_metrics(counted), list(slots))


def lucebox(ended, history, current=None, **props):
    status = {
        "total_requests": ended,
        "current": current and {"completion_tokens": current},
        "perf_history": [{"completion_tokens": each} for each in history],
    }
    return gauges.lucebox(props, status)


def figures(reading):
    return reading["running"], reading["waiting"], reading["kv_share"], reading["tokens"]


class Server(ThreadingHTTPServer):
    """`pages` has each route's answer, or a function that gives it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Pages)
        self.pages, self.asked, self.key, self.ended = {}, [], None, threading.Event()
        self.checks = {"address": "0.0.0.0", "port": self.server_port, "node": None, "key_secret": "chat-key"}


class Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path)
        if page is HANGS:
            self.server.ended.wait()
        elif self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self.send_error(401)
        elif page is None:
            self.send_error(404)
        else:
            page = page() if callable(page) else page
            body = (page if isinstance(page, str) else json.dumps(page)).encode()
            chunks = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in (body[:1], body[1:], b""))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)
            self.server.ended.wait()  # It leaves the connection open.

    def log_message(self, *_):
        pass


def read(checks, timeout):
    return load.Reader(checks).read(timeout)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(load, "_known_keys", {})
    with Server() as server:
        monkeypatch.setattr(load.secrets, "key_for", lambda checks: server.asked.append("podman") or server.key)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.ended.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ({"/metrics": VLLM}, (3, 4, 0.375, 1_500_007)),
        ({"/metrics": "vllm:num_requests_running 1\nvllm:kv_cache_usage_perc NaN\n"}, (1, None, None, None)),
        ({"/metrics": "vllm:gpu_cache_usage_perc 0.5\nvllm:num_requests_running +Inf\n"}, (None, None, 0.5, None)),
        ({"/metrics": SGLANG}, (4, 6, 0.25, 90)),
        ({"/metrics": SGLANG, "/v1/loads?include=core": LOADS}, (7, 0, 0.125, 90)),
        ({"/v1/loads?include=core": LOADS}, (7, 0, 0.125, None)),
        (
            {"/props": PROPS, "/metrics": llama_metrics(60, 1, 3), "/slots": [slot(1, 9, False), slot(2, 5)]},
            (1, 3, None, 65),
        ),
        ({"/props": PROPS, "/metrics": llama_metrics(60, 1, 3)}, (1, 3, None, None)),
        ({"/props": PROPS, "/slots": [slot(1, 9, False), slot(2, 5)]}, (1, None, None, 14)),
        (
            {"/props": {"speculative_mode": "off"}, "/status/json": {"total_requests": 0, "current": None}},
            (0, None, None, 0),
        ),
        ({"/props": {"speculative_mode": "off", "load": {"slots_busy": 2, "waiting": 1}}}, (2, 1, None, None)),
    ],
)
def test_each_engine_is_known_by_its_answers(server, pages, expected):
    server.pages = pages
    assert figures(read(server.checks, 30)) == expected
    assert "podman" not in server.asked


@pytest.mark.parametrize(
    "page",
    [None, "<html>", "[" * 100_000, [1], {"loads": [{"num_running_reqs": "3"}, 4]}, {"total_slots": 1}],
    ids=range(6),
)
def test_any_other_server_has_no_gauges(server, page):
    server.pages = dict.fromkeys(["/props", "/metrics", "/slots", "/v1/loads?include=core"], page)
    assert read(server.checks, 30) is None


def test_gauges_that_hang_are_told_from_a_server_that_does_not_listen(server):
    server.pages = {"/props": PROPS, "/metrics": HANGS}
    reading = read(server.checks, 2)
    assert reading["overdue"] == "/metrics" and figures(reading) == (None,) * 4
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert read({**server.checks, "port": closed.getsockname()[1]}, 2) is None


def test_the_key_is_fetched_once_after_a_refusal_and_an_idle_llamacpp_is_not_asked_for_slots(server):
    server.key, server.pages = "secret", {"/props": PROPS, "/metrics": llama_metrics(60, running=0)}
    assert figures(read(server.checks, 30)) == figures(read(server.checks, 30)) == (0, 0, None, 60)
    assert server.asked == ["/props", "podman", "/props", "/metrics", "/props", "/metrics"]


def test_a_sleeping_server_is_left_asleep(server):
    server.pages = {"/props": {**PROPS, "is_sleeping": True}}
    assert read(server.checks, 30)["is_asleep"] and server.asked == ["/props"]
    assert gauges.vllm(VLLM.replace('"awake"} 1.0', '"awake"} 0.0'))["is_asleep"] and not gauges.vllm(VLLM)["is_asleep"]


def test_a_router_is_asked_only_about_what_it_has_loaded(server):
    states = {"org/a": "loaded", "b": "loaded", "c": "unloaded", "d": "sleeping"}
    models = [{"id": name, "status": {"value": state}} for name, state in states.items()]
    server.pages = {"/props": {"role": "router"}, "/models": {"data": models}}
    for name in ("org%2Fa", "b"):
        pages = {"/props": PROPS, "/metrics": llama_metrics(10, 1, 2), "/slots": [slot(1, 5)]}
        server.pages |= {f"{route}?model={name}&autoload=false": page for route, page in pages.items()}
    assert figures(read(server.checks, 30)) == (2, 4, None, 30)
    assert set(server.asked) == set(server.pages)


def test_a_request_that_ends_between_two_answers_is_not_lost(server):
    counts = iter([0, 100, 100])
    server.pages = {"/props": PROPS, "/metrics": lambda: llama_metrics(next(counts)), "/slots": [slot(2, 1)]}
    assert read(server.checks, 30)["tokens"] == 101


def test_a_gateway_shows_what_is_in_flight_and_held(server):
    server.key = "own"
    server.pages = {"/hostler/status": {"held": 4, "replicas": [{"in_flight": 2}, {"in_flight": 1}]}}
    assert figures(read({**server.checks, "kind": "gateway"}, 30)) == (3, 4, None, None)
    assert server.asked == ["podman", "/hostler/status"]


def test_every_poll_has_the_length_that_a_watcher_knows():
    assert len(polls.request("/slots", None)) == len(polls.request("/metrics?model=a", "k" * 200))


@pytest.mark.parametrize(
    ("before", "after", "made"),
    [
        (llama(0, slot(1, 10)), llama(0, slot(1, 25)), 15),
        (llama(0, slot(1, 90)), llama(100, slot(2, 5)), 15),
        (llama(0, slot(1, 90)), llama(130, slot(4, 5)), 45),
        # It was cancelled, and never counted.
        (llama(0, slot(1, 90), slot(2, 5)), llama(0, slot(1, 90, False), slot(2, 9)), 4),
        # The slot reads a prompt, and shows its last request's count.
        (llama(100, slot(1, 100, False)), llama(100, slot(2, 100, has_next=False)), 0),
        (llama(500, slot(1, 10)), llama(0, slot(1, 20)), None),
        (llama(None, slot(1, 90)), llama(None, slot(1, 100, False)), 10),
        (llama(None, slot(1, 0, False)), llama(None, slot(7, 0, False)), None),
        (lucebox(2, [50, 60], 10), lucebox(4, [60, 30, 40], 20), 80),
        (lucebox(2, [50, 60]), lucebox(2, [50, 60]), 0),
        (lucebox(2, [50], 10, load={"slots_busy": 3}), lucebox(2, [50], 20, load={"slots_busy": 3}), None),
    ],
)
def test_the_tokens_between_two_readings(before, after, made):
    assert throughput.tokens_between(before, after) == made


def test_a_rate_is_measured_and_an_idle_server_is_not_waited_for(server, monkeypatch):
    server.pages = {"/metrics": lambda: f"vllm:generation_tokens_total {time.monotonic() * 1000}\n"}
    meter = throughput.Meter(server.checks)
    assert meter.measure(30)["tokens_per_second"] == pytest.approx(1000, rel=0.3)
    server.pages = {"/metrics": "vllm:generation_tokens_total 5\n"}
    assert [meter.measure(30)["tokens_per_second"] for _ in range(2)] == [None, 0]
    pauses = []
    monkeypatch.setattr(throughput.time, "sleep", pauses.append)
    assert throughput.Meter(server.checks).measure(30)["tokens_per_second"] == 0 and sum(pauses) < 0.5
