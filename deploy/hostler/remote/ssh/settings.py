"""What the SSH config says about a host. Only `ssh -G` interprets it."""

import glob
import hashlib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import Invalid, Unreachable
from ...shared import disk
from .process import Process

# For each: what `ssh -G` prints if nobody has set it, and some other value.
_UNSET = {
    "stricthostkeychecking": ("ask", "yes"),
    "serveraliveinterval": ("0", "1"),
    "controlmaster": ("false", "auto"),
    "controlpersist": ("no", "1"),
    "controlpath": (None, "/unset"),
}
# `Match exec` can run anything, such as a login that renews a certificate.
_SECONDS = 120
_EVER_CHANGING = ("_", "OLDPWD", "PYINFRA_PROGRESS")
_CHATTER = re.compile(r"debug\d: |OpenSSH_|Authenticated to |Transferred: |Bytes per second|Pseudo-terminal ")


@dataclass(frozen=True)
class Target:
    """A host as one would give it to `ssh`."""

    name: str
    options: Sequence[str] = ()
    password: str | None = field(default=None, repr=False)
    passphrase: str | None = field(default=None, repr=False)
    connect_seconds: int = 10

    def argv(self, *options: str) -> list[str]:
        return ["ssh", *self.options, *options, "--", self.name]


@dataclass(frozen=True)
class Settings:
    # By keyword, in lower case.
    values: Mapping[str, str]
    # The keywords that the user has set to what is OpenSSH's default anyway. Hostler's own defaults give way to them.
    insisted: frozenset[str]
    # Differs whenever the same name might lead to another host, or another login.
    fingerprint: str

    @property
    def proxy(self) -> str | None:
        return self.values.get("proxyjump") or self.values.get("proxycommand")

    def is_unset(self, keyword: str) -> bool:
        return self.values.get(keyword) == _UNSET[keyword][0] and keyword not in self.insisted


def read(target: Target) -> Settings:
    values, log = _ask(target, "-vvv")
    files = {path: disk.peek(path) for path in re.findall(r"(?m)^debug1: Reading configuration data (.+)$", log)}
    in_doubt = [
        keyword
        for keyword, (unset, _) in _UNSET.items()
        if values.get(keyword) == unset and _is_mentioned(keyword, files)
    ]
    included = re.findall(r"Including file (.+) depth \d", log)
    insisted = _insisted(target, in_doubt, [path for path in files if path not in included]) if in_doubt else []
    # The files count for the sake of the jump hosts, whose settings are not among the values.
    login = repr([target.argv(), values, files, os.environ.get("SSH_AUTH_SOCK")])
    # Where a ProxyCommand leads may depend on anything, such as AWS_PROFILE.
    if "proxycommand" in values or ("proxyjump" in values and _is_mentioned("proxycommand", files)):
        login += repr([os.getcwd(), sorted(each for each in os.environ.items() if each[0] not in _EVER_CHANGING)])
    return Settings(values, frozenset(insisted), hashlib.sha256(login.encode()).hexdigest()[:16])


def _is_mentioned(keyword: str, files: Mapping[str, str]) -> bool:
    return any(re.search(rf'(?im)^\s*"?{keyword}', text) for text in files.values())


def _insisted(target: Target, keywords: Sequence[str], files: Sequence[str]) -> Sequence[str]:
    """The first value that ssh reads wins. So a keyword is set if another value after the config has no effect."""
    lines = [f'Include "{glob.escape(os.path.abspath(path))}"' for path in files]
    lines += ["Match final all", *(f"{keyword} {_UNSET[keyword][1]}" for keyword in keywords)]
    with tempfile.TemporaryDirectory() as folder:
        disk.write(trial := str(Path(folder, "config")), "\n".join(lines) + "\n")
        try:
            values, _ = _ask(target, "-F", trial)
        except Invalid:  # Include is stricter about a file's mode than -F.
            return keywords
    return [keyword for keyword in keywords if values.get(keyword) == _UNSET[keyword][0]]


def _ask(target: Target, *options: str) -> tuple[dict[str, str], str]:
    """The settings, and what ssh logged."""
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile("r", errors="replace") as errors:
        with Process(target.argv("-G", *options), output.name, errors.name, {}) as process:
            code = process.wait(_SECONDS)
        printed, log = os.fsdecode(output.read()), errors.read()
    if code is None:
        raise Unreachable(f"`ssh -G {target.name}` did not end within {_SECONDS} s. Does a `Match exec` hang?")
    if code:
        raise Invalid("ssh refuses its settings. Correct the SSH config, or the host's `ssh_` data.", messages(log))
    values: dict[str, str] = {}
    for keyword, _, value in (line.partition(" ") for line in printed.splitlines()):
        values[keyword] = f"{values[keyword]}\n{value}" if keyword in values else value
    return values, log


def messages(log: str) -> list[str]:
    """What ssh would have printed without -v."""
    return [line for line in log.splitlines() if line.strip() and not _CHATTER.match(line)]
