"""Signed links, redirects and rate limits, for a host's downloader and the controller's, with stand-ins on loopback."""

import hashlib
import random
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import quote, unquote

import pytest

from hostler.agent.store import download, origins
from hostler.errors import HostlerError
from hostler.remote import patient_download
from hostler.run.supply import relaying
from hostler.shared.failure import Failure
from lab.hub import Hub
from lab.serving import Server

CONTENT = random.Random(0).randbytes(12 << 20)
FILE = {"digest": f"sha256:{hashlib.sha256(CONTENT).hexdigest()}", "size": len(CONTENT)}


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(closing(Server("127.0.0.1", answer, [])))


@pytest.fixture
def fetch(tmp_path):
    def fetch(url, token=None):
        origin = origins.Origin(url, token, origins.opener_for_origins())
        download.fetch(origin, {**FILE, "url": url}, str(tmp_path / "blob"), lambda *_: None, lambda *_: None)
        assert (tmp_path / "blob").read_bytes() == CONTENT

    return fetch


def send_content(exchange):
    exchange.send_file(CONTENT)


def ranges_asked(requests):
    return [request.headers["Range"] for request in requests]


def test_a_file_of_the_hub_is_resolved_once_and_with_no_range(fetch):
    with closing(Hub("127.0.0.1")) as hub:
        commit = hub.publish("org/model", {"m.gguf": CONTENT}, token="t0ken")
        fetch(f"{hub.url}/org/model/resolve/{commit}/m.gguf", "t0ken")
    resolves, pieces = hub.requests[:1], hub.requests[1:]
    assert ranges_asked(resolves) == [None]
    assert len(pieces) > 10 and all(ranges_asked(pieces))
    assert not any("/resolve/" in each.path or each.headers["Authorization"] for each in pieces)


def test_any_origin_that_binds_its_links_is_told_a_range_only_once(serve, fetch):
    def check_link(exchange):
        is_good = unquote(exchange.path[1:]) in ("", exchange.headers["Range"])
        return send_content(exchange) if is_good else exchange.send(403)

    storage = serve(check_link)
    origin = serve(
        lambda each: each.send(302, b"", {"Location": f"{storage.url}/{quote(each.headers['Range'] or '')}"})
    )
    fetch(f"{origin.url}/m.gguf")
    first, *later = ranges_asked(origin.requests)
    # At most one for each of its four connections.
    assert first == "bytes=0-0" and set(later) == {None} and len(later) <= 4


def test_a_mirror_of_the_hub_that_serves_the_file_itself_still_gets_ranges(serve, fetch):
    mirror = serve(send_content)
    fetch(f"{mirror.url}/org/model/resolve/main/m.gguf")
    first, *later = ranges_asked(mirror.requests)
    assert first is None and len(later) > 10 and all(later)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_each_redirect_is_followed_and_the_token_stays_at_home(serve, fetch, status):
    storage = serve(send_content)
    hops = {"/old": "/new name", "/new%20name": f"{storage.url}/file"}
    origin = serve(lambda exchange: exchange.send(status, b"", {"Location": hops[exchange.path]}))
    fetch(f"{origin.url}/old", "t0ken")
    assert [each.headers["Authorization"] for each in origin.requests] == ["Bearer t0ken"] * 2
    assert not any(each.headers["Authorization"] for each in storage.requests)


@pytest.mark.parametrize(
    ("location", "message"), [("/again", "without end"), ("file:///none", "no web address"), ("//[", "no web address")]
)
def test_a_redirect_that_leads_nowhere(serve, fetch, location, message):
    with pytest.raises(Failure, match=message):
        fetch(serve(lambda exchange: exchange.send(302, b"", {"Location": location})).url)


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(patient_download, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0))
    return pauses


def in_turn(*answers):
    """The last one repeats."""
    left = list(answers)
    return lambda exchange: (left.pop(0) if len(left) > 1 else left[0])(exchange)


def refuse(status, retry_after=None):
    return lambda exchange: exchange.send(status, b"", {"Retry-After": retry_after} if retry_after else None)


def break_off(exchange):
    exchange.begin(200, len(CONTENT), None)
    exchange.write(CONTENT[: 3 << 20])
    exchange.close_connection = True


def relay(server, start=0, token=None, progress=lambda *_: None):
    return b"".join(relaying.from_origin(token, progress, [{"place": f"{server.url}/m?s3cret", "start": start}]))


def test_the_relay_waits_as_long_as_it_is_asked_to_and_says_so(serve, pauses):
    server, lines = serve(in_turn(refuse(429, "40"), refuse(429), refuse(503), refuse(503, "7"), send_content)), []
    assert relay(server, 5, progress=lambda *line: lines.append(line)) == CONTENT[5:]
    assert pauses == [40, 5, 0.75, 7]
    assert lines[0] == ("wait", f"{server.url}/m: it answered 429; the controller asks again in 40 s")


@pytest.mark.parametrize("then", [send_content, lambda exchange: exchange.send(200, CONTENT)])
def test_the_relay_carries_on_where_a_connection_broke(serve, pauses, then):
    server = serve(in_turn(break_off, then))
    assert relay(server) == CONTENT
    assert ranges_asked(server.requests) == [None, f"bytes={3 << 20}-"]


@pytest.mark.parametrize(
    ("answer", "waits", "message"),
    [
        (refuse(429, "300"), 3, "with 429. Apply again"),
        (refuse(500), 2, "with 500. Apply again"),
        (refuse(404), 0, r"with 404\.$"),
        (lambda exchange: setattr(exchange, "close_connection", True), 2, "Neither the host nor the controller"),
    ],
)
def test_the_relays_patience_has_an_end(serve, pauses, answer, waits, message):
    with pytest.raises(HostlerError, match=message) as caught:
        relay(serve(answer))
    assert len(pauses) == waits and "s3cret" not in caught.value.message


def test_the_relay_follows_a_308_and_its_token_outranks_netrc(serve, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    storage = serve(send_content)
    origin = serve(lambda exchange: exchange.send(308, b"", {"Location": storage.url}))
    assert relay(origin, token="t0ken") == CONTENT
    assert origin.requests[0].headers["Authorization"] == "Bearer t0ken"
    assert "t0ken" not in str(storage.requests[0].headers)
