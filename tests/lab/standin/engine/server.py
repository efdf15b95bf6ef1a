"""The stand-in's HTTP routes."""

import json
import socketserver
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from . import faults
from .completions import SLOTS, Completion
from .report import report


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, options, loading):
        self.options = options
        self.loading = loading
        super().__init__((options.host, options.port), Routes)


class Routes(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        options, fault = self.server.options, faults.current()
        route = (self.command, self.path.partition("?")[0])
        if route == ("GET", "/standin"):
            self._send(report(options.kind))
        elif fault == "crash":
            faults.die()
        elif fault == "never-listen":
            self.close_connection = True
        elif self.server.loading:
            self._refuse(503, "Loading model")
        elif route == ("GET", "/health"):
            self._send({"status": "ok"})
        elif route == ("GET", "/metrics") and faults.seconds("METRICS"):
            self._send_bytes(b"vllm:generation_tokens_total %d\n" % Completion.tokens_made, "text/plain")
        elif not self._admitted(route):
            self._refuse(401, "Invalid API Key")
        elif route == ("GET", "/v1/models"):
            if faults.seconds("QUEUES_EVERYTHING"):
                with SLOTS:
                    pass
            models = [{"id": name, "object": "model", "created": 0, "owned_by": "lab"} for name in self._names(fault)]
            self._send({"object": "list", "data": models})
        elif route == ("GET", "/lora-adapters"):
            self._send([{"id": index, "path": path, "scale": 1.0} for index, path in enumerate(options.adapter_paths)])
        elif route == ("POST", "/v1/chat/completions"):
            self._chat(body, fault)
        else:
            self._refuse(404, "Not Found")

    do_POST = do_GET

    def _admitted(self, route):
        options = self.server.options
        is_open = not options.api_key or (options.kind == "llamacpp" and route == ("GET", "/v1/models"))
        return is_open or self.headers.get("Authorization") == f"Bearer {options.api_key}"

    def _names(self, fault):
        options = self.server.options
        return ["some-other-model" if fault == "wrong-model" else options.name, *options.named_adapters]

    def _chat(self, body, fault):
        try:
            request = json.loads(body)
            completion = Completion(request, fault)
        except (ValueError, LookupError, TypeError):
            self._refuse(400, "This is not a chat request.")
            return
        if fault == "hang":
            faults.hang()
        elif fault == "die-on-completion":
            faults.die()
        elif fault == "error500":
            self._refuse(500, "The stand-in failed to generate.")
        elif self.server.options.kind == "vllm" and request.get("model") not in [None, *self._names(fault)]:
            self._refuse(404, f"The model `{request['model']}` does not exist.")
        elif request.get("stream"):
            self._stream(completion.chunks())
        else:
            self._send(completion.whole())

    def _stream(self, events):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events:
            self._chunk(f"data: {json.dumps(event)}\n\n".encode())
        self._chunk(b"data: [DONE]\n\n")
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _refuse(self, status, message):
        self._send({"error": {"code": status, "message": message}}, status)

    def _send(self, value, status=200):
        self._send_bytes(json.dumps(value).encode(), "application/json", status)

    def _send_bytes(self, body, kind, status=200):
        self._begin(status, {"Content-Type": kind, "Content-Length": len(body)})
        self.wfile.write(body)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
