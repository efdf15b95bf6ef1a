"""HTTP servers on the lab's bridge, with a request log and byte ranges."""

import io
import json
import re
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    bytes_sent: int
    client: str


def open_content(content):
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(as_bytes(content))


def as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.record = Request(self.command, self.path, self.headers, 0, self.client_address[0])
        self.server.requests.append(self.record)
        self.server.answer(self)

    do_HEAD = do_GET

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def log_message(self, *_):
        pass

    def send(self, status, body=b"", headers=None):
        self.begin(status, len(body), headers)
        if self.command != "HEAD":
            self.write(body)

    def send_json(self, value, status=200, headers=None):
        self.send(status, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})

    def send_file(self, content, headers=None, corrupt=False):
        """Send the file or the range that was asked for. A corrupt file has its last byte inverted."""
        headers = {"Accept-Ranges": "bytes", "Content-Type": "application/octet-stream", **(headers or {})}
        with open_content(content) as file:
            size = file.seek(0, io.SEEK_END)
            wanted = self.wanted_range(size)
            start, stop = wanted or (0, size)
            if wanted and start >= stop:
                self.send(416, headers={"Content-Range": f"bytes */{size}"})
                return
            if wanted:
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            self.begin(206 if wanted else 200, stop - start, headers)
            file.seek(start)
            while self.command == "GET" and (chunk := file.read(min(1 << 20, stop - file.tell()))):
                if corrupt and file.tell() == size:
                    chunk = chunk[:-1] + bytes([chunk[-1] ^ 0xFF])
                self.write(chunk)

    def wanted_range(self, size):
        match = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", self.headers.get("Range", ""))
        if not match:
            return None
        first, last, tail = match.groups()
        if tail:
            return max(size - int(tail), 0), size
        return int(first), min(int(last) + 1, size) if last else size

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def write(self, chunk):
        # Counted first, so the log is complete by the time the client has its answer.
        self.record.bytes_sent += len(chunk)
        self.wfile.write(chunk)


class Background:
    """Makes a socketserver serve from a thread until it is closed."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Server(Background, ThreadingHTTPServer):
    """Calls answer(exchange) for each GET, HEAD and POST."""

    def __init__(self, address, answer, requests, tls=None):
        super().__init__((address, 0), Exchange)
        self.answer = answer
        self.requests = requests
        self.url = f"{'https' if tls else 'http'}://{address}:{self.server_address[1]}"
        if tls:
            # The handshake waits for the connection's own thread, so a silent client holds up no other.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.start()

    def server_bind(self):
        # HTTPServer's own would ask DNS for the bridge's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()
