"""Three replicas, and four kinds of rollout over them. Each fails unless it went as its name says."""

import itertools
import signal

from driving import serving, wait_until
from driving.faults import PausedApply, add_pausing, kill_controller, kill_job
from driving.gateways import replica

from .timing import WrongAnswer

# A switch up to its smoke check, by which time the new release answers and is not yet committed.
TRIAL = ["stop", "daemon-reload", "start", "load", "smoke"]


class RollingFleet:
    def __init__(self, project, hosts, drains):
        self.project, self.hosts, self._drains = project, hosts, drains
        self._editions = map(str, itertools.count())
        add_pausing(hosts[1])
        project.use(*hosts)
        self._current = self._declare()
        project.apply()

    def good(self):
        new = self._declare()
        text = self.project.apply().text
        if ("] draining " in text) != self._drains:
            raise WrongAnswer(f"This rollout should {'' if self._drains else 'not '}have drained:\n{text}")
        self._arrive_at(new)

    def bad(self):
        self._declare("wrong-answer")
        text = self.project.apply(code=1).text
        if "Berlin" not in text or "Restored and answering" not in text:
            raise WrongAnswer(f"No release was taken back for a wrong answer:\n{text}")
        self._arrive_at(self._current)

    def controller_killed(self):
        new, paused = self._reach_second_trial()
        kill_controller(paused)
        paused.await_end()
        self._await_editions(new, new, self._current)
        self._carry_on(paused, new)

    def job_killed(self):
        new, paused = self._reach_second_trial()
        kill_job(paused)
        paused.await_end()
        self._await_editions(new, self._current, self._current)
        paused.controller.process.send_signal(signal.SIGCONT)
        paused.controller.finish(1)
        self._carry_on(paused, new)

    def _declare(self, fault=""):
        name = next(self._editions)
        self.project.services = {"chat": replica(name, fault)}
        return name

    def _reach_second_trial(self):
        new, paused = self._declare(), PausedApply(self.project, self.hosts[1])
        paused.start(len(TRIAL))
        if paused.has_exited() or paused.steps() != TRIAL:
            raise WrongAnswer(f"The second host's switch was not held at its smoke check:\n{paused.controller.text}")
        self._await_editions(new, new, self._current)
        return new, paused

    def _carry_on(self, paused, new):
        paused.pause_no_more()
        self.project.apply()
        self._arrive_at(new)

    def _arrive_at(self, edition):
        self._await_editions(edition, edition, edition)
        self._current = edition

    def _await_editions(self, *editions):
        wait_until(lambda: tuple(map(serving, self.hosts)) == editions, 60, f"the hosts to serve {editions}")
