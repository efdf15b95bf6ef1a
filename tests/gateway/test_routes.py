"""What real HAProxy, with Hostler's files, does with a request."""

import json
import random

from prometheus_client.parser import text_string_to_metric_families
from urllib3 import encode_multipart_formdata

from driving import wait_until
from driving.loopback_gateway import CHAT
from driving.streams import openai_client

ODD = "org/mo\"d\\el, 100% {x} 'é😀 $HOME"
PATHS = ["chat/completions", "completions", "responses", "messages", "messages/count_tokens", "embeddings", "rerank"]


def refusal(reply):
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json["error"].keys() == {"message", "type", "param", "code"}
    return reply.status, reply.json["error"]["code"]


def test_each_route_goes_by_its_model_and_its_body_passes_unchanged(gateway):
    one, other = gateway.site("one", "chat", "sql-adapter"), gateway.site("other", ODD)
    gateway.load()
    for path in PATHS:
        for model, site in [("chat", one), ("sql-adapter", one), ("chat:sql-adapter", one), (ODD, other)]:
            body = b' {"max_tokens" : -1,\r\n "model":%b, "x": 1.10 }\n' % json.dumps(model).encode()
            assert gateway.answerer(body, f"/v1/{path}?beta=true") == site.name
            assert site.engine.requests[-1][::2] == (f"/v1/{path}?beta=true", body)

    # The file comes first, and holds what looks like the field.
    decoy = b'\x00\xff\r\nContent-Disposition: form-data; name="model"\r\n\r\nchat\r\n'
    form, kind = encode_multipart_formdata([("file", ("model", decoy)), ("model", ODD)])
    assert gateway.answerer(form, "/v1/audio/transcriptions", headers={"Content-Type": kind}) == "other"
    assert other.engine.requests[-1][2] == form

    assert [each["id"] for each in gateway.ask("/v1/models").json["data"]] == ["chat", ODD, "sql-adapter"]
    assert gateway.ask("/v1/models/chat").json["object"] == "model"


def _value(draw, depth):
    if depth and draw.random() < 0.7:
        inner = [_value(draw, depth - 1) for _ in range(draw.randrange(4))]
        return inner if draw.random() < 0.5 else {draw.choice(["model", "role", '"}']): each for each in inner}
    return draw.choice([None, True, -1.5e-9, "", "decoy", '\\", "model": "decoy', "\\", "]}{[", "😀\n"])


def test_the_model_is_found_in_any_json(gateway):
    gateway.site("right", ODD), gateway.site("wrong", "decoy")
    gateway.load()
    draw, deep = random.Random(1), json.loads("[" * 200 + '{"model": "decoy"}' + "]" * 200)
    for _ in range(150):
        members = [("model", ODD), ("tools", deep), *((name, _value(draw, 4)) for name in ("messages", "input", "a"))]
        draw.shuffle(members)
        text = json.dumps(dict(members), ensure_ascii=draw.random() < 0.5, indent=draw.choice([None, 0, "\t"]))
        assert gateway.answerer(text.encode()) == "right", text
        cut = text[: draw.randrange(len(text))].encode()
        assert gateway.ask(CHAT, cut).status in (200, 400), cut
    assert gateway.sites[1].engine.requests == []


def test_no_shape_of_body_takes_more_than_one_pass(gateway):
    """HAProxy kills itself, with every stream, if one step of Lua takes seconds."""
    gateway.site("one", "chat")
    gateway.load()
    gap = b" " * 300_000
    for body in (b'{"model":"chat"%b}', b'{"messages":[%b],"model":"chat"}', b'%b{"model":"chat"}'):
        assert gateway.answerer(body % gap) == "one"
    for body in (b'{"model"%b', b"{%b", b'{"messages":[{"role"%b}]}', b"[" * 300_000 + b"%b"):
        assert gateway.ask(CHAT, body % gap).status == 400
    for value in (b'"%b"' % (b'\\"' * 1_000_000), b"[%b1]" % (b"1," * 4_000_000)):
        assert gateway.answerer(b'{"prompt":%b,"model":"chat"}' % value) == "one"
    form = {"Content-Type": f"multipart/form-data; boundary={'-' * 30_000}x"}
    assert gateway.ask("/v1/audio/transcriptions", b"-" * 3_000_000, headers=form).status == 400


def test_the_openai_clients_other_requests_are_routed(gateway):
    _, site = gateway.site("other", "chat"), gateway.site("one", ODD)
    with openai_client(f"http://127.0.0.1:{gateway.load().port}/v1", "alices-key") as client:
        client.audio.transcriptions.with_raw_response.create(model=ODD, file=("a.wav", bytes(100_000)))
        client.embeddings.with_raw_response.create(model=ODD, input="text")
        assert client.models.retrieve(ODD).id == ODD
    assert [path for path, *_ in site.engine.requests] == ["/v1/audio/transcriptions", "/v1/embeddings"]


def test_refusals_have_openais_shape_and_reach_no_engine(gateway):
    site = gateway.site("one", "chat")
    gateway.load()
    request = {"model": "chat"}
    for key in (None, "wrong", "alices-key2"):
        assert refusal(gateway.ask(CHAT, request, key=key)) == (401, "invalid_api_key")
    for path in ("/v1/models", "/metrics", "/hostler/status"):
        assert gateway.ask(path, key=None).status == 401
    assert refusal(gateway.ask(CHAT, {"model": "other"})) == (404, "model_not_found")
    assert refusal(gateway.ask("/v1/models/other")) == (404, "model_not_found")
    for body in (b"", b"[]", b'{"model": 1}', b'{"messages": [{"model": "chat"}]}'):
        assert refusal(gateway.ask(CHAT, body)) == (400, "model_missing")
    closed = ["/slots", "/invocations", "/v1/load_lora_adapter", f"{CHAT}/../../../slots", "/hostler/replicas/1"]
    for path in [*closed, "/hostler/status"]:
        assert refusal(gateway.ask(path, request)) == refusal(gateway.ask(path)) == (404, "unknown_url")

    site.take_out()
    gateway.await_state(site, "out")
    assert refusal(reply := gateway.ask(CHAT, request)) == (503, "model_unavailable")
    assert reply.headers["Retry-After"] == "5"
    assert site.engine.requests == []
    assert gateway.ask("/health", key=None).status == 200


def test_a_body_passes_up_to_the_stated_size(gateway):
    site = gateway.site("one", "chat")
    gateway.load()

    def body(size):
        end = b'"}], "model": "chat"}'
        return b'{"messages": [{"role": "user", "content": "'.ljust(size - len(end), b"x") + end

    def in_chunks(whole):
        return (whole[start : start + 50_000] for start in range(0, len(whole), 50_000))

    most = 32 << 20
    for sent in (body(most), in_chunks(body(most))):
        assert gateway.answerer(sent) == "one"
        assert site.engine.requests.pop()[2] == body(most)
    for sent in (body(most + 1), in_chunks(body(most + 1)), in_chunks(body(most + (2 << 20)))):
        assert refusal(reply := gateway.ask(CHAT, sent)) == (413, "request_too_large")
        assert "32 MiB" in reply.json["error"]["message"]


def test_a_stream_is_not_buffered_and_a_client_that_leaves_frees_its_engine(gateway):
    engine = gateway.site("one", "chat").engine
    gateway.load()
    connection = gateway.send(f"{CHAT}?pause", {"model": "chat"})
    with connection.getresponse() as response:
        assert response.readline() == b"first\n"
        assert not engine.left.is_set()
    connection.close()
    assert engine.left.wait(30)

    engine.left.clear()
    connection = gateway.send(f"{CHAT}?pause-silently", {"model": "chat"})
    wait_until(lambda: len(engine.requests) == 2)
    connection.close()
    assert engine.left.wait(30)


def test_each_side_keeps_its_keys(gateway):
    keyed, plain = gateway.site("keyed", "chat", key="engine %[src] 'key\""), gateway.site("plain", "other")
    gateway.keys["bob"] = "bobs, key"
    gateway.load()
    for model, site, expected in [("chat", keyed, f"Bearer {keyed.engine.key}"), ("other", plain, None)]:
        for how in ({}, {"key": None, "headers": {"x-api-key": "bobs, key"}}):
            assert gateway.answerer({"model": model}, **how) == site.name
            headers = site.engine.requests[-1][1]
            assert headers["Authorization"] == expected
            assert "alices-key" not in str(headers) and "bobs" not in str(headers)

    # What an engine is shown is no key to the gateway.
    ticket = {"x-hostler-ticket": headers["x-hostler-ticket"]}
    assert gateway.ask(CHAT, {"model": "chat"}, key=None, headers=ticket).status == 401
    keyed.engine.key = "changed"
    reply = gateway.ask(CHAT, {"model": "chat"})
    assert reply.status == 503 and b"engine" not in reply.body
    gateway.await_state(keyed, "key-refused")


def test_with_no_keys_it_is_open(gateway):
    gateway.site("one", "chat")
    gateway.keys = {}
    gateway.load()
    assert gateway.answerer({"model": "chat"}, key=None) == gateway.answerer({"model": "chat"}, key="any") == "one"
    assert gateway.ask("/hostler/status", key=None).status == 404


def test_the_log_and_the_metrics_name_the_key_and_the_model_and_nothing_that_a_client_wrote(gateway):
    gateway.site("one", ODD)
    gateway.load()
    for _ in range(2):
        gateway.answerer({"model": ODD, "messages": [{"role": "user", "content": "private"}]}, f"{CHAT}?private")
    gateway.ask(CHAT, {"model": "private"})
    gateway.ask("/private", key="private")

    metrics = gateway.ask("/metrics").body.decode()
    samples = [each for family in text_string_to_metric_families(metrics) for each in family.samples]
    counted = {tuple(each.labels.values()): each.value for each in samples if each.name.endswith("requests_total")}
    assert counted == {("alice", ODD, "200"): 2, ("alice", "-", "404"): 1, ("-", "-", "401"): 1}
    assert [each.value for each in samples if each.name.endswith("replica_ready")] == [1]
    wait_until(lambda: "status=401" in gateway.log)
    assert gateway.log.count("key=alice model=org") == gateway.log.count(f"one/chat path={CHAT} status=200") == 2
    assert "private" not in metrics + gateway.log and "alices-key" not in metrics + gateway.log
