"""Real load tests of a stand-in server on loopback. How fast it is found to be is left to the benchmarks."""

import json
import threading
import time
from types import SimpleNamespace

import pytest

from driving import wait_until
from hostler.agent.measuring import caveats, load_test, prompts, surroundings
from hostler.agent.measuring.asking import Asker
from hostler.agent.measuring.clients import Clients
from hostler.agent.measuring.timings import Timing
from hostler.agent.measuring.warm_up import WarmUp
from hostler.agent.system import connections
from hostler.shared import measurable
from hostler.shared.failure import Failure
from unit_support.paced_servers import TEMPLATE_TOKENS, PacedServer, text_of, workload

CHAT = "/v1/chat/completions"
# For a loaded machine. Whatever fails to keep a budget here would take minutes.
LATE_SECONDS = 3


@pytest.fixture(autouse=True)
def without_podman(monkeypatch):
    monkeypatch.setattr(connections, "_published", lambda address, port: (0, 0))


def measure(server, asked, progress=lambda step, detail: None, gpus=(), **checks):
    began = time.monotonic()
    measurement = load_test.run(server.checks(**checks), list(gpus), asked, progress)
    assert time.monotonic() - began < asked["load"]["seconds"] + LATE_SECONDS
    wait_until(lambda: not server.open_requests, 10, "its requests to leave the server")
    return measurement


def warmed_up(server, asked=None, **checks):
    """With so much time, it ends when it has done everything."""
    asked, checks = asked or workload(seconds=600), server.checks(**checks)
    clients = Clients(checks, server.key)
    asker = Asker(clients, checks, asked["load"])
    learned = WarmUp(clients, asker, checks, asked, time.monotonic()).run()

    def ask(text="Hello there", max_tokens=8):
        asker.ask(timing := Timing(2), prompts.plain(text), max_tokens)
        return timing

    return SimpleNamespace(learned=learned, ask=ask, clients=clients, checks=checks)


def test_each_point_is_measured_in_order_with_its_own_load(monkeypatch):
    readings, said = iter([5, 9]), []
    monkeypatch.setattr(surroundings.gpu_readings, "memory_in_use", lambda gpus: {"0000:03:00.0": next(readings, 7)})
    monkeypatch.setattr(load_test.secrets, "key_for", lambda checks: "a-key")
    with PacedServer(key="a-key", has_metrics=True) as server:
        asked = workload(3, prompt_tokens=[32, 64], concurrency=[1, 3])
        found = measure(server, asked, lambda step, detail: said.append(step), gpus=[{}])
    assert [(each["counted_prompt_tokens"] - TEMPLATE_TOKENS, each["concurrency"]) for each in found["points"]] == [
        (32, 1), (32, 3), (64, 1), (64, 3),
    ]  # fmt: skip
    assert all(len(each["figures"]) == 7 and not each["errors"] for each in found["points"])
    assert server.most_open >= 3 and found["peak_vram"] == {"0000:03:00.0": 9}
    assert len(said) >= 3 and set(said) == {"measure"} and caveats.SHARED not in found["notes"]


@pytest.mark.parametrize(
    ("quirks", "kind"),
    [({}, "chat"), ({}, "base"), ({"field_name": "reasoning_content"}, "chat"), ({"field_name": "reasoning"}, "chat")],
)
def test_the_warm_up_gets_the_answers_and_the_templates_length(quirks, kind):
    with PacedServer(token_seconds=0, **quirks) as server:
        warm = warmed_up(server, kind=kind)
        timing = warm.ask()
    assert [each.split()[-1] for each in warm.learned.answers] == ["31"] * 3
    assert warm.learned.template_tokens == TEMPLATE_TOKENS
    assert all(each["temperature"] == 0 and "ignore_eos" not in each for each in server.requests[1:4])
    # The role's event is no token.
    assert (timing.outcome, len(timing.arrivals), timing.tokens) == ("whole", 8, 8)


@pytest.mark.parametrize(
    ("refuses", "kept"),
    [
        ((), {"ignore_eos", "min_tokens", "cache_prompt", "stream_options"}),
        (("min_tokens",), {"ignore_eos", "stream_options"}),
        (("ignore_eos",), {"min_tokens", "stream_options"}),
        (("ignore_eos", "min_tokens"), {"stream_options"}),
        (("stream_options",), set()),
    ],
)
def test_options_that_it_refuses_are_dropped(refuses, kept):
    with PacedServer(token_seconds=0, refuses=refuses) as server:
        assert warmed_up(server).ask().outcome == "whole"
    assert server.requests[-1].keys() - {"model", "messages", "max_tokens", "temperature", "stream"} == kept


def test_the_size_of_its_pieces_is_learnt_for_requests_that_are_cut():
    with PacedServer(token_seconds=0, tokens_per_piece=4) as server:
        assert warmed_up(server).learned.tokens_per_piece == 4


def test_with_no_name_in_the_config_the_first_model_that_answers_is_taken():
    def fails(request):
        return request["model"] == "notes" and (400, "It does not support chat")

    with PacedServer(token_seconds=0, models=("notes", "smol"), fails=fails) as server:
        assert warmed_up(server, model=None).ask().outcome == "whole"


@pytest.mark.parametrize("kind", ["embedding", "rerank", "classification"])
def test_a_server_that_does_not_generate_has_latency_and_throughput(kind):
    with PacedServer() as server:
        found = measure(server, workload(), kind=kind)
    assert {name.partition("_token")[0] for name in found["points"][0]["figures"]} == {"prefill", "first", "total"}
    assert found["answers"] == [] and found["points"][0]["counted_prompt_tokens"] == 32 + TEMPLATE_TOKENS


@pytest.mark.parametrize("states_context", [True, False])
def test_prompts_beyond_the_context_are_left_out_and_are_no_errors(states_context):
    with PacedServer(context=100, states_context=states_context) as server:
        found = measure(server, workload(2, prompt_tokens=[32, 85], concurrency=[1, 2]))
    assert [(bool(each["figures"]), each["errors"]) for each in found["points"]] == [(True, 0)] * 2 + [(False, 0)] * 2
    assert caveats.too_long(85, 100 if states_context else None) in found["notes"]
    assert any(len(text_of(each).split()) == 85 for each in server.requests) != states_context


def test_so_are_those_of_a_file():
    with PacedServer(context=100) as server:
        found = measure(server, workload(1.5, prompts=["long " * 200, "short"]))
    assert found["points"][0]["figures"] and not found["points"][0]["errors"]
    assert "do not fit its context" in found["notes"][0]


@pytest.mark.parametrize(
    ("status", "words", "outcome"),
    [
        (400, "request (600 tokens) exceeds the available context size (512 tokens), try increasing it", "too long"),
        (500, "input (600 tokens) is too large to process. increase the physical batch size", "too long"),
        (400, "This model's maximum context length is 512 tokens.", "too long"),
        (400, "Input length (600 tokens) exceeds the maximum allowed length (512 tokens).", "too long"),
        (500, "Context size has been exceeded.", "failed"),
        (503, "The request took too long", "failed"),
    ],
)
def test_only_a_refusal_of_the_prompts_own_length_is_no_error(status, words, outcome):
    with PacedServer(token_seconds=0) as server:
        warm = warmed_up(server)
        server.fails = lambda request: (status, words)
        assert warm.ask().outcome == outcome


def test_errors_are_counted_and_quote_no_key(monkeypatch):
    monkeypatch.setattr(load_test.secrets, "key_for", lambda checks: "the-key-of-chat")
    with PacedServer(fails=lambda request: (500, "No luck with the-key-of-chat")) as server:
        (point,) = measure(server, workload())["points"]
    assert 0 < point["errors"] == point["requests"] <= 11 and point["figures"] == {}
    assert "answered 500" in point["first_error"] and "No luck with [secret]" in point["first_error"]


def test_nor_a_prompt_from_a_file():
    with PacedServer(fails=lambda request: (500, f"Cannot read {text_of(request)}")) as server:
        found = measure(server, workload(prompts=["the patient's diagnosis"]))
    assert "answered 500" in found["points"][0]["first_error"] and "patient" not in json.dumps(found)


def test_the_first_points_of_a_slow_server_get_figures_at_the_cost_of_the_last():
    with PacedServer(token_seconds=0.3) as server:
        found = measure(server, workload(3, prompt_tokens=[16, 32, 64], concurrency=[1, 2], output_tokens=1000))
    first, *_, last = found["points"]
    assert first["figures"]["decode_tokens_per_second"] == pytest.approx(1 / 0.3, rel=0.5)
    assert (len(found["points"]), last["figures"], first["errors"], first["spread"]) == (6, {}, 0, {})
    assert caveats.OUT_OF_TIME in found["notes"]


@pytest.mark.parametrize("quirks", [{"hangs": (CHAT,)}, {"read_seconds": 10}], ids=["hung", "a long prefill"])
def test_a_silent_server_is_left_at_the_deadline(quirks):
    with PacedServer(**quirks) as server:
        found = measure(server, workload(2, concurrency=[2]))
    assert (found["points"][0]["figures"], found["points"][0]["errors"]) == ({}, 0)
    assert "no token came within" in found["notes"][0]


def test_making_many_long_prompts_keeps_the_time_too():
    with PacedServer(hangs=(CHAT,)) as server:
        found = measure(server, workload(2, prompt_tokens=[1 << 18], concurrency=[256]))
    assert (found["points"][0]["figures"], found["points"][0]["errors"]) == ({}, 0)


def test_one_that_lists_no_models_cannot_be_measured():
    with PacedServer(hangs=("/v1/models",)) as server, pytest.raises(Failure, match="did not list its models in time"):
        measure(server, workload())
    with pytest.raises(Failure, match=r"cannot be measured.*Connection refused"):
        measure(server, workload(600))


def test_progress_that_raises_closes_every_connection():
    def progress(step, detail):
        if server.open_requests == 4:
            raise BrokenPipeError

    def is_long(request):
        server.token_seconds = 600 * (request["max_tokens"] == 50)

    with PacedServer(fails=is_long) as server:
        with pytest.raises(BrokenPipeError):
            measure(server, workload(600, concurrency=[4], output_tokens=50), progress)
        wait_until(lambda: not server.open_requests, 10, "its requests to leave the server")
        sent = len(server.requests)
        time.sleep(0.3)
        assert len(server.requests) == sent


def test_progress_that_blocks_does_not_prolong_the_load():
    def progress(step, detail):
        wait_until(lambda: server.requests, 10)
        wait_until(lambda: not server.open_requests and server.requests[-1]["max_tokens"] == 5000, 10, "the end")

    with PacedServer() as server:
        assert measure(server, workload(output_tokens=5000), progress)["points"][0]["figures"]


@pytest.mark.parametrize("has_metrics", [True, False], ids=["by its counter", "by its connections"])
def test_other_clients_are_noticed(has_metrics):
    with PacedServer(has_metrics=has_metrics, token_seconds=0) as server:
        own, other = warmed_up(server), warmed_up(server)
        around = surroundings.Surroundings(own.checks, [], own.clients)
        around.start()
        server.token_seconds = 0 if has_metrics else 0.1
        own.ask(max_tokens=12)
        assert not around.was_shared(12)
        asking = threading.Thread(target=other.ask, args=("Another client's question", 10**4), daemon=True)
        asking.start()
        wait_until(lambda: around.was_shared(12), 30, "the other client to be noticed")
        other.clients.close()
        around.close()


def texts(asked, length, numbers):
    return [prompts.nth(asked, length, number).messages[0]["content"] for number in numbers]


def test_synthetic_prompts_differ_between_runs_only_in_their_first_words():
    first, again, second = (each.split() for each in texts(workload(), 200, [0, 0, 1]))
    assert len(first) == len(second) == 200
    assert first[:5] != again[:5] and first[5:] == again[5:] and first[5:20] != second[5:20]
    assert len(texts(workload(), 16, [0])[0].split()) == 16


def test_for_the_prefix_cache_they_are_all_the_same():
    asked = workload(600, uses_prefix_cache=True)
    assert len(set(texts(asked, 200, range(3)))) == 1
    with PacedServer(token_seconds=0) as server:
        warmed_up(server, asked).ask()
    assert "cache_prompt" not in server.requests[-1]


def test_a_files_prompts_are_taken_in_turn_and_led_by_other_words_each_time():
    salted = texts(workload(prompts=["one", "two"]), None, range(3))
    assert [each.split()[5:] for each in salted] == [["one"], ["two"], ["one"]] and salted[0] != salted[2]
    assert texts(workload(prompts=["one", "two"], uses_prefix_cache=True), None, range(3)) == ["one", "two", "one"]
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    ((lead, kept),) = texts(workload(prompts=[[image]]), None, [0])
    assert (lead["type"], kept) == ("text", image)


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ({"kind": "gateway"}, "services behind it"),
        ({"kind": "http"}, "`smoke.kind`"),
        ({"kind": "transcription"}, "audio"),
        ({"node": {"rank": 1, "hosts": ["head", "worker"]}}, "its group on head"),
    ],
)
def test_what_cannot_be_measured_says_why(checks, words):
    head = {"kind": "chat", "node": {"rank": 0, "hosts": ["head", "worker"]}}
    assert measurable.obstacle(head) is None and words in measurable.obstacle({**head, **checks})
