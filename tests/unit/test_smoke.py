"""The smoke check's verdict, through the host's transport, on a loopback server."""

import json

import pytest

from hostler.agent.observe import local_http
from hostler.shared.failure import Failure
from hostler.shared.smoke import smoke_check
from hostler.shared.smoke.exchanges import Refused
from lab.serving import Server

PARIS = "The capital of France is Paris."
CHECKS = {
    "address": "127.0.0.1",
    "model": "m",
    "adapters": [],
    "adapter_listing": "/v1/models",
    "key_secret": None,
    "kind": "chat",
    "reasons": False,
    "prompt": "?",
    "expect": "Paris",
    "max_tokens": 8,
    "timeout": 10,
}
ROUTES = {
    "chat": "/v1/chat/completions",
    "base": "/v1/completions",
    "embedding": "/v1/embeddings",
    "rerank": "/v1/rerank",
    "classification": "/classify",
    "transcription": "/v1/audio/transcriptions",
    "http": "/",
}


def verdict(reply, status=200, listed=({"id": "m"},), **changes):
    """`reply` is the body, or makes it from the request. Only the route of the kind exists."""
    checks = {**CHECKS, **changes}

    def answer(exchange):
        request = json.loads(exchange.body) if exchange.command == "POST" and b"RIFF" not in exchange.body else None
        if exchange.path == "/v1/models":
            return exchange.send_json({"data": listed})
        body = reply(request) if callable(reply) else reply
        found = exchange.path == ROUTES[checks["kind"]]
        exchange.send(status if found else 404, (body if isinstance(body, str) else json.dumps(body)).encode())

    server = Server("127.0.0.1", answer, [])
    checks["port"] = server.server_address[1]
    try:
        return local_http.SmokeClient(checks, "chat", print).smoke_check()
    finally:
        server.close()


def says(text, thought=0, field="reasoning_content", spoil=lambda events: events):
    """Thinks for `thought` tokens first, in `field`. A field that no client knows hides the thoughts."""

    def reply(request):
        tokens = [(field, f"step {n}, ") for n in range(thought)] + [("content", f"{each} ") for each in text.split()]
        sent = tokens[: request["max_tokens"]]
        finish = "stop" if sent == tokens else "length"
        whole = {"content": None} | {key: "".join(word for part, word in sent if part == key) for key, _ in sent}

        def choice(part, message, finish=None):
            said = {"text": message.get("content")} if "prompt" in request else {part: message}
            return json.dumps({"choices": [{**said, "finish_reason": finish}]})

        if not request["stream"]:
            return choice("message", whole, finish)
        events = [*(choice("delta", {part: word}) for part, word in sent), choice("delta", {}, finish), "[DONE]"]
        return "".join(f"data: {event}\n\n" for event in spoil(events))

    return reply


def vectors(*rows):
    return {"data": [{"index": index, "embedding": row} for index, row in enumerate(rows)]}


def classes(*rows):
    return {"data": [{"index": index, "label": "POSITIVE", "probs": row} for index, row in enumerate(rows)]}


def scores(*values):
    return {"results": [{"index": index, "relevance_score": value} for index, value in enumerate(values)][::-1]}


@pytest.mark.parametrize(
    ("reply", "changes", "answer"),
    [
        (says(PARIS), {}, PARIS),
        (says(PARIS, 100), {}, PARIS),
        (says(PARIS, 100, "reasoning"), {}, PARIS),
        (says(PARIS, 100, "hidden"), {}, PARIS),
        (says(PARIS, 100, "content"), {"reasons": True}, PARIS),
        (says("Paris. " * 8), {"kind": "base"}, "Paris."),
        (vectors([1, 0], [0, 1], [3, 4]), {"kind": "embedding"}, "2 dimensions; a related text scores 0.6 and"),
        (vectors([1], [1], [1]), {"kind": "embedding", "expect": ""}, "1 dimensions"),
        (scores(-9.5, 7), {"kind": "rerank"}, "scores 7 and an unrelated one -9.5"),
        ([{"index": 1, "score": 0.9}, {"index": 0, "score": 0.1}], {"kind": "rerank"}, "scores 0.9"),
        (classes([0.1, 0.9], [0.6, 0.4]), {"kind": "classification", "expect": "posit"}, "POSITIVE (0.9), of 2"),
        ({"text": " you"}, {"kind": "transcription"}, "hears 'you'"),
        ({"text": "."}, {"kind": "transcription"}, "hears '.'"),
        ("node_load1 0.5", {"kind": "http", "expect": "node_load1", "listed": None}, "/ answers 200"),
        ("", {"kind": "http", "expect": None, "status": 302}, "/ answers 302"),
        (lambda request: " " * (5 << 20), {"kind": "http", "expect": None}, "/ answers 200"),
        (says(PARIS), {"other_names": ["old"], "listed": [{"id": "old", "aliases": ["m"]}]}, PARIS),
    ],
)
def test_a_sound_server_passes(reply, changes, answer):
    figures = verdict(reply, **changes)
    assert answer in figures["answer"]
    assert (figures["tokens_per_second"] is None) == (changes.get("kind", "chat") not in ("chat", "base"))


@pytest.mark.parametrize(
    ("reply", "changes", "complaint"),
    [
        (says(""), {}, "is empty"),
        (says("!!!!!!!!"), {}, "has no letter or digit"),
        (says("Paris \ufffd\ufffd\ufffd"), {}, "is not text"),
        (says("Paris " * 8), {}, "repeats itself"),
        (says("Paris!!!!!!!!"), {"kind": "base"}, "repeats itself"),
        (says("It is Berlin."), {}, "does not contain 'Paris'"),
        (says("It is Berlin.", 100), {}, "does not contain 'Paris'"),
        (says(PARIS, 2000, "hidden"), {}, "is empty"),
        (says(PARIS, spoil=lambda events: events[:-2]), {}, "broke off"),
        (says(PARIS, spoil=lambda events: events[-1:]), {}, "streamed completion is empty"),
        (says(PARIS, spoil=lambda events: ['{"cho', *events]), {}, "OpenAI's format"),
        (says(PARIS, spoil=lambda events: [events[0], '{"error": "oom"}']), {}, "reported an error"),
        (says(PARIS), {"model": "other"}, "not 'other'"),
        (says(PARIS), {"adapters": ["sql"]}, "does not list the adapter"),
        ("<html>", {}, "OpenAI's format"),
        (lambda request: " " * (5 << 20), {}, "more than 4 MiB"),
        (vectors([1], [1]), {"kind": "embedding"}, "three vectors"),
        (vectors([1], [None], [1]), {"kind": "embedding"}, "three vectors"),
        (vectors([1], [float("nan")], [1]), {"kind": "embedding"}, "three vectors"),
        (vectors([0], [0], [0]), {"kind": "embedding"}, "zero"),
        (vectors([1, 2], [1, 2], [1, 2]), {"kind": "embedding"}, "cannot tell texts apart"),
        (scores(0.5, 0.5), {"kind": "rerank"}, "cannot tell texts apart"),
        (scores(0.5), {"kind": "rerank"}, "a score for each"),
        (classes([0.5, 0.5], [0.5, 0.5]), {"kind": "classification", "expect": None}, "cannot tell texts apart"),
        (classes([0.1, None], [0.6, 0.4]), {"kind": "classification"}, "the classes of each text"),
        (classes([0.1, 0.9], [0.6, 0.4]), {"kind": "classification"}, "gives the label 'POSITIVE', not 'Paris'"),
        ({"text": "!" * 200}, {"kind": "transcription"}, "has no letter or digit"),
        ({"error": "no ffmpeg"}, {"kind": "transcription"}, "did not answer with a text"),
        ("<html>", {"kind": "http"}, "does not contain 'Paris'"),
        ("", {"kind": "http", "path": "/helth"}, "answered 404.*smoke.path"),
        (says(PARIS), {"other_names": ["old"]}, "not 'old'"),
        (says(PARIS), {"listed": None}, "lists no model"),
        (says("Berlin"), {"model": None, "listed": [{"id": "a"}, {"id": "b"}]}, "served_name.*'a': .*'b': "),
    ],
)
def test_a_broken_server_fails(reply, changes, complaint):
    with pytest.raises(Failure, match=complaint):
        verdict(reply, **changes)


@pytest.mark.parametrize("kind", [kind for kind in ROUTES if kind != "http"])
@pytest.mark.parametrize(("status", "error"), [(503, smoke_check.Loading), (500, Refused)])
def test_loading_is_told_from_failing(kind, status, error):
    with pytest.raises(Failure, match=f"answered {status}") as raised:
        verdict({}, status, kind=kind)
    assert raised.type is error


@pytest.mark.parametrize(
    ("listed", "asked"),
    [
        ([{"id": "nomic-embed-text:latest"}, {"id": "good"}], ["good"]),
        ([{"id": "huge"}, {"id": "good", "status": {"value": "loaded"}}], ["good"]),
        ([{"id": "odd"}, {"id": "good"}, {"id": "huge"}], ["odd", "good"]),
    ],
)
def test_one_of_many_models_has_to_pass(listed, asked):
    seen = {}

    def reply(request):
        seen[request["model"]] = True
        return says(PARIS if request["model"] == "good" else "")(request)

    assert verdict(reply, model=None, listed=listed)["model"] == "good"
    assert list(seen) == asked
