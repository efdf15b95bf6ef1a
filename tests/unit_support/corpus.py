"""Prints the release that each of many configs gives. It also runs under released versions, with their helpers."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from unit_support import amd, nvidia, service_yaml, snapshot, wanted

ENGINES = {
    "vllm": {},
    "sglang": {},
    "llamacpp": {"model": "{hub: org/model, file: model.gguf}"},
    "lucebox": {"model": "{path: /models/m.gguf}"},
    "custom": {"command": "[serve, '{host}', '{port}', '{name}']"},
}
KEYS = [
    {},
    {"image": "{git: 'https://example.org/engine', ref: main}", "served_name": "other", "stop_timeout": 7},
    {"listen": "10.0.0.5", "args": "{words: b c, flag: true}", "env": "{A: it's $5}", "files": "{/a: {path: /my a}}"},
    {"listen": "0.0.0.0", "network": "host", "unit": "{Container: {Volume: ['/data:/data']}, Service: {Nice: 5}}"},
]
FOR_SOME = {"vllm": [{"tuning": "{kv_offload: true}", "listen": "'::1'"}], "llamacpp": [{"draft": "{path: /d.gguf}"}]}
HOSTS = [{}, {"gpus": [amd(0), amd(1)], "selinux": True}, {"gpus": [nvidia(0), nvidia(1)], "rootful": True}]


def releases(root, **options):
    found = {}
    for engine, own in ENGINES.items():
        for keys, host in itertools.product(KEYS + FOR_SOME.get(engine, []), HOSTS):
            if engine != "lucebox" or host:
                text = service_yaml(engine=engine, **own, **keys)
                made = wanted(root, text, snapshot(**host), secrets={"KEY": "value"}, **options)
                # Until an image has answered a new probe, its release cannot be named.
                probes = [probe["key"] for probe in made.image["probes"]]
                found[f"{text}on host {HOSTS.index(host)}"] = {**made.release, "probes": probes}
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        json.dump(releases(Path(folder)), sys.stdout)
