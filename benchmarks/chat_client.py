"""A client that streams chat completions over one kept connection, and times them."""

import http.client
import json
import time
from contextlib import closing
from dataclasses import dataclass

from .timing import WrongAnswer


@dataclass(frozen=True)
class Door:
    """Where a client asks: an engine, or a proxy."""

    address: str
    port: int
    key: str = "none"

    def connect(self):
        return closing(Connection(self))


@dataclass(frozen=True)
class Answer:
    text: str
    headers: http.client.HTTPMessage
    usage: dict | None
    sent: float
    first_token: float
    ended: float

    @property
    def wait(self):
        return self.first_token - self.sent


class Connection:
    def __init__(self, door):
        self._link = http.client.HTTPConnection(door.address, door.port, timeout=300)
        self._headers = {"Authorization": f"Bearer {door.key}", "Content-Type": "application/json"}

    def stream(self, model, messages, **options):
        body = json.dumps({"model": model, "messages": messages, "stream": True, **options}).encode()
        sent = time.perf_counter()
        self._link.request("POST", "/v1/chat/completions", body, self._headers)
        response = self._link.getresponse()
        if response.status != 200:
            raise WrongAnswer(f"Port {self._link.port} answered {response.status}: {response.read()!r}")
        text, usage, first_token, is_done = "", None, None, False
        for line in response:
            arrived = time.perf_counter()
            if line.startswith(b"data: [DONE]"):
                is_done = True
            elif line.startswith(b"data: "):
                event = json.loads(line.removeprefix(b"data: "))
                usage = event.get("usage") or usage
                text += "".join(choice["delta"].get("content") or "" for choice in event["choices"])
                if text and first_token is None:
                    first_token = arrived
        if not (is_done and text):
            raise WrongAnswer(f"A stream from port {self._link.port} was empty or cut: {text!r}")
        return Answer(text, response.headers, usage, sent, first_token, time.perf_counter())

    def close(self):
        self._link.close()
