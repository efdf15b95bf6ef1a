"""Stand-in services, and what a client on their host sees of them."""

import json
import shlex

QUESTION = {
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "max_tokens": 16,
    "temperature": 0,
}


def standin_service(**keys):
    """The quickest service: the preloaded stand-in image, with no build and no model."""
    return {
        "engine": "custom",
        "image": {"local": "localhost/standin:1"},
        "command": ["standin", "--alias", "{name}", "--host", "{host}", "--port", "{port}"],
        **keys,
    }


def edition(name, fault="", **keys):
    """A stand-in service that `serving` can tell from others."""
    env = {"EDITION": name, "STANDIN_FAULT": fault, **keys.pop("env", {})}
    return standin_service(env=env, **keys)


def serving(host, port=8000, key=None):
    """Which edition generates on that port."""
    # It may stop between the two requests.
    report = standin(host, port) if "Paris" in (answer(host, port, key) or "") else None
    return report["env"]["EDITION"] if report else None


def get(host, path, port=8000, options=""):
    """The JSON at a path, or None. Asked as root, so that no login starts the user's systemd."""
    done = host.run(f"curl -sf --max-time 10 {options} http://127.0.0.1:{port}{path}", "root", check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def standin(host, port=8000):
    """What the stand-in engine was started with."""
    return get(host, "/standin", port)


def answer(host, port=8000, key=None, seconds=10):
    options = f"--json {shlex.quote(json.dumps(QUESTION))}" + (f" --oauth2-bearer {shlex.quote(key)}" if key else "")
    reply = get(host, "/v1/chat/completions", port, f"{options} --max-time {seconds}")
    return reply["choices"][0]["message"]["content"] if reply else None


def container_id(host, name="chat", user=None):
    return host.run(f"podman ps -q --no-trunc --filter name=^{name}$", user).stdout.strip()
