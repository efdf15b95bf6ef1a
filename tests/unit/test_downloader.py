"""The downloader against a faulty origin on loopback."""

import hashlib
import os
import random
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from hostler.agent.store import download, large_files, origins, partial
from hostler.shared import disk
from hostler.shared.failure import Failure
from lab.faulty_origin import FaultyOrigin

SIZE = 8 << 20
CONTENT = random.Random(0).randbytes(SIZE)
DIGEST = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def origin():
    origin = FaultyOrigin("127.0.0.1", CONTENT)
    yield origin
    origin.close()


@pytest.fixture
def blob(tmp_path):
    return tmp_path / "blob"


def fetch(origin, blob, on_rehashed=lambda *_: None):
    source = origins.Origin(origin.url, None, origins.opener_for_origins())
    file = {"digest": DIGEST, "size": SIZE, "url": origin.url}
    download.fetch(source, file, str(blob), lambda *_: None, on_rehashed)


def leave_part(origin, blob, content=CONTENT, pieces=7):
    part = partial.Partial(str(blob), DIGEST, SIZE, {origin.url: origin.etag})
    for start in range(0, pieces * part.piece, part.piece):
        part.durable = part.done
        part.write(start, memoryview(content)[start : start + part.piece])
    part.close()


def test_hashing_what_had_come_shows_progress(origin, blob, monkeypatch):
    leave_part(origin, blob)
    reports, has_reported, chunks = [], threading.Event(), large_files.chunks
    monkeypatch.setattr(large_files, "chunks", lambda *where: chunks(*where) if has_reported.wait(30) else [])
    fetch(origin, blob, lambda *report: (reports.append(report), has_reported.set()))
    assert reports[0] == (0, 7 << 20) and blob.read_bytes() == CONTENT


def test_an_outage_is_not_taken_for_the_lack_of_a_route(origin, blob, monkeypatch):
    monkeypatch.setattr(download, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(download._Transfer, "_piece", lambda *_: os.close(-1))
    with pytest.raises(Failure, match=r"has stopped answering.*Apply again") as raised:
        fetch(origin, blob)
    assert not isinstance(raised.value, origins.Unavailable)


def test_another_etag_on_the_same_bytes_costs_nothing(origin, blob):
    leave_part(origin, blob)
    origin.etag = '"another server"'
    fetch(origin, blob)
    assert blob.read_bytes() == CONTENT and origin.bytes_sent < SIZE / 4


@pytest.mark.parametrize("etag", ['"1"', '"2"'])
def test_pieces_of_another_file_are_fetched_again(origin, blob, etag):
    leave_part(origin, blob, bytes(SIZE))
    origin.etag = etag
    fetch(origin, blob)
    assert blob.read_bytes() == CONTENT and origin.bytes_sent < SIZE * 1.2


def test_a_wrong_hash_leaves_nothing(origin, blob):
    leave_part(origin, blob)
    origin.content, origin.etag = bytes(SIZE), '"2"'
    with pytest.raises(Failure, match="It was discarded"):
        fetch(origin, blob)
    assert os.listdir(blob.parent) == []


def test_one_answer_without_ranges_does_not_start_over(origin, blob, monkeypatch):
    leave_part(origin, blob)
    answers = iter([False])
    monkeypatch.setattr(FaultyOrigin, "ranges", property(lambda _: next(answers, True)), raising=False)
    fetch(origin, blob)
    assert [request.headers["Range"] for request in origin.requests[2:]] == [f"bytes={7 << 20}-{SIZE - 1}"]


def test_a_crash_while_sealing_leaves_a_part_that_can_be_written(origin, blob, monkeypatch):
    leave_part(origin, blob, pieces=8)
    monkeypatch.setattr(disk, "rename", lambda *_: 1 / 0)
    with suppress(ZeroDivisionError):
        partial.seal(str(blob))
    monkeypatch.undo()
    assert os.stat(f"{blob}.part").st_mode & 0o200
    fetch(origin, blob)
    assert blob.read_bytes() == CONTENT and origin.bytes_sent == 1


def test_the_last_write_does_not_wait_for_a_save_that_never_comes(blob):
    part = partial.Partial(str(blob), DIGEST, 4 << 20, {})
    writer = threading.Thread(
        target=lambda: [part.write(index << 20, memoryview(bytes(1 << 20))) for index in range(4)], daemon=True
    )
    writer.start()
    writer.join(20)
    assert not writer.is_alive()
    part.close()


def test_a_link_that_expired_during_a_long_hash_is_asked_for_again(origin, blob, monkeypatch):
    source = origins.Origin(origin.url, None, origins.opener_for_origins())
    transfer = download._Transfer(source, {"digest": DIGEST}, str(blob), lambda *_: None, lambda *_: None, True)
    transfer.last_heard = 1.0
    monkeypatch.setattr(download, "time", SimpleNamespace(monotonic=lambda: 3600.0, sleep=lambda _: None))
    errors = [origins.TryAgain("its link had expired", 0)]

    def attempt():
        if errors:
            raise errors.pop()
        return "done"

    assert transfer._patiently(attempt) == "done"


def test_no_proxy_of_the_system_applies(origin, blob, monkeypatch):
    proxy = FaultyOrigin("127.0.0.1", CONTENT)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(disk, "peek", lambda _: f'http_proxy={proxy.url}\nNO_PROXY="example.org,127.0.0.1"\n')
    fetch(origin, blob)
    proxy.close()
    assert origin.requests and not proxy.requests


def test_a_file_system_that_refuses_direct_reads(blob, monkeypatch):
    blob.write_bytes(CONTENT)
    errors, read = [OSError(22, "Invalid argument")], os.preadv

    def refuse_once(*arguments):
        if errors:
            raise errors.pop()
        return read(*arguments)

    monkeypatch.setattr(os, "preadv", refuse_once)
    assert large_files.digest_like(DIGEST, str(blob)) == DIGEST


def test_an_upload_carries_on_at_its_offset_whatever_came_after(blob):
    blob.write_bytes(b"abcd")
    with large_files.Writer(str(blob), 2) as writer:
        writer.write(b"CDE")
    assert blob.read_bytes() == b"abCDE"
