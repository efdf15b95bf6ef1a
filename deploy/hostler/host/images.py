"""Puts an image under the tag that its inputs hash to, and notes what a release needs to know about it."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, TypedDict

from . import build, commands, podman, state, unsynced_images, usage
from .failure import Failure

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from .shapes import ImageOrder, ImageRecord, Probe, ProbeAnswer, Progress

# Importing vLLM takes 15 s on an idle host, and a probe runs beside a busy server.
_PROBE_SECONDS = 300
_KILLED = 128
_REPORT = "@hostler-probe "
_FIND_BINARY = 'for binary; do command -v "$binary" >/dev/null && printf %s "$binary" && break; done'


class ImageJob(TypedDict):
    store: str
    image: ImageOrder
    # Whether it has just come from another host.
    was_loaded: bool


def provide(job: ImageJob, progress: Progress) -> None:
    order = job["image"]
    tag = order["tag"]
    if not job["was_loaded"]:
        unsynced_images.discard(progress)
    earlier: ImageRecord | None = state.ledger("images").get(tag)
    if earlier and podman.image(earlier["facts"]["id"]):
        commands.run(["podman", "tag", earlier["facts"]["id"], tag])
    elif own := order["local"] or (order["pull"] and podman.image(order["pull"]) and order["pull"]):
        commands.run(["podman", "tag", "--", own, tag])
    else:
        if not job["was_loaded"]:
            with unsynced_images.making(order):
                _make(job["store"], order, progress)
        # Only what Hostler brought here may be pruned.
        with state.editing("made") as made:
            made[tag] = int(commands.run(["podman", "image", "inspect", "--format={{.Size}}", tag]))
    facts = podman.image(tag)
    if facts is None:
        raise Failure(f"{tag} vanished just after it was made. Is something pruning images on this host?")
    # Whoever made the image, a release is about to depend on it.
    unsynced_images.settle(tag)
    record: ImageRecord = {"facts": facts, "probes": earlier["probes"] if earlier else {}}
    # Noted before the probes, so that a failing one does not cost the build.
    _note(tag, record)
    for probe in order["probes"]:
        if probe["key"] not in record["probes"]:
            progress("inspect", "asking the engine what it supports")
            record["probes"][probe["key"]] = _ask(tag, probe, facts["command"])
            _note(tag, record)


def _make(store: str, order: ImageOrder, progress: Progress) -> None:
    if order["build"]:
        return build.run(store, order["tag"], order["build"], progress)
    progress("pull", order["pull"] or "")
    commands.stream(["podman", "pull", "--", order["pull"] or ""], lambda line: progress("pull", line))
    commands.run(["podman", "tag", "--", order["pull"] or "", order["tag"]])


def examine(order: ImageOrder, progress: Progress) -> ImageRecord | None:
    """The same answers for an image that happens to be here, with nothing tagged or noted."""
    facts = podman.image(order["local"] or order["pull"] or order["tag"]) if commands.which("podman") else None
    if facts is None:
        return None
    return {
        "facts": facts,
        "probes": {probe["key"]: _ask(facts["id"], probe, facts["command"]) for probe in order["probes"]},
    }


def _note(tag: str, record: ImageRecord) -> None:
    with state.editing("images") as images:
        images[tag] = record


def _ask(tag: str, probe: Probe, own_command: list[str]) -> ProbeAnswer:
    if not probe["binaries"]:
        probe = {**probe, "binaries": own_command[:1], "help": [*own_command[1:], "--help"]}
    search = _run_briefly(tag, "/bin/sh", ["-c", _FIND_BINARY, "sh", *probe["binaries"]])
    if not 0 <= search.returncode < _KILLED:
        # An answer is kept for good, so being cut short must not pass for a missing binary.
        raise Failure(f"A shell in {tag} was killed before it could answer. Try again.")
    binary = search.stdout if search.stdout in probe["binaries"] else None
    answer: ProbeAnswer = {"binary": binary, "flags": []}
    if binary and probe["script"]:
        for line in _run_briefly(tag, "python3", ["-c", probe["script"]]).stdout.splitlines():
            if line.startswith(_REPORT):
                answer.update(json.loads(line[len(_REPORT) :]))
    flags: set[str] = set()
    if answer.get("options"):
        answer["listing"] = "parser"
    elif binary and probe["help"] is not None:
        done = _run_briefly(tag, binary, probe["help"])
        text = f"{done.stdout}\n{done.stderr}"
        flags, options = usage.mentioned(text), usage.options(text)
        if options and 0 <= done.returncode < _KILLED:
            answer["listing"], answer["options"] = "help", options
    answer["flags"] = sorted(flags.union(*(spellings.split() for spellings in answer.get("options", {}))))
    return answer


def _run_briefly(tag: str, program: str, words: list[str]) -> CompletedProcess[str]:
    """With no network and no GPU, and ended by podman if it turns out to be a server."""
    done = commands.attempt(
        [
            *("podman", "run", "--rm", "--pull=never", "--network=none", "--no-healthcheck", "--log-driver=none"),
            *(f"--name=hostler-probe-{os.urandom(4).hex()}", f"--timeout={_PROBE_SECONDS}", f"--entrypoint={program}"),
            *("--env=VLLM_TARGET_DEVICE=cpu", "--env=CUDA_VISIBLE_DEVICES=", tag, *words),
        ],
        timeout=_PROBE_SECONDS + 30,
    )
    if done.returncode == 125:
        raise Failure(f"podman cannot run {tag}.", done.stderr.splitlines()[-commands.LOG_TAIL :])
    return done
