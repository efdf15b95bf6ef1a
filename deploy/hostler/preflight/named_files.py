"""The files and the Hub repos that flags name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..config.problems import KeyPath
from ..engines.api.verdicts import Rule, Verdict
from . import places
from .candidate import Candidate

DOWNLOAD = Rule("download-at-start", "A flag names a Hub repo, which the server would have to download when it starts.")

_WEIGHTS = r"\.(gguf|safetensors)"
# A flag that no engine vouches for may name a file to write, or a route. One with these endings hardly does.
_INPUT = re.compile(rf"/\S*({_WEIGHTS}|\.(jinja2?|ya?ml|pem|crt|py))")
_PATH = re.compile(rf"(/|~/|\.\.?/)[^\n{{\"]*|[^\s{{\"]+{_WEIGHTS}")
_REPO = re.compile(r"\w[\w.-]*/[\w.-]+")
_HUB_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")


@dataclass(frozen=True)
class NamedPath:
    flag: str
    path: str
    # The server does not start without it.
    is_needed: bool

    @property
    def parts(self) -> list[str]:
        """It may be a list, with a scale after each file."""
        return [re.sub(r":[-\d.]+$", "", part) for part in self.path.split(",")]


def paths(candidate: Candidate) -> list[NamedPath]:
    """Those that the container should have."""
    found = []
    for flag, value in _values(candidate):
        is_read = flag in candidate.engine.rehearsal.reads
        if _PATH.fullmatch(value) and (is_read or _INPUT.fullmatch(value)):
            is_weights = bool(re.search(rf"{_WEIGHTS}$", value))
            # An unknown program may fetch its weights first, though not into a folder that it cannot write to.
            is_needed = is_read or (is_weights and (bool(candidate.engine.binaries) or _is_read_only(candidate, value)))
            found.append(NamedPath(flag, value, is_needed))
    return found


def rules(candidate: Candidate) -> Iterator[Verdict]:
    """Before the image exists, too. Where a cache may hold the repo, the engine says so in the rehearsal."""
    service, fetches = candidate.service, candidate.engine.rehearsal.fetches
    variables = {**(candidate.image["env"] if candidate.image else {}), **candidate.env}
    has_cache = any("huggingface" in path for path in service.files) or any(map(variables.get, _HUB_CACHES))
    if has_cache or re.search(r"Volume|Mount|--mount|-v\b|--volume|HF_", str(service.unit)):
        return
    for flag, repo in _values(candidate):
        if flag in fetches and _REPO.fullmatch(repo):
            fix = f"Write `files: {{/staged: {{hub: {repo}}}}}`, and name /staged in its place."
            fix = f"Write `draft: {{hub: {repo}}}` in its place." if fetches[flag] == "draft" else fix
            yield download(candidate, f"{flag} names {repo}.", fix, place(candidate, flag, repo))


def download(candidate: Candidate, evidence: str, fix: str, key: KeyPath) -> Verdict:
    is_offline = candidate.env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    if is_offline and "HF_" not in str(candidate.service.unit):
        return DOWNLOAD.refuse(f"{evidence} The server downloads nothing when it starts.", fix, key)
    return DOWNLOAD.warn(f"{evidence} Each start would download it, at whichever revision is the newest.", fix, key)


def place(candidate: Candidate, flag: str, value: str) -> KeyPath:
    key = places.in_launch(candidate.service, f"{flag} {value}")
    return key or (("command",) if candidate.service.command else ())


def _values(candidate: Candidate) -> Iterator[tuple[str, str]]:
    """Each word of the user's with the flag before it, and the variables that the engine reads as such."""
    flag = ""
    for word in (word for row in candidate.rows for word in row):
        if re.match(r"--?[A-Za-z]", word):
            name, _, word = word.partition("=")
            head, dot, keys = name.partition(".")
            flag = head.replace("_", "-") + dot + keys
        # A NUL marks a file that Hostler passes, and the entrypoint looks for those.
        if word and "\0" not in word and flag not in candidate.engine.own_flags:
            yield from _within(flag, word)
    yield from ((name, value) for name, value in candidate.env.items() if name in candidate.engine.rehearsal.reads)


def _within(flag: str, word: str) -> list[tuple[str, str]]:
    with suppress(ValueError):
        if isinstance(keys := json.loads(word), dict):
            return [(f"{flag}.{key}", value) for key, value in keys.items() if isinstance(value, str)]
    return [(flag or "The command", word)]


def _is_read_only(candidate: Candidate, path: str) -> bool:
    mounts = candidate.staging.wanted.inputs.mounts.values() if candidate.staging else ()
    store, home = candidate.snapshot["store"], candidate.snapshot["home"]
    return any(path.startswith(f"{mount.volume(store, home)[1]}/") for mount in mounts)
