"""Measures a server within a time budget: a warm-up, and then each prompt length at each concurrency."""

from __future__ import annotations

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING

from ...shared import measurable
from ...shared.concealing import conceal
from ...shared.failure import Failure
from ..runtime import secrets
from . import caveats, figures, prompts, warm_up
from .asking import Asker
from .clients import Clients
from .surroundings import Surroundings
from .timings import Timing

if TYPE_CHECKING:
    from ...shared.types.measurements import Measurement, Point, Workload
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks, Gpu

_PROGRESS_SECONDS = 0.5
# Of a point's time, for the server to drop what was cut before it.
_REST_SHARE = 0.25
# A point outlasts its share of the time until a request has given so many pieces. Some figures beat none at all.
_LEAST_PIECES = 3
# So that a server which refuses at once is not flooded.
_PAUSE_AFTER_ERROR = 0.1
# Of one core, which is all that Python's threads can use.
_BUSY_SHARE = 0.8


def run(checks: Checks, gpus: list[Gpu], workload: Workload, progress: Progress) -> Measurement:
    """`progress` may raise, which ends the load. It may also be slow, as the test has a thread of its own."""
    if obstacle := measurable.obstacle(checks):
        raise Failure(obstacle)
    test = _LoadTest(checks, gpus, workload)
    pool = ThreadPoolExecutor(1)
    outcome = pool.submit(test.run)
    try:
        while True:
            progress("measure", test.describe())
            if wait([outcome], _PROGRESS_SECONDS).done:
                return outcome.result()
    finally:
        test.close()
        pool.shutdown(wait=False)


class _LoadTest:
    def __init__(self, checks: Checks, gpus: list[Gpu], workload: Workload) -> None:
        self._began = time.monotonic()
        self._checks, self._workload, self._load = checks, workload, workload["load"]
        self._deadline = self._began + self._load["seconds"]
        self._clients = Clients(checks, secrets.key_for(checks))
        self._asker = Asker(self._clients, checks, self._load)
        self._surroundings = Surroundings(checks, gpus, self._clients)
        self._learned = warm_up.Learned()
        self._doing = "warming up"
        # Each point goes on where the last has stopped, or it would meet that one's prompts in the cache.
        self._file_numbers = itertools.count()
        self._notes: list[str] = []

    def describe(self) -> str:
        return f"{self._doing}; {time.monotonic() - self._began:.0f} s of {self._load['seconds']:g}"

    def close(self) -> None:
        self._clients.close()
        self._surroundings.close()

    def run(self) -> Measurement:
        started = time.time()
        self._surroundings.start()
        self._warm_up()
        lengths: list[int | None] = [*self._load["prompt_tokens"]] or [None]
        points = [_blank(*each) for each in itertools.product(lengths, self._load["concurrency"])]
        self._measure_all(points)
        if not self._clients.is_closed and self._surroundings.was_shared(sum(self._asker.tokens_caused)):
            self._notes.append(caveats.SHARED)
        return {
            "time": started,
            "load": self._load,
            "points": points,
            "peak_vram": self._surroundings.peak_vram,
            "answers": self._learned.answers,
            "notes": list(dict.fromkeys(self._notes)),
        }

    def _warm_up(self) -> None:
        try:
            self._learned = warm_up.WarmUp(self._clients, self._asker, self._checks, self._workload, self._began).run()
        except Failure as failure:
            raise Failure(conceal(failure.message, [self._clients.key or ""])) from None

    def _measure_all(self, points: list[Point]) -> None:
        due, output_tokens = [], self._load["output_tokens"] if self._asker.generates else 0
        for point in points:
            if warm_up.fits(point["prompt_tokens"], self._learned, output_tokens):
                due.append(point)
            else:
                self._notes.append(caveats.too_long(point["prompt_tokens"] or 0, self._learned.context))
        while due and not self._clients.is_closed:
            if (left := self._deadline - time.monotonic()) <= 0:
                self._notes.append(caveats.OUT_OF_TIME)
                break
            self._measure(due[0], left / len(due))
            del due[0]
        if not self._learned.is_warm and any(each["figures"] for each in points):
            self._notes.append(caveats.COLD)

    def _measure(self, point: Point, seconds: float) -> None:
        length, began = point["prompt_tokens"], time.monotonic()
        self._doing = (f"{length} prompt tokens, " if length else "") + f"{point['concurrency']} at once"
        self._surroundings.await_rest(began + seconds * _REST_SHARE)
        if length and self._load["uses_prefix_cache"]:
            # By every client, as llama.cpp has a cache for each slot.
            prime = partial(self._asker.ask, Timing(length), prompts.nth(self._workload, length, 0), 1)
            self._clients.run([prime] * point["concurrency"], lambda: time.monotonic() >= self._deadline)
        cpu_before = time.process_time()
        timings = self._keep_busy(point, began + seconds)
        if time.process_time() - cpu_before > _BUSY_SHARE * max(time.monotonic() - began, seconds):
            self._notes.append(caveats.CLIENT_BOUND)
        if length and any(each.outcome == "too long" for each in timings):
            self._notes.append(caveats.too_long(length, self._learned.context))
            return
        figures.fill_in(point, timings, self._learned.tokens_per_piece or 1, self._load["uses_prefix_cache"])
        if not self._asker.generates:
            point.pop("counted_output_tokens", None)
        self._notes += caveats.of_point(point, timings, self._load, self._asker.generates)

    def _keep_busy(self, point: Point, until: float) -> list[Timing]:
        """Each client sends its next request as soon as it has an answer."""
        length, making = point["prompt_tokens"], threading.Lock()
        numbers = itertools.count() if length else self._file_numbers
        timings: list[Timing] = []
        # The places in the file of the prompts that the server has refused for their length.
        too_long: set[int] = set()
        choices = 1 if length else len(self._workload["prompts"])

        def client() -> None:
            while not self._clients.cut.is_set() and len(too_long) < choices:
                if (number := next(numbers)) % choices in too_long:
                    continue
                # One at a time, or many long prompts would still be in the making at the deadline.
                with making:
                    if time.monotonic() >= self._deadline or self._clients.cut.is_set():
                        return
                    prompt = prompts.nth(self._workload, length, number)
                timings.append(timing := Timing(prompt.tokens + self._learned.template_tokens))
                self._asker.ask(timing, prompt, self._load["output_tokens"], may_end=length is None)
                if timing.outcome == "too long":
                    too_long.add(number % choices)
                elif timing.outcome == "failed":
                    self._clients.cut.wait(_PAUSE_AFTER_ERROR)

        def is_over() -> bool:
            now = time.monotonic()
            return now >= self._deadline or (now >= until and any(map(_tells_something, timings)))

        self._clients.run([client] * point["concurrency"], is_over)
        return timings


def _tells_something(timing: Timing) -> bool:
    return timing.outcome in ("whole", "failed") or len(timing.arrivals) >= _LEAST_PIECES


def _blank(length: int | None, concurrency: int) -> Point:
    return {
        "prompt_tokens": length,
        "concurrency": concurrency,
        "requests": 0,
        "errors": 0,
        "first_error": None,
        "figures": {},
        "spread": {},
    }
