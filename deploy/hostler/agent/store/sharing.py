"""Serves some blobs to other hosts for one run: over TLS, to those who have the run's token, and not for long."""

from __future__ import annotations

import hmac
import ipaddress
import json
import os
import re
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING

from ...shared import actions, disk
from ...shared.failure import Failure
from ...shared.sizes import MIB
from ..state import lock
from ..system import jobs
from . import large_files

if TYPE_CHECKING:
    from ...shared.types.files import FileTail, Listening, Offer
    from ...shared.types.progress import Progress


# With no controller following it, the job ends after this long without a download.
_IDLE_SECONDS = 30
# Other hosts try each in turn, and wait seconds for one that they cannot reach.
_MOST_ADDRESSES = 8


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, offer: Offer) -> None:
        self.offer, self.last_served = offer, time.monotonic()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with open(os.memfd_create("identity"), "w") as memory:
            memory.write(offer["identity"])
            memory.flush()
            self.tls.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        self.address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
        super().__init__(("", offer["port"]), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.settimeout(60)
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
            _Handler(secured, ("", 0), self)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        offer = self.server.offer
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {offer['token']}".encode()):
            return self.send_error(401)
        path = offer["files"].get(self.path[1:], "")
        if not os.path.isfile(path):
            return self.send_error(404)
        size = os.path.getsize(path)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if size else None
        start, stop = (min(int(span[1]), size), min(int(span[2]) + 1, size)) if span else (0, size)
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(stop - start))
        if span:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.end_headers()
        for chunk in large_files.chunks(path, start, stop, MIB):
            self.wfile.write(chunk)
            self.server.last_served = time.monotonic()

    def log_message(self, format: str, *args: object) -> None:
        """A stranger's requests must not fill the journal."""


@actions.SHARE_FILES.handler
def serve(offer: Offer, progress: Progress) -> None:
    try:
        server = _Server(offer)
    except OSError as error:
        raise Failure(f"Cannot share files on port {offer['port']}: {error.strerror}.") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    listening: Listening = {"port": server.server_address[1], "addresses": _addresses()}
    progress("listening", json.dumps(listening))
    while not os.path.exists(_stop_file(offer["job"])):
        if lock.is_watched(offer["job"]):
            server.last_served = time.monotonic()
        if time.monotonic() - server.last_served > _IDLE_SECONDS:
            break
        time.sleep(0.2)


def _stop_file(job: str) -> str:
    return f"{jobs.FOLDER}/{job}/stop"


@actions.STOP_SHARING.handler
def stop(job: str, progress: Progress) -> None:
    disk.write(_stop_file(job), "")


def _addresses() -> list[str]:
    found = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", disk.peek("/proc/net/fib_trie"))
    found += [str(ipaddress.ip_address(int(line[:32], 16))) for line in disk.peek("/proc/net/if_inet6").splitlines()]
    usable = [
        each for each in map(ipaddress.ip_address, dict.fromkeys(found)) if not (each.is_loopback or each.is_link_local)
    ]
    podmans_own = ipaddress.ip_network("10.88.0.0/15")
    return [
        str(each) for each in sorted(usable, key=lambda each: (each.version, each.version == 4 and each in podmans_own))
    ][:_MOST_ADDRESSES]


@actions.SEND_FILES.handler
def read_out(wanted: list[FileTail], progress: Progress) -> Iterator[None]:
    """For the controller to relay, framed as `blobs.receive` takes them."""
    sizes = [os.path.getsize(tail["place"]) for tail in wanted]
    yield None
    for tail, size in zip(wanted, sizes):
        if tail["start"] < size:
            for chunk in filter(None, large_files.chunks(tail["place"], tail["start"], size, MIB)):
                sys.stdout.buffer.writelines([b"%d\n" % len(chunk), chunk])
        sys.stdout.buffer.write(b"0\n")
    sys.stdout.buffer.flush()
