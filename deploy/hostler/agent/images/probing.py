"""Asks an image which program it has, and which flags that takes."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from ...shared import commands
from ...shared.failure import Failure
from . import help_text

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from ...shared.types.images import Probe, ProbeAnswer

# Importing vLLM takes 15 s on an idle host, and a probe runs beside a busy server.
_PROBE_SECONDS = 300
# An exit code from this one up means death by a signal.
_KILLED = 128
_PODMAN_FAILED = 125
_REPORT = "@hostler-probe "
_FIND_BINARY = 'for binary; do command -v "$binary" >/dev/null && printf %s "$binary" && break; done'


def ask(tag: str, probe: Probe, own_command: list[str]) -> ProbeAnswer:
    if not probe["binaries"]:
        probe = {**probe, "binaries": own_command[:1], "help": [*own_command[1:], "--help"]}
    search = _run_briefly(tag, "/bin/sh", ["-c", _FIND_BINARY, "sh", *probe["binaries"]])
    if not 0 <= search.returncode < _KILLED:
        # The answer is stored permanently, so a killed shell must not be recorded as a missing binary.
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
        flags, options = help_text.mentioned(text), help_text.options(text)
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
    if done.returncode == _PODMAN_FAILED:
        raise Failure(f"podman cannot run {tag}.", done.stderr.splitlines()[-commands.LOG_TAIL :])
    return done
