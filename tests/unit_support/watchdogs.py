"""Rounds of the real watchdog on a stand-in host, with a clock that only they move."""

import time
from types import SimpleNamespace

from unit_support import stand_in_hosts

URL = "https://hook.invalid/a-token"
TIMEOUT = 20


class Scene:
    """The server is wedged from `wedged_at` on. A restart cures that, unless `is_incurable`."""

    def __init__(self, tmp_path_factory, monkeypatch):
        self.project = stand_in_hosts.Project(tmp_path_factory, monkeypatch)
        self.host, self._monkeypatch = self.project.host, monkeypatch
        self.now, self.wedged_at, self.is_incurable = 1000.0, None, False
        # How clients use it: "steadily" shows at any moment, and "now and then" only in its counter.
        self.clients = None
        # When clients get an answer, whatever becomes of the watchdog's own requests.
        self.answered_at = []
        self.is_loaded, self.is_asleep, self.refusal = True, False, None
        self.probes, self.restarts = [], []
        # Called in each probe.
        self.meanwhile = lambda: None
        monkeypatch.setenv("HOOK", URL)
        self.project.settings["notify"] = {"env": "HOOK"}
        clock = SimpleNamespace(monotonic=lambda: self.now, sleep=self._wait, time=time.time)
        for target, stand_in in {
            "observe.watching.time": clock,
            **{f"watchdog.{name}.time": clock for name in ("rounds", "ward", "restarting")},
            "observe.life_signs.require": self._probe,
            "observe.life_signs.time": clock,
            "observe.life_signs.Watch": self._watch,
            "observe.life_signs.is_loaded": lambda checks: self.is_loaded,
            "observe.load.Reader": lambda checks: SimpleNamespace(read=self._read),
            **{f"observe.last_lines.{name}": lambda *_: ["its last line"] for name in ("of", "of_wedged")},
            "switch.servers.discard": self._discard(self.host.module("agent.switch.servers").discard),
        }.items():
            module, _, name = target.rpartition(".")
            monkeypatch.setattr(self.host.module(f"agent.{module}"), name, stand_in)

    def deploy(self, version="v1", code=0, **watchdog):
        service = stand_in_hosts.service(version, watchdog=watchdog or True, smoke={"timeout": TIMEOUT})
        self.every = watchdog.get("every", 60)
        return self.project.apply(chat=service, code=code)

    def run(self, seconds):
        """As the timer does: a round starts `every` after the last one started, and not before that has ended."""
        end = self.now + seconds
        while self.now < end:
            due = self.now + self.every
            self.host.module("agent.watchdog.rounds").make("chat")
            self.now = max(self.now, due)

    @property
    def messages(self):
        folder, disk = self.host.module("agent.runtime.outbox").FOLDER, self.host.module("shared.disk")
        return [self.host.module("shared.documents").load(f"{folder}/{name}") for name in disk.names(folder)]

    @property
    def events(self):
        return [each["event"] for each in self.messages]

    @property
    def overview(self):
        return self.host.call(stand_in_hosts.actions.READ_OVERVIEW, [])["chat"]

    def _wait(self, seconds):
        self.now += seconds

    def _is_wedged(self):
        return self.wedged_at is not None and self.now >= self.wedged_at

    def _probe(self, checks):
        self.probes.append(self.now)
        self.meanwhile()
        exchanges = self.host.module("shared.smoke.exchanges")
        if self.refusal:
            raise exchanges.Refused("/v1/chat/completions", self.refusal, "No.")
        if self._is_wedged():
            self.now += checks["timeout"]
            raise exchanges.NotReady("It gave no answer.")

    def _watch(self, *_):
        scene, began = self, self.now

        class Watch(SimpleNamespace):
            has_looked = property(lambda _: scene.now >= began + 2)
            moved_at = property(
                lambda _: max((each for each in scene._signs() if began <= each <= scene.now), default=0)
            )

        return Watch(close=lambda: None)

    def _signs(self):
        return [self.now] if self.clients == "steadily" and not self._is_wedged() else self.answered_at

    def _read(self, timeout):
        tokens = int(min(self.now, self.wedged_at or self.now)) if self.clients == "now and then" else 0
        return {"tokens": tokens, "running": int(self.clients == "steadily"), "is_asleep": self.is_asleep}

    def _discard(self, discard):
        def noted(server):
            self.restarts.append(self.now)
            self.wedged_at = self.wedged_at if self.is_incurable else None
            discard(server)

        return noted
