"""The `podman run` that a unit amounts to. Lines that Hostler has no key for are kept under `unit:`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..config.problems import did_you_mean
from . import podman_options, unit_syntax
from .proposal import Proposal
from .unit_file import Entry
from .unit_keys import KEYS
from .words import Word

_LAST_COUNTS = {"Image", "Exec", "Entrypoint", "StopTimeout", "ContainerName", "ServiceName", "WorkingDir"}
_WHOLE_LINES = {
    "Entrypoint": "entrypoint",
    "StopTimeout": "stop-timeout",
    "ContainerName": "name",
    "WorkingDir": "workdir",
    "Volume": "volume",
    "PublishPort": "publish",
    "Network": "network",
    "GroupAdd": "group-add",
}
_WORD_LISTS = {"Environment": "env", "EnvironmentFile": "env-file", "Mount": "mount", "Secret": "secret"}
_REPLACED = {
    ("Container", "Pull"): "Hostler runs the image that is on the host, and never pulls at a start.",
    ("Container", "AutoUpdate"): "An image changes only by an apply. See `image.pull` and `hostler lock --update`.",
    ("Container", "Notify"): "Hostler's smoke check decides when the server is ready.",
    ("Container", "Pod"): "A service has a network of its own. Publish the pod's port with `listen` and `port`.",
    ("Container", "StartWithPod"): "A service is in no pod.",
    ("Service", "TimeoutStopSec"): "It follows from `stop_timeout`.",
    ("Service", "ExecStart"): "Quadlet writes it.",
    ("Service", "Type"): "Quadlet writes it.",
}
_WRITTEN_ANYWAY = {("Service", "Restart", "always"), ("Quadlet", "DefaultDependencies", "false")}
_STARTED_AT_BOOT = {"default.target", "multi-user.target"}


@dataclass
class Container:
    unit: str
    # The folder of the unit on the host, from which Quadlet resolves relative paths.
    folder: str = ""
    image: Word | None = None
    command: list[Word] = field(default_factory=list)
    # By podman's long name for them.
    options: dict[str, list[Word]] = field(default_factory=dict)
    # The variables of [Service], which podman gets and the engine does not.
    variables: dict[str, str] = field(default_factory=dict)
    wanted_by: set[str] = field(default_factory=set)

    def all(self, option: str) -> list[Word]:
        return self.options.get(option, [])

    def last(self, option: str) -> Word | None:
        return next(reversed(self.all(option)), None)


def of(path: Path, entries: list[Entry], proposal: Proposal) -> Container:
    entries = _in_force([entry for entry in entries if _is_a_key(entry, proposal)], proposal)
    names = [entry.value.strip('"') for entry in entries if (entry.section, entry.key) == ("Container", "ServiceName")]
    reader = _Reader(Container(names[0] if names else path.stem), proposal)
    for entry in sorted(entries, key=lambda entry: (entry.section, entry.key) != ("Service", "Environment")):
        reader.take(entry)
    return reader.finish()


def _is_a_key(entry: Entry, proposal: Proposal) -> bool:
    section, key = entry.section, entry.key
    if section.startswith("X-") or key in KEYS.get(section, ()):
        return True
    # A line that lost its backslash is read as a key, and may be the rest of a credential.
    shown = key if re.fullmatch(r"[A-Za-z_ -]{1,40}\d?", key) and entry.value.strip("=") else "this line"
    if section not in KEYS:
        why = f"is under [{section}], which is not a section.{did_you_mean(section, KEYS)}"
    elif homes := [name for name, keys in KEYS.items() if key in keys]:
        why = f"is not a key of [{section}]. It belongs under [{homes[0]}]."
    else:
        why = f"is not a key of [{section}].{did_you_mean(key, sorted(KEYS[section]))}"
    proposal.leave(entry.places, shown, why)
    return False


def _in_force(entries: list[Entry], proposal: Proposal) -> list[Entry]:
    """An empty value clears a list, and a later value replaces a single one."""
    kept: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        earlier = kept.setdefault((entry.section, entry.key), [])
        if not (entry.value or earlier or entry.key == "Entrypoint"):
            proposal.leave(entry.places, entry.key, "has no value.")
        elif not entry.value or (entry.section == "Container" and entry.key in _LAST_COUNTS):
            for each in earlier:
                proposal.leave(each.places, each.key, f"has no effect, because of {entry.place.name}.")
            earlier.clear()
        if entry.value or entry.key == "Entrypoint":
            earlier.append(entry)
    return [entry for same_key in kept.values() for entry in same_key]


class _Reader:
    def __init__(self, container: Container, proposal: Proposal) -> None:
        self.container = container
        self.proposal = proposal
        self.podman_args: list[Word] = []

    def take(self, entry: Entry) -> None:
        where = entry.section, entry.key
        if re.search(r"\s#\s|^[^'\"]*\s;\s", entry.value):
            self.proposal.doubt((), f"{entry.place.name}: a unit has no comments after a value, so those words count.")
        if where in _REPLACED:
            self.proposal.leave(entry.places, entry.key, _REPLACED[where])
        elif where == ("Service", "Environment"):
            self._service_variables(entry)
        elif where == ("Install", "WantedBy"):
            self.container.wanted_by.update(wanted_by := unit_syntax.split(entry.value, escapes=False))
            if others := [name for name in wanted_by if name not in _STARTED_AT_BOOT]:
                self.proposal.keep(*where, " ".join(others), entry.places)
        elif entry.section == "Container":
            self._container_key(entry)
        elif (*where, entry.value) not in _WRITTEN_ANYWAY:
            self.proposal.keep(*where, entry.value, entry.places)

    def _container_key(self, entry: Entry) -> None:
        key, container = entry.key, self.container
        value = entry.value.rstrip().strip('"') if key in _LAST_COUNTS else entry.value.rstrip()
        if key in _WHOLE_LINES and re.fullmatch(r'"[^"]*"', value):
            value = value[1:-1]
            self.proposal.doubt((), f"{entry.place.name}: the quotes are dropped. Podman 5.4 takes them as part of it.")
        if key == "Image":
            container.image = Word(self._expanded(value), entry.places)
        elif key == "Exec":
            container.command = self._command_words(entry)
        elif key == "PodmanArgs":
            self.podman_args += self._command_words(entry)
        elif key in _WHOLE_LINES:
            self._option(_WHOLE_LINES[key], Word(self._expanded(value), entry.places))
        elif key in _WORD_LISTS or key == "AddDevice":
            for word in self._split(entry, escapes=key != "AddDevice"):
                self._option(_WORD_LISTS.get(key, "device"), word.saying(self._expanded(word.text)))
        elif key != "ServiceName":
            self.proposal.keep("Container", key, entry.value, entry.places)

    def _option(self, name: str, value: Word) -> None:
        self.container.options.setdefault(name, []).append(value)

    def _service_variables(self, entry: Entry) -> None:
        for word in self._split(entry):
            name, _, value = unit_syntax.specify(word.text, self.container.unit).partition("=")
            self.container.variables[name] = value
            self.proposal.secrecy.notice(name, value)
            line = unit_syntax.as_word(f"{name}={value}").replace("$$", "$")
            self.proposal.keep("Service", "Environment", line, word.places)

    def _expanded(self, text: str) -> str:
        return unit_syntax.substitute(unit_syntax.specify(text, self.container.unit), self.container.variables)

    def _command_words(self, entry: Entry) -> list[Word]:
        unit, variables = self.container.unit, self.container.variables
        return [
            word.saying(text) for word in self._split(entry) for text in unit_syntax.expand(word.text, unit, variables)
        ]

    def _split(self, entry: Entry, escapes: bool = True) -> list[Word]:
        try:
            texts = unit_syntax.split(entry.value, escapes)
        except unit_syntax.BadEscape:
            why = "has a backslash that starts no escape, so Quadlet ignores the whole line. Write \\\\ for one."
            self.proposal.leave(entry.places, entry.key, why)
            return []
        if "" in texts:
            texts = texts[: texts.index("")]
            self.proposal.leave(
                entry.places, entry.key, "Quadlet stops at the empty word, and ignores what follows it."
            )
        places = [entry.place] * len(texts)
        for offset, place in entry.continued:
            first = len(unit_syntax.split(entry.value[:offset], escapes=False))
            places[first:] = [place] * (len(texts) - first)
        return [
            Word(text, (place,) if index else (place, entry.place))
            for index, (text, place) in enumerate(zip(texts, places, strict=True))
        ]

    def finish(self) -> Container:
        container = self.container
        options, rest = podman_options.parse(self.podman_args, self.proposal)
        for name, value in options:
            self._option(name, value)
        if rest:
            if container.image:
                why = "PodmanArgs names the image, so podman passes this one to the engine as a last argument."
                self.proposal.leave(container.image.places, "Image", why)
            container.image, container.command = rest[0], rest[1:] + container.command
        return container
