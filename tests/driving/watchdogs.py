"""A hook for hosts to post to, and ways to wedge a server."""

import json
import secrets
import time

from driving.project import wait_until
from driving.servers import answer, container_id
from lab.serving import Server

EVERY, FAILURES, TIMEOUT = 5, 3, 5
WATCHED = {"watchdog": {"every": EVERY, "failures": FAILURES}, "smoke": {"timeout": TIMEOUT, "max_tokens": 10}}
# From a wedge to the restart, at most.
DETECTION = FAILURES * (EVERY + TIMEOUT)


class Hook:
    """`status` is what it answers. It keeps only the messages that it has accepted."""

    def __init__(self, address):
        self.messages, self.requests, self.status = [], [], 200
        self.token = secrets.token_hex()
        self._server = Server(address, self._answer, self.requests)
        self.url = f"{self._server.url}/{self.token}"

    def _answer(self, exchange):
        status = self.status
        if status == 200:
            self.messages.append(json.loads(exchange.body))
        exchange.send(status, headers={"Location": self.url})

    def declare(self, project):
        project.env["HOOK_URL"] = self.url
        project.settings["notify"] = {"env": "HOOK_URL"}

    @property
    def events(self):
        return [each["event"] for each in self.messages]

    def await_events(self, *events):
        wait_until(lambda: len(self.messages) >= len(events), what=f"the events {events}")
        assert self.events == list(events), self.messages

    def close(self):
        self._server.close()


def hang(host, fault="hang"):
    """The stand-in's fault goes into the container's own layer, so a restart cures it."""
    host.run(f"podman exec chat sh -c 'mkdir -p /faults && echo {fault} >/faults/mode'")


def await_healing(host, hook, wedge, key=None):
    """With no controller. Returns the seconds from the wedge to the restart, and from that to the first answer."""
    before, seen = container_id(host), hook.events
    host.end_kept_connections()
    commands = host.ssh_commands()
    wedge()
    wedged_at = time.time()
    hook.await_events(*seen, "restarted", "recovered")
    assert "Paris" in answer(host, key=key, seconds=60)
    assert container_id(host) != before and host.ssh_commands() == commands
    restarted, recovered = hook.messages[-2:]
    assert f"Misses in a row: {FAILURES}." in restarted["text"]
    return restarted["time"] - wedged_at, recovered["time"] - restarted["time"]


def row(project, host, name="chat"):
    return project.hostler("status", "--json").json["hosts"][host.name]["services"][name]


def incidents(project, host, name="chat"):
    entries = project.hostler("history", "--json").json["hosts"][host.name]["services"][name]
    return [each for each in entries if each["action"] == "watchdog"]
