"""Clients that keep a server busy."""

import http.client
import json
import threading
from contextlib import closing, contextmanager, suppress

CHAT = "/v1/chat/completions"


@contextmanager
def clients(address, port, count=1, path=CHAT, key=None, keep_alive=False, pause=0.0, **request):
    """Each asks again as soon as it has an answer, also across a restart. Any path but chat's is polled."""
    body = json.dumps({"messages": [{"role": "user", "content": "Tell a story."}], "ignore_eos": True, **request})
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    done, connections = threading.Event(), [http.client.HTTPConnection(address, port) for _ in range(count)]

    def ask(connection):
        with closing(connection):
            while not done.wait(pause):
                try:
                    connection.request(*(("POST", path, body) if path == CHAT else ("GET", path, None)), headers)
                    is_served = connection.getresponse().read() and keep_alive
                except (OSError, http.client.HTTPException, AttributeError):
                    is_served = done.wait(0.05)
                if not is_served:
                    connection.close()

    for connection in connections:
        threading.Thread(target=ask, args=(connection,), daemon=True).start()
    try:
        yield
    finally:
        done.set()
        for connection in connections:
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(2)
