"""A stand-in engine that is faster than any proxy: HAProxy, giving answers that were written beforehand."""

import io
import json
import tarfile

from lab.cache import cached
from lab.engines import import_image
from lab.real_engines import haproxy

IMAGE = "localhost/lab/canned:1"
MODEL, PORT = "canned", 8002
SENTENCE = "The capital of France is Paris."
CONFIG = f"""
global
    nbthread 1
    maxconn 1000
defaults
    mode http
    timeout client 1m
frontend engine
    bind :{PORT}
    option http-buffer-request
    acl is_chat path /v1/chat/completions
    acl is_streamed req.body -m reg '"stream": ?true'
    http-request return content-type text/event-stream file /streamed if is_chat is_streamed
    http-request return content-type application/json file /plain if is_chat
    http-request return content-type application/json file /models if {{ path /v1/models /health }}
    http-request return status 404
"""


def service(host):
    """Puts the image on the host, and gives the service's config."""
    files = _files()
    folder = cached("canned-engine", [haproxy.tree().name, files], lambda folder: _pack(folder / "root.tar", files))
    import_image(host, IMAGE, folder / "root.tar")
    command = ["/bin/haproxy", "-db", "-f", "/haproxy.cfg"]
    return {"engine": "custom", "image": {"local": IMAGE}, "command": command, "listen": "0.0.0.0", "port": PORT}


def _files():
    def completion(kind, part):
        choice = {"index": 0, part: {"role": "assistant", "content": SENTENCE}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 6, "completion_tokens": 6, "total_tokens": 12}
        head = {"id": "chatcmpl-canned", "object": kind, "created": 1, "model": MODEL}
        return json.dumps({**head, "choices": [choice], "usage": usage})

    return {
        "haproxy.cfg": CONFIG,
        "models": json.dumps({"object": "list", "data": [{"id": MODEL, "object": "model"}]}),
        "plain": completion("chat.completion", "message"),
        "streamed": f"data: {completion('chat.completion.chunk', 'delta')}\n\ndata: [DONE]\n\n",
    }


def _pack(target, files):
    with tarfile.open(target, "w") as tar:
        tar.add(haproxy.tree(), ".")
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
