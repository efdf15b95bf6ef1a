"""Hostler's questions about a server's counters and gauges, on plain sockets: `http.client` is slow to import."""

from __future__ import annotations

import re
import socket
import time

from ...shared import own_tls

# `headway.Traffic` tells a poll from a client by its length, also another process's. So they all have the same.
LENGTH = 3001
_MOST_BYTES = 4 << 20
_HEAD_END = b"\r\n\r\n"


def request(route: str, key: str | None) -> bytes:
    authorization = f"Authorization: Bearer {key}\r\n" if key else ""
    headers = f"Host: localhost\r\nUser-Agent: hostler\r\n{authorization}Connection: close\r\nX-Padding: "
    return f"GET {route} HTTP/1.1\r\n{headers}".encode().ljust(LENGTH - len(_HEAD_END), b"-") + _HEAD_END


def exchange(endpoint: tuple[str, int], message: bytes, timeout: float, tls: bool = False) -> tuple[int, str]:
    """The status and the body. Raises `socket.timeout` unless all of it comes in time, and any other OSError."""
    deadline, received = time.monotonic() + timeout, b""
    plain = socket.create_connection(endpoint, _left(deadline))
    with plain, own_tls.wrap(plain) if tls else plain as connection:
        connection.sendall(message)
        while len(received) < _MOST_BYTES and not _is_whole(received):
            connection.settimeout(_left(deadline))
            if not (piece := connection.recv(1 << 18)):
                break
            received += piece
    head, _, body = received.partition(_HEAD_END)
    if not (status := re.match(rb"HTTP/\S+ (\d{3})", head)):
        raise ConnectionError("The answer is not HTTP.")
    return int(status[1]), (_unchunked(body) if _is_chunked(head) else body).decode(errors="replace")


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise socket.timeout
    return seconds


def _is_whole(received: bytes) -> bool:
    """Not every server closes the connection when it is asked to."""
    head, has_ended, body = received.partition(_HEAD_END)
    if _is_chunked(head):
        return body.endswith(b"\r\n0" + _HEAD_END)
    length = re.search(rb"(?im)^content-length: *(\d{1,12})", head)
    return bool(has_ended and length and len(body) >= int(length[1]))


def _is_chunked(head: bytes) -> bool:
    return bool(re.search(rb"(?im)^transfer-encoding: *chunked", head))


def _unchunked(body: bytes) -> bytes:
    pieces, at, size_line = [], 0, re.compile(rb"([0-9a-fA-F]{1,8})[^\r]*\r\n")
    while size := size_line.match(body, at):
        end = size.end() + int(size[1], 16)
        pieces.append(body[size.end() : end])
        at = end + len(b"\r\n")
    return b"".join(pieces)
