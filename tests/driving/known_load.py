"""Streaming clients that count their tokens themselves, as the measure for what `status` says."""

import http.client
import json
import threading
import time
from bisect import bisect
from contextlib import closing, suppress

from driving.project import wait_until

# SmolLM2 is made to say only this, so that each word that arrives is one token.
_WORD, _TOKEN = " the", 260


class KnownLoad:
    """As a context, it keeps `count` requests open, each of `tokens` tokens."""

    def __init__(self, address, count, tokens, key=None, port=8000, model="chat"):
        request = {"model": model, "prompt": "Once", "max_tokens": tokens, "stream": True, "temperature": 0}
        self._body = json.dumps({**request, "logit_bias": {_TOKEN: 100}})
        self._headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
        self._connections = [http.client.HTTPConnection(address, port) for _ in range(count)]
        self._done = threading.Event()
        self._arrivals = []

    def __enter__(self):
        for connection in self._connections:
            threading.Thread(target=self._ask, args=[connection], daemon=True).start()
        wait_until(lambda: len(self._arrivals) > 20, what="the first tokens")
        return self

    def __exit__(self, *_):
        self._done.set()
        for connection in self._connections:
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(2)

    def _ask(self, connection):
        while not self._done.is_set():
            with closing(connection), suppress(OSError, http.client.HTTPException, AttributeError):
                connection.request("POST", "/v1/completions", self._body, self._headers)
                for line in connection.getresponse():
                    self._arrivals += [time.time()] * line.count(_WORD.encode())
                    if self._done.is_set():
                        return

    def rate(self, start, end):
        arrivals = sorted(self._arrivals)
        return (bisect(arrivals, end) - bisect(arrivals, start)) / (end - start)

    def rates(self, start, end, window=2.0):
        """Over each stretch of that length. A busy machine makes them differ."""
        return [self.rate(at / 10, at / 10 + window) for at in range(int(start * 10), int((end - window) * 10) + 2)]
