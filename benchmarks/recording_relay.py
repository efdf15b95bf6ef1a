"""A service in front of a real engine. It passes everything on, and notes when each piece of a load's answers came.

GET /rewind says how many whole answers it has. Requests under /again then get those, with the same timing.
An answer that its client leaves after the first token is heard to its end, since that token is in the client's figures.
"""

import http.client
import json
import re
import select
import sys
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENGINE, PORT = sys.argv[1], int(sys.argv[2])
# Each is when it was asked for, and its pieces with the seconds since then.
recorded, rewound, under_way = [], [], set()
TOKEN = re.compile(rb'"content": ?"[^"]')


class Relay(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        body, asked = self.rfile.read(int(self.headers.get("Content-Length", 0))), time.monotonic()
        if self.path == "/rewind":
            while under_way:
                time.sleep(0.1)
            rewound[:] = sorted(recorded)
            recorded.clear()
            self._begin(200)
            self.wfile.write(b"%d" % len(rewound))
        elif self.path == "/again/v1/chat/completions":
            self._begin(200)
            for offset, piece in rewound.pop(0)[1]:
                time.sleep(max(asked + offset - time.monotonic(), 0))
                self.wfile.write(piece)
        else:
            with suppress(ConnectionError), closing(http.client.HTTPConnection(ENGINE)) as engine:
                self._pass_on(engine, body, asked)

    do_POST = do_GET

    def _pass_on(self, engine, body, asked):
        path = self.path.removeprefix("/again")
        engine.request(self.command, path, body or None, {"Content-Type": "application/json"})
        response, pieces = engine.getresponse(), []
        self._begin(response.status)
        # The warm-up's answers are shorter, or may end early.
        is_measured, has_begun = bool(body) and json.loads(body).get("min_tokens", 0) > 2, False
        under_way.add(self)
        try:
            while piece := response.read1(65536):
                pieces.append((time.monotonic() - asked, piece))
                if not self._has_left():
                    with suppress(ConnectionError):
                        self.wfile.write(piece)
                    has_begun = has_begun or bool(TOKEN.search(piece))
                elif not (is_measured and has_begun):
                    return
            if is_measured:
                recorded.append((asked, pieces))
        finally:
            under_way.remove(self)

    def _has_left(self):
        return bool(select.select([self.connection], [], [], 0)[0])

    def _begin(self, status):
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("0.0.0.0", PORT), Relay).serve_forever()
