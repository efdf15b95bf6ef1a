"""What the proofs make of a server's answers, on stand-in servers on loopback. tests/real_engines has the real ones."""

import base64
import json
import threading
import zlib

import pytest

from hostler.agent.proofs import samples, survey
from hostler.agent.switch import way_back
from hostler.shared.failure import Failure
from lab.serving import Server

CHAT = "/v1/chat/completions"
CALL = {"function": {"name": "get_weather", "arguments": '{"city": "Paris"}'}}
KEY = "the-key-of-this-server"


def tokens(request):
    content = request.get("input") or request["messages"][0]["content"]
    return 20 + (len(content.split()) if isinstance(content, str) else 260)


def reply(request, message=None, **more):
    choice = {"message": message or {"content": "Yes."}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": tokens(request)}, **more}


def llamacpp(context=4096, vision=False, audio=False, tools=False, speculative=False):
    return {
        "/props": {
            "default_generation_settings": {"n_ctx": context},
            "total_slots": 4,
            "modalities": {"vision": vision, "audio": audio},
        },
        "/slots": [{"speculative": speculative}],
        "/apply-template": {"prompt": "get_weather Hello" if tools else "Hello"},
    }


def listing(**entry):
    return {"/v1/models": {"data": [{"id": "m", **entry}]}}


@pytest.fixture
def examine(monkeypatch):
    """A route's answer is a value, a status with a value, or a function of the request that gives either."""
    monkeypatch.setattr("hostler.agent.runtime.secrets.values", lambda names: dict.fromkeys(names, KEY))

    def examine(routes, *owed, speed=50, needs_key=False, **checks):
        routes, examine.inferred = {**listing(), CHAT: reply, **routes}, []

        def answer(exchange):
            if needs_key and exchange.headers["Authorization"] != f"Bearer {KEY}":
                return exchange.send_json({}, 401)
            request = json.loads(exchange.body) if exchange.command == "POST" else None
            examine.inferred += [request] if request and exchange.path.startswith("/v1/") else []
            found = routes.get(exchange.path, (404, {}))
            found = found(request) if callable(found) else found
            status, body = found if isinstance(found, tuple) else (200, found)
            exchange.send(status, (body if isinstance(body, str) else json.dumps(body)).encode())

        server = Server("127.0.0.1", answer, [])
        checks = {**way_back._UNKNOWN, "port": server.server_address[1], "model": "m", "key_secret": "k", **checks}
        try:
            figures = {"tokens_per_second": speed}
            return survey.of(way_back._blank("chat.service", "chat", checks), figures, owed, [], lambda *_: None)
        finally:
            server.close()

    return examine


def states(abilities):
    return {ability: each["state"] for ability, each in abilities["found"].items()}


def special(answer):
    """For a request with tools or an image. Any other is answered."""
    return lambda request: answer if "tools" in request or "image_url" in str(request) else reply(request)


def test_a_slow_server_is_only_asked(examine):
    found = examine(llamacpp(8192, vision=True, tools=True, speculative=True), "context", speed=0.8, context=8192)
    assert (found["context"], found["slots"], examine.inferred) == (8192, 4, [])
    assert states(found) == dict.fromkeys(["context", "vision", "draft", "tools"], "offered")


def test_a_no_from_the_engine_costs_no_request(examine):
    found = examine(llamacpp(256), "tools", "vision", "draft", "context", context=1024)
    assert set(states(found).values()) == {"lacking"} and examine.inferred == []
    assert found["found"]["context"]["detail"] == "One request gets 256 tokens, and `smoke.context` asks for 1024."


def test_a_quick_server_has_what_it_offers_tried(examine):
    found = examine({**llamacpp(vision=True, tools=True), CHAT: special((500, "broken"))})
    assert states(found) == dict.fromkeys(["vision", "draft", "tools"], "lacking")
    assert "answered 500" in found["found"]["vision"]["detail"]


def test_a_try_that_breaks_the_server_is_a_failure_though_nothing_was_owed(examine):
    with pytest.raises(Failure, match=r"no longer answers since it was tried for `tools`.*engine is dead"):
        examine({CHAT: (500, "The engine is dead.")})


def test_a_try_that_is_given_up_is_waited_out(examine):
    asked_again = threading.Event()

    def answer(request):
        if "image_url" in str(request):
            asked_again.wait(60)
        asked_again.set()
        return reply(request)

    assert states(examine({CHAT: answer}, "vision", timeout=2, speed=1))["vision"] == "unknown"
    assert asked_again.is_set()


def test_no_image_is_sent_to_a_server_that_has_not_offered_to_take_one(examine):
    assert "vision" not in examine({})["found"]
    assert "image_url" not in str(examine.inferred) and examine.inferred


def test_a_projector_for_audio_is_no_failure(examine):
    assert states(examine(llamacpp(audio=True), "vision"))["vision"] == "unknown"


@pytest.mark.parametrize(("needs_key", "state"), [(True, "works"), (False, "lacking")])
@pytest.mark.parametrize("kind", ["chat", "embedding"])
def test_the_key(examine, kind, needs_key, state):
    assert states(examine({"/v1/embeddings": reply}, "key", needs_key=needs_key, kind=kind))["key"] == state


def test_a_key_that_the_server_quotes_is_concealed(examine):
    assert KEY not in str(found := examine({CHAT: special((400, f"bad request with {KEY}"))}, "tools"))
    assert "[secret]" in str(found)


def only_when_required(request):
    return reply(request, {"tool_calls": [CALL]} if request.get("tool_choice") else None)


def after_thinking(request):
    if request["max_tokens"] < 500:
        return {**reply(request), "choices": [{"message": {"reasoning": "So"}, "finish_reason": "length"}]}
    return reply(request, {"tool_calls": [CALL]})


def unparsed(request):
    return only_when_required(request) if "tool_choice" in request else reply(request, {"content": json.dumps(CALL)})


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (lambda request: reply(request, {"tool_calls": [CALL]}), "works"),
        (only_when_required, "works"),
        (after_thinking, "works"),
        (reply, "lacking"),
        (unparsed, "lacking"),
        (
            lambda request: reply(request, {"tool_calls": [{"function": {**CALL["function"], "arguments": "{"}}]}),
            "lacking",
        ),
        (special((400, "needs --enable-auto-tool-choice")), "lacking"),
        ([], "lacking"),
    ],
)
def test_tools(examine, answer, state):
    assert states(examine({CHAT: answer}, "tools"))["tools"] == state


@pytest.mark.parametrize(("answer", "state"), [(reply, "works"), ({"usage": {"prompt_tokens": 9}}, "lacking")])
def test_an_image_has_to_lengthen_the_prompt(examine, answer, state):
    assert states(examine({CHAT: answer}, "vision"))["vision"] == state


def test_the_image_is_a_whole_png():
    png = base64.b64decode(samples.question_with_image()[0]["image_url"]["url"].partition(",")[2])
    assert png.startswith(b"\x89PNG") and png.endswith(b"IEND\xaeB`\x82")
    assert len(zlib.decompress(png.partition(b"IDAT")[2])) == 64 * (1 + 64 * 3)


def vllm_counters(drafted, accepted):
    lines = {"generation": 9, "spec_decode_num_draft": drafted, "spec_decode_num_accepted": accepted}
    text = "".join(f'vllm:{name}_tokens_total{{engine="0"}} {value}.0\n' for name, value in lines.items())
    return {**listing(owned_by="vllm"), "/metrics": text}


def sglang_length(length):
    info = {"speculative_algorithm": "EAGLE", "internal_states": [{"avg_spec_accept_length": length}]}
    return {**listing(owned_by="sglang"), "/server_info": info}


@pytest.mark.parametrize(
    ("routes", "state"),
    [
        ({CHAT: {"timings": {"draft_n": 9, "draft_n_accepted": 4}}}, "works"),
        ({CHAT: {"timings": {"draft_n": 9, "draft_n_accepted": 0}}}, "lacking"),
        ({CHAT: {"timings": {"predicted_n": 32}}}, "lacking"),
        ({CHAT: {"usage": {"spec_decode_ran": True, "accept_rate": 0.6}}}, "works"),
        ({CHAT: {"usage": {"spec_decode_ran": False, "accept_rate": 0.0}}}, "lacking"),
        (vllm_counters(30, 12), "works"),
        (vllm_counters(30, 0), "lacking"),
        ({**listing(owned_by="vllm"), "/metrics": "vllm:generation_tokens_total 9.0\n"}, "lacking"),
        (listing(owned_by="vllm"), "unknown"),
        (sglang_length(2.4), "works"),
        (sglang_length(1.0), "lacking"),
        ({"/props": {"speculative_mode": "dflash", "speculative": {"enabled": True}}}, "offered"),
        ({}, "unknown"),
    ],
)
def test_a_draft(examine, monkeypatch, routes, state):
    monkeypatch.setattr("hostler.agent.proofs.tries._COUNTER_SECONDS", 0)
    assert states(examine(routes, "draft"))["draft"] == state


def limited(most, cuts=False):
    def answer(request):
        if tokens(request) <= most:
            return reply(request)
        return {"usage": {"prompt_tokens": most}} if cuts else (500, "input is too large to process")

    return answer


@pytest.mark.parametrize(
    ("answer", "words"),
    [(limited(2048), ""), (limited(512), "It refuses a text of about 1024"), (limited(1500, cuts=True), "to 1500.")],
)
def test_an_embedder_takes_a_text_as_long_as_its_context(examine, answer, words):
    found = examine({**llamacpp(2048), "/v1/embeddings": answer}, "context", kind="embedding", speed=None)["found"]
    assert found["context"]["state"] == ("lacking" if words else "works") and words in found["context"]["detail"]
    assert words or 2030 < max(map(tokens, examine.inferred)) <= 2048


@pytest.mark.parametrize(("most", "state"), [(5000, "works"), (4096, "lacking")])
def test_a_context_that_is_not_stated_is_tried_whatever_it_costs(examine, most, state):
    assert states(examine({CHAT: limited(most)}, "context", context=5000, speed=0.8))["context"] == state


def test_long_texts_end_where_they_would_take_too_long(examine, monkeypatch):
    monkeypatch.setattr("hostler.agent.proofs.long_texts._MOST_SECONDS", 0)
    found = examine(llamacpp(131072), "context", context=100_000)["found"]["context"]
    assert found == {"state": "offered", "detail": "It was tried up to 64 tokens."}
