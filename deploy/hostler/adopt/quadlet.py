"""The `podman run` that a Quadlet unit amounts to. Lines that Hostler has no key for are kept under `unit:`."""

import re
from pathlib import Path

from ..config.problems import did_you_mean
from ..errors import Invalid
from . import env_files, podman_options, unit_file, unit_syntax, words
from .container import Candidate, Container
from .launch_file import LaunchFile, is_file
from .proposal import Proposal
from .unit_file import Entry
from .unit_keys import KEYS
from .words import HOME, Place, Word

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
    ("Container", "StartWithPod"): "A service is in no pod.",
    ("Service", "TimeoutStopSec"): "It follows from `stop_timeout`.",
    ("Service", "ExecStart"): "Quadlet writes it.",
    ("Service", "Type"): "Quadlet writes it.",
}
_WRITTEN_ANYWAY = {("Service", "Restart", "always"), ("Quadlet", "DefaultDependencies", "false")}
_STARTED_AT_BOOT = {"default.target", "multi-user.target"}
# Other lines use their variables.
_FIRST = {("Service", "Environment"): 0, ("Service", "EnvironmentFile"): 1}
_OF_A_POD = {"PublishPort": "publish", "Network": "network", "Volume": "volume"}


def read(file: LaunchFile, proposal: Proposal) -> list[Candidate]:
    path, proposal = file.path, proposal.fork()
    entries = _in_force([entry for entry in unit_file.read(path, proposal) if _is_a_key(entry, proposal)], proposal)
    names = [entry.value.strip('"') for entry in entries if (entry.section, entry.key) == ("Container", "ServiceName")]
    container = Container(names[0] if names else path.stem)
    if container.name.endswith("@"):
        raise Invalid(f"{path.name} is a template. Name an instance: a link called {container.name}NAME.container.")
    container.units.append(f"{container.name}.service")
    _scope(file, container, unit_file.wanted_by(entries), proposal)
    reader = _Reader(file, container, proposal)
    container.variables.update({name: word.text for name, word in env_files.given(file, proposal).items()})
    for entry in sorted(entries, key=lambda entry: _FIRST.get((entry.section, entry.key), len(_FIRST))):
        reader.take(entry)
    reader.finish()
    if container.image is None or not container.image.text:
        raise Invalid("\n".join([*proposal.leftovers, f"{path}: names no image. Add Image= under [Container]."]))
    container.image = _made_image(container.image, path.parent, proposal)
    return [Candidate(container, proposal, Place(str(path)))]


def _scope(file: LaunchFile, container: Container, wanted_by: set[str], proposal: Proposal) -> None:
    folder = file.host_folder
    if found := re.search(r"/\.config/containers/systemd(/.*)?$", folder):
        container.folder = HOME + found[0]
    elif found := re.search(r"/(?:etc|usr/share)/containers/systemd(/.*)?$", folder):
        container.folder, proposal.rootful = found[0], not (found[1] or "").startswith("/users")
    elif "multi-user.target" in wanted_by and "default.target" not in wanted_by:
        proposal.rootful = True
        proposal.doubt((), "multi-user.target suggests that root runs the unit. If a user does, remove `rootful`.")
    else:
        proposal.doubt((), "If the unit is in /etc/containers/systemd, add `rootful: true` above `services`.")
    if file.folder:
        container.folder = folder
    if not wanted_by:
        proposal.doubt((), "The unit does not start at boot, and the service will.")


def _made_image(image: Word, folder: Path, proposal: Proposal) -> Word:
    if not (image.is_known and image.text.endswith((".image", ".build"))):
        return image
    other = folder / image.text
    entries = unit_file.parse(words.read(other), str(other), proposal)
    tags = [entry.value for key in ("ImageTag", "Image") for entry in entries if entry.key == key]
    if not tags:
        raise Invalid(f"{other}: has no Image or ImageTag. Put the image's own name in {image.places[0].name}.")
    proposal.leave(image.places, image.text, "The image that it made is used, and is not pulled or built again.")
    return image.saying(tags[0].strip('"'))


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
    def __init__(self, file: LaunchFile, container: Container, proposal: Proposal) -> None:
        self.file = file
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
        elif where == ("Service", "EnvironmentFile"):
            self._service_file(entry)
        elif where == ("Container", "Pod"):
            self._pod(entry)
        elif where == ("Install", "WantedBy"):
            if others := [
                name for name in unit_syntax.split(entry.value, escapes=False) if name not in _STARTED_AT_BOOT
            ]:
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
            container.add(_WHOLE_LINES[key], Word(self._expanded(value), entry.places))
        elif key in _WORD_LISTS or key == "AddDevice":
            for word in self._split(entry, escapes=key != "AddDevice"):
                container.add(_WORD_LISTS.get(key, "device"), word.saying(self._expanded(word.text)))
        elif key != "ServiceName":
            self.proposal.keep("Container", key, entry.value, entry.places)

    def _service_file(self, entry: Entry) -> None:
        path = Word(unit_syntax.specify(entry.value.removeprefix("-"), self.container.name), entry.places)
        if copy := self.file.copy_of(path, self.container.folder, self.proposal):
            self.container.variables |= {
                name: word.text for name, word in env_files.quoted(copy, self.proposal).items()
            }
        self.proposal.keep("Service", "EnvironmentFile", entry.value, entry.places)

    def _pod(self, entry: Entry) -> None:
        """The pod holds the port, so it has to stop too."""
        container, path = self.container, self.file.path.parent / entry.value.strip('"')
        if not is_file(path):
            raise Invalid(f"{entry.place.name}: the pod has the server's port. Copy {path.name} beside the unit.")
        unit, container.is_in_pod = f"{path.stem}-pod", True
        for each in unit_file.parse(words.read(path), str(path), self.proposal):
            if each.section == "Pod" and each.key in _OF_A_POD:
                container.add(_OF_A_POD[each.key], Word(self._expanded(each.value), each.places))
            elif (each.section, each.key) == ("Pod", "ServiceName"):
                unit = each.value
            elif (each.section, each.key) == ("Pod", "PodmanArgs"):
                self.podman_args[:0] = self._command_words(each)
            elif each.section == "Pod":
                self.proposal.leave(each.places, each.key, "A service is in no pod.")
        container.units.append(f"{unit}.service")
        self.proposal.doubt(("replaces",), f"{unit} holds the port. Any other container in that pod stops with it.")

    def _service_variables(self, entry: Entry) -> None:
        for word in self._split(entry):
            name, _, value = unit_syntax.specify(word.text, self.container.name).partition("=")
            self.container.variables[name] = value
            self.proposal.secrecy.notice(name, value)
            line = unit_syntax.as_word(f"{name}={value}").replace("$$", "$")
            self.proposal.keep("Service", "Environment", line, word.places)

    def _expanded(self, text: str) -> str:
        return unit_syntax.substitute(unit_syntax.specify(text, self.container.name), self.container.variables)

    def _command_words(self, entry: Entry) -> list[Word]:
        unit, variables = self.container.name, self.container.variables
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
        return entry.as_words(texts)

    def finish(self) -> None:
        container = self.container
        if rest := podman_options.parse(self.podman_args, container, self.proposal):
            if container.image:
                why = "PodmanArgs names the image, so podman passes this one to the engine as a last argument."
                self.proposal.leave(container.image.places, "Image", why)
            container.image, container.command = rest[0], rest[1:] + container.command
