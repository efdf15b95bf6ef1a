"""Reads the options of `podman run` and `docker run`."""

import posixpath
import re
from collections import deque

from . import unit_syntax
from .container import Container
from .proposal import Proposal
from .words import Word

NO_TERMINAL = "A service has no terminal."
NO_DOCKER_NETWORK = "The service is on no network of Docker's. Others reach it at the host's address."
NO_HEALTH_CHECK = "Hostler's smoke check takes its place. `watchdog: true` repeats it."
NO_LOG_DRIVER = "The log goes to the journal. `hostler logs` shows it."

_SHORT = {"e": "env", "v": "volume", "p": "publish", "d": "detach", "i": "interactive", "t": "tty", "q": "quiet"}
_SHORT |= {"P": "publish-all", "u": "user", "w": "workdir", "m": "memory", "l": "label", "h": "hostname"}
_SHORT |= {"c": "cpu-shares", "a": "attach"}
_WITHOUT_VALUE = {"detach", "interactive", "tty", "quiet", "publish-all", "rm", "rmi", "replace", "init", "privileged"}
_WITHOUT_VALUE |= {"read-only", "read-only-tmpfs", "env-host", "http-proxy", "no-healthcheck", "no-hosts", "rootfs"}
_WITHOUT_VALUE |= {"no-hostname", "oom-kill-disable", "sig-proxy", "tls-verify", "unsetenv-all", "passwd"}
_WITHOUT_VALUE |= {"disable-content-trust", "use-api-socket"}
_READ = {"env", "env-file", "volume", "mount", "publish", "network", "device", "gpus", "group-add", "secret"}
_READ |= {"entrypoint", "stop-timeout", "name", "workdir", "rm"}
# These say for themselves what becomes of a value that is not known.
_READ_IF_UNKNOWN = {"env", "env-file", "volume", "mount", "entrypoint", "name"}
_WRITTEN_ANYWAY = {"detach", "replace"}
_REPLACED = {
    **dict.fromkeys(
        ["restart", "sdnotify", "cidfile", "cgroups", "conmon-pidfile"], "systemd and Quadlet see to that."
    ),
    **dict.fromkeys(["pull", "creds", "rmi"], "Hostler runs the image that is on the host."),
    **dict.fromkeys(["interactive", "tty", "attach"], NO_TERMINAL),
    **dict.fromkeys(
        ["pod", "pod-id-file"], "A service has a network of its own. Set `listen` and `port` to the pod's."
    ),
}
_OF_DOCKER = {
    r"network=(?!host$).*|(net|network)-alias=.*|(link|link-local-ip|ip6?|mac-address)=.*": NO_DOCKER_NETWORK,
    r"health-.*": NO_HEALTH_CHECK,
    r"log-.*": NO_LOG_DRIVER,
    r"platform=.*": "Hostler runs the image that is on the host.",
    r"volumes-from=.*|(ipc|pid|uts)=(container|service):.*": "podman cannot share with a container of Docker's.",
    r"add-host=host\.docker\.internal[:=]host-gateway": "podman gives the host this name by itself.",
    r"(runtime|isolation|kernel-memory|storage-opt|volume-driver|domainname|use-api-socket)=.*": "It is Docker's own.",
}


def parse(words: list[Word], container: Container, proposal: Proposal) -> list[Word]:
    """Returns the words after the options: an image and its command."""
    rest = deque(words)
    for leader in (("sudo",), ("podman", "docker"), ("container",), ("run",)):
        if rest and posixpath.basename(rest[0].text) in leader:
            rest.popleft()
    while rest and (rest[0].text.startswith("-") or _may_be_options(rest)):
        word = rest.popleft()
        if word.text == "--":
            break
        if "\0" in word.text.partition("=")[0] and not re.match(r"-[evpuwmlh]", word.text):
            proposal.leave(word.places, "options of the container", word.why_unknown())
            proposal.doubt((), f"Some of the container's options are missing. A word {word.why_unknown()}")
            continue
        for name, value in _names(word.text):
            places = word.places
            if value is None and name not in _WITHOUT_VALUE:
                if not rest:
                    proposal.leave(places, f"--{name}", "has no value, so podman takes the image's name for it.")
                    continue
                following = rest.popleft()
                value, places = following.text, places + following.places
            take(name, Word(value or "", places), container, proposal)
    return list(rest)


def _may_be_options(rest: deque[Word]) -> bool:
    """A variable with no value here stands for options, unless it seems to be the image."""
    text = rest[0].text
    if not re.fullmatch(r"\0\??\$[^\0]*\0", text) or re.search("(?i)image|img", text):
        return False
    return "?" not in text or any(re.match(r"[a-z][\w.-]*[/:]\w|\0.*(?i:image|img)", word.text) for word in rest)


def take(name: str, value: Word, container: Container, proposal: Proposal) -> None:
    """An option becomes a key of the service, stays an option, or is listed."""
    text, places = value.text, value.places
    reasons = (why for pattern, why in _OF_DOCKER.items() if re.fullmatch(pattern, f"{name}={text}", re.DOTALL))
    if name == "runtime" and "nvidia" in text:
        container.add(name, value)
    elif container.runtime == "docker" and (why := next(reasons, None)):
        proposal.leave(places, f"--{name}", why)
    elif name in _REPLACED:
        proposal.leave(places, "-i and -t" if name in ("interactive", "tty") else f"--{name}", _REPLACED[name])
    elif "\0?" in text and name not in _READ_IF_UNKNOWN:
        proposal.leave(places, f"--{name}", value.why_unknown())
        if name in ("gpus", "device", "runtime"):
            container.add("unknown-device", value)
        elif name == "publish":
            container.add("unknown-port", value)
    elif name in _READ:
        container.add(name, value)
    elif name == "health-cmd":
        # Hostler turns health checks off unless it sees this key, and podman refuses the two together.
        proposal.keep("Container", "HealthCmd", unit_syntax.as_line(text), places)
    elif name not in _WRITTEN_ANYWAY:
        if name == "shm-size":
            container.add(name, value)
        elif name == "add-host":
            text = text.replace("=", ":", 1)
        elif name == "security-opt" and "=" not in text and container.runtime == "docker":
            text = text.replace(":", "=", 1)
        option = f"--{name}={text}" if text or name not in _WITHOUT_VALUE else f"--{name}"
        proposal.keep("Container", "PodmanArgs", unit_syntax.as_word(option), places)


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
