"""Reads `PodmanArgs`, which may be a few options or a whole run command."""

import posixpath
from collections import deque

from . import unit_syntax
from .proposal import Proposal
from .words import Word

_SHORT = {"e": "env", "v": "volume", "p": "publish", "d": "detach", "i": "interactive", "t": "tty", "q": "quiet"}
_SHORT |= {"P": "publish-all", "u": "user", "w": "workdir", "m": "memory", "l": "label", "h": "hostname"}
_SHORT |= {"c": "cpu-shares", "a": "attach"}
_WITHOUT_VALUE = {"detach", "interactive", "tty", "quiet", "publish-all", "rm", "rmi", "replace", "init", "privileged"}
_WITHOUT_VALUE |= {"read-only", "read-only-tmpfs", "env-host", "http-proxy", "no-healthcheck", "no-hosts", "rootfs"}
_WITHOUT_VALUE |= {"no-hostname", "oom-kill-disable", "sig-proxy", "tls-verify", "unsetenv-all", "passwd"}
_WITHOUT_VALUE |= {"disable-content-trust"}
_READ = {"env", "env-file", "volume", "mount", "publish", "network", "device", "gpus", "group-add", "secret"}
_READ |= {"entrypoint", "stop-timeout", "name", "workdir"}
_WRITTEN_ANYWAY = {"detach", "rm", "replace"}
_REPLACED = {
    **dict.fromkeys(["restart", "sdnotify", "cidfile", "cgroups"], "systemd and Quadlet see to that."),
    **dict.fromkeys(["pull", "creds", "rmi"], "Hostler runs the image that is on the host."),
    **dict.fromkeys(["interactive", "tty", "attach"], "A service has no terminal."),
    "pod": "A service has a network of its own. Publish the pod's port with `listen` and `port`.",
}


def parse(words: list[Word], proposal: Proposal) -> tuple[list[tuple[str, Word]], list[Word]]:
    """Returns the options that become keys of the service, and the words after them: an image and its command."""
    rest = deque(words)
    for leader in (("sudo",), ("podman", "docker"), ("container",), ("run",)):
        if rest and posixpath.basename(rest[0].text) in leader:
            rest.popleft()
    options: list[tuple[str, Word]] = []
    while rest and (rest[0].text.startswith("-") or rest[0].text.startswith("\0$")):
        word = rest.popleft()
        if word.text == "--":
            break
        if not word.text.startswith("-"):
            proposal.leave(word.places, "PodmanArgs", word.why_unknown())
            continue
        for name, value in _names(word.text):
            places = word.places
            if value is None and name not in _WITHOUT_VALUE:
                if not rest:
                    proposal.leave(places, f"--{name}", "has no value, so podman takes the image's name for it.")
                    continue
                following = rest.popleft()
                value, places = following.text, places + following.places
            if name in _READ:
                options.append((name, Word(value or "", places)))
            elif name == "health-cmd":
                # Hostler turns health checks off unless it sees this key, and podman refuses the two together.
                proposal.keep("Container", "HealthCmd", unit_syntax.as_line(value or ""), places)
            elif name in _REPLACED:
                proposal.leave(places, f"--{name}", _REPLACED[name])
            elif name not in _WRITTEN_ANYWAY:
                option = f"--{name}" if value is None else f"--{name}={value}"
                proposal.keep("Container", "PodmanArgs", unit_syntax.as_word(option), places)
    return options, list(rest)


def _names(text: str) -> list[tuple[str, str | None]]:
    """Short options can be run together, and the last can have its value joined on: -dit, -p80:80, -e=A=1."""
    if text.startswith("--"):
        name, equals, value = text[2:].partition("=")
        return [("network" if name == "net" else name, value if equals else None)]
    found: list[tuple[str, str | None]] = []
    for index, letter in enumerate(text[1:], 2):
        name = _SHORT.get(letter, letter)
        if name not in _WITHOUT_VALUE or text[index:].startswith("="):
            return [*found, (name, text[index:].removeprefix("=") or None)]
        found.append((name, None))
    return found
