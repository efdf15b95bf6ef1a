"""Takes from a service's `podman run` all that could reach the live server, a GPU, the network or a user's data."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Callable, NamedTuple

from ...shared.failure import Failure
from ...shared.rehearsal_terms import PLACEHOLDER

if TYPE_CHECKING:
    from ...shared.types.rehearsals import RehearsalOrder

ENTRYPOINT = "/hostler/entrypoint.sh"
# They name the service's container, tie it to another, or say how it is run. A rehearsal has its own.
_OWN = re.compile(
    r"--(name|cidfile|(conmon-)?pidfile|label(-file)?|sdnotify|log-(driver|opt)|timeout|entrypoint|oom-score-adj"
    r"|pod|pod-id-file|requires|volumes-from)|-l"
)
_OWN_SWITCH = re.compile(r"--(detach|replace|rmi?|interactive|tty|no-healthcheck)|-[dit]+")
# They lead out of the container. podman can still judge them, in a container that is never started.
_OUTWARD = re.compile(
    r"--(net|network(-alias)?|publish|ip6?|mac-address|dns(-\w+)?|add-host|sysctl"
    r"|device(-cgroup-rule)?|gpus|annotation|health-[\w-]+)|-p"
)
_OUTWARD_SWITCH = re.compile(r"--(privileged|publish-all)|-P")
_NAMESPACE = re.compile(r"--(ipc|pid|uts|userns|cgroupns)")
_CHANGED = re.compile(r"--(volume|mount|secret)|-v")
# The options of a mount that let it be written to, or that relabel or chown its source.
_WRITING = re.compile(r"r[wo]|[zZUO]|(r[wo]|readonly|readwrite|relabel|U|chown|upperdir|workdir)=.*|readonly|chown")
_OWN_SECRETS = "hostler."
_HARMLESS_DEVICES = ("/dev/shm", "/dev/null")


class Command(NamedTuple):
    # Up to the verb.
    podman: list[str]
    harmless: list[str]
    outward: list[str]
    # What the entrypoint is given.
    arguments: list[str]


def split(argv: list[str], order: RehearsalOrder, script: str, has_volume: Callable[[str], bool]) -> Command:
    """`script` is the file to mount as the entrypoint."""
    ends = [at for at in range(len(argv)) if argv[at : at + 2] == [order["tag"], ENTRYPOINT]]
    if "run" not in argv or not ends:
        raise Failure("Its unit does not start Hostler's entrypoint with `podman run`.")
    verb = argv.index("run")
    command = Command(argv[:verb], [], [], argv[ends[0] + 2 :])
    mounts = _Mounts(order, script, has_volume)
    for name, value in _options(argv[verb + 1 : ends[0]]):
        word = name if value is None else f"{name}={value}"
        if _OWN.fullmatch(name) or _OWN_SWITCH.fullmatch(name):
            continue
        joins_another = _NAMESPACE.fullmatch(name) and (value or "").startswith("container:")
        if _OUTWARD.fullmatch(name) or _OUTWARD_SWITCH.fullmatch(name) or joins_another:
            command.outward.append(word)
        elif name in ("-v", "--volume") and value:
            command.harmless.extend(mounts.volume(value))
        elif name == "--mount" and value:
            command.harmless.extend(mounts.mount(value))
        elif name == "--secret" and value:
            command.harmless.append(_secret(value))
            if word not in command.harmless and not value.startswith(_OWN_SECRETS):
                command.outward.append(word)
        else:
            command.harmless.append(word)
    return command


def _options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Joins each option that matters here to its value. Any other word passes as it is."""
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if re.match(r"-[lpv][^=]", word):
            yield word[:2], word[2:]
        elif equals:
            yield name, value
        elif any(pattern.fullmatch(word) for pattern in (_OWN, _OUTWARD, _NAMESPACE, _CHANGED)):
            yield word, next(rest, "")
        else:
            yield word, None


def _secret(value: str) -> str:
    """A new secret is not on the host yet, and a variable is easily printed."""
    name, *options = value.split(",")
    settings = dict(option.partition("=")[::2] for option in options)
    return (
        f"--env={settings.get('target', name)}={PLACEHOLDER}" if settings.get("type") == "env" else f"--secret={value}"
    )


class _Mounts(NamedTuple):
    order: RehearsalOrder
    script: str
    has_volume: Callable[[str], bool]

    def volume(self, value: str) -> list[str]:
        source, inside, options = [*value.split(":", 2), "", ""][:3]
        if not inside:
            return [f"--volume={value}"]  # It has no name, and goes with the container.
        is_bind = source.startswith(("/", "."))
        if (instead := self._instead(source, inside, is_bind)) is not None:
            return instead
        kept = [each for each in options.split(",") if each and not _WRITING.fullmatch(each)]
        if not (is_bind or {"copy", "nocopy"} & set(kept)):
            kept.append("nocopy")  # podman would fill an empty volume from the image.
        return [f"--volume={source}:{inside}:{','.join([*kept, 'ro'])}"]

    def mount(self, value: str) -> list[str]:
        fields = next(csv.reader([value]))
        settings = dict(field.partition("=")[::2] for field in fields)
        kind, source = settings.get("type", "volume"), settings.get("source") or settings.get("src")
        inside = next((settings[key] for key in ("destination", "dest", "dst", "target") if key in settings), "")
        if kind not in ("bind", "glob", "volume") or not source:
            return [f"--mount={value}"]
        if kind == "volume" and inside:
            return self.volume(
                f"{source}:{inside}" + (f":subpath={settings['subpath']}" if "subpath" in settings else "")
            )
        if (instead := self._instead(source, inside, is_bind=True)) is not None:
            return instead
        text = io.StringIO()
        csv.writer(text, lineterminator="").writerow([*(each for each in fields if not _WRITING.fullmatch(each)), "ro"])
        return [f"--mount={text.getvalue()}"]

    def _instead(self, source: str, inside: str, is_bind: bool) -> list[str] | None:
        """What takes the place of a mount that cannot simply be made read-only."""
        path = source.replace("$$", "$")
        if inside == ENTRYPOINT:
            return [f"--volume={self.script}:{inside}:ro"]
        if inside in self.order["scratch"] or not (is_bind or self.has_volume(source)):
            return [f"--tmpfs={inside}"]
        is_device = f"{path}/".startswith("/dev/") and not path.startswith(_HARMLESS_DEVICES)
        is_coming = is_bind and self.order["expects_more"] and not os.path.exists(path)
        return [] if is_device or is_coming else None
