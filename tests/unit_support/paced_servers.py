"""A stand-in for an OpenAI server on loopback, with a known pace and the quirks that a test asks for."""

import json
import select
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEMPLATE_TOKENS = 10


@dataclass
class PacedServer:
    """A word is a token."""

    token_seconds: float = 0.002
    # For each token of a prompt.
    read_seconds: float = 0.0
    tokens_per_piece: int = 1
    field_name: str = "content"
    has_usage: bool = True
    ends_after: int | None = None
    context: int = 10**6
    states_context: bool = False
    refuses: tuple = ()
    key: str | None = None
    models: tuple = ("chat",)
    # Takes a request, and may give a status and a message for it.
    fails: object = None
    # The routes that never answer.
    hangs: tuple = ()
    requests: list = field(default_factory=list)
    open_requests: int = 0
    most_open: int = 0
    has_metrics: bool = False
    tokens_made: int = 0

    def __enter__(self):
        self.mutex = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Routes)
        self._http.paced, self.port = self, self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def checks(self, **keys):
        place = {"address": "127.0.0.1", "port": self.port, "node": None}
        return {**place, "model": "chat", "adapters": [], "key_secret": None, "kind": "chat", "timeout": 60, **keys}


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Routes(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        paced = self.paced = self.server.paced
        self.close_connection = True
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        counts = self.path.startswith("/v1/") and (bool(request) or self.path in paced.hangs)
        with paced.mutex:
            paced.open_requests += counts
            paced.most_open = max(paced.most_open, paced.open_requests)
        with suppress(ConnectionError):
            self._route(request)
        with paced.mutex:
            paced.open_requests -= counts

    do_POST = do_GET

    def _route(self, request):
        paced = self.paced
        if self.path in paced.hangs:
            self._work(600)
        elif paced.key and self.headers.get("Authorization") != f"Bearer {paced.key}":
            self._send({"error": "Invalid API Key"}, 401)
        elif self.path == "/v1/models":
            stated = {"max_model_len": paced.context} if paced.states_context else {}
            self._send({"data": [{"id": name, **stated} for name in paced.models]})
        elif self.path == "/metrics" and paced.has_metrics:
            self._send(f"vllm:num_requests_running 0\nvllm:generation_tokens_total {paced.tokens_made}\n")
        elif self.path.startswith("/v1/") and request:
            paced.requests.append(request)
            self._infer(request)
        else:
            self._send({"error": "Not Found"}, 404)

    def _infer(self, request):
        paced = self.paced
        read = len(text_of(request).split()) + TEMPLATE_TOKENS
        if unknown := [name for name in paced.refuses if f'"{name}"' in json.dumps(request)]:
            self._send({"error": f"Unknown field {unknown[0]}"}, 400)
        elif failure := paced.fails and paced.fails(request):
            self._send({"error": failure[1]}, failure[0])
        elif read + request.get("max_tokens", 0) > paced.context:
            self._send({"error": f"request ({read} tokens) exceeds the available context size"}, 400)
        elif request.get("stream"):
            self._stream(request, read)
        else:
            self._work(read * paced.read_seconds)
            self._send({"usage": {"prompt_tokens": read}})

    def _stream(self, request, read):
        paced, is_chat = self.paced, "messages" in request
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        if is_chat:
            self._event({"choices": [{"delta": {"role": "assistant", "content": ""}}]})
        self._work(read * paced.read_seconds)
        tokens = min(request["max_tokens"], paced.ends_after or request["max_tokens"])
        for made in range(0, tokens, paced.tokens_per_piece):
            numbers = range(made, min(made + paced.tokens_per_piece, tokens))
            self._work(paced.token_seconds * len(numbers))
            paced.tokens_made += len(numbers)
            text = "".join(f" {number}" for number in numbers)
            self._event({"choices": [{"delta": {paced.field_name: text}} if is_chat else {"text": text}]})
        self._event({"choices": [{"finish_reason": "length" if tokens == request["max_tokens"] else "stop"}]})
        if paced.has_usage and "stream_options" in request:
            self._event({"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": tokens}})
        self.wfile.write(b"data: [DONE]\n\n")

    def _work(self, seconds):
        """As engines do, it drops a request whose client has gone."""
        if select.select([self.connection], [], [], seconds)[0]:
            raise ConnectionError

    def _event(self, event):
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def _send(self, value, status=200):
        body = (value if isinstance(value, str) else json.dumps(value)).encode()
        self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body))


def text_of(request):
    if "messages" in request:
        return " ".join(str(each["content"]) for each in request["messages"])
    return request.get("prompt") or request.get("input") or request["documents"][0]


def workload(seconds=1.0, prompts=(), **keys):
    load = {
        "seconds": seconds,
        "prompt_tokens": [] if prompts else [32],
        "concurrency": [1],
        "output_tokens": 8,
        "uses_prefix_cache": False,
        "prompts_digest": "0123456789ab" if prompts else None,
    }
    return {"load": {**load, **keys}, "prompts": [[{"role": "user", "content": each}] for each in prompts]}
