"""Rewrites what Docker takes, and podman refuses or reads differently."""

import re

from docker.auth import resolve_repository_name
from docker.errors import InvalidRepository
from docker.utils import parse_repository_tag

from .container import Container
from .launch_file import absolute, with_home
from .proposal import Proposal
from .words import Word

_VOLUMES = "/var/lib/docker/volumes"
_RANGE = re.compile(r"(.*:)?(\d{1,5})-(\d{1,5}):(\d{1,5})-\d{1,5}(/\w+)?")
_MOST_PORTS = 64
_MOST_GPUS = 64
# They tune Docker Desktop, or fill a new volume.
_DOCKERS_MODES = {"cached", "delegated", "consistent", "nocopy"}


def image_name(name: str) -> str:
    """To podman, a short name is not Docker Hub's."""
    repository, tag = parse_repository_tag(name)
    try:
        registry, path = resolve_repository_name(repository)
    except (InvalidRepository, IndexError):
        return name
    path = f"library/{path}" if registry == "docker.io" and "/" not in path else path
    return f"{registry}/{path}{name[len(repository) :] if tag else ':latest'}"


def translate(container: Container, proposal: Proposal) -> None:
    options = container.options
    options["volume"] = [_volume(word, container, proposal) for word in container.all("volume")]
    options["mount"] = [_mount(word, container, proposal) for word in container.all("mount")]
    options["publish"] = [each for word in container.all("publish") for each in _single_ports(word)]
    options["gpus"] = [word.saying(_gpus(word.text, container)) for word in container.all("gpus")]
    own = proposal.service.get("unit", {}).get("Container", {})
    if "--ipc=host" in (lines := own.get("PodmanArgs", [])):
        why = "has no effect beside the host's IPC, and podman refuses the two together."
        if own.pop("ShmSize", None):
            proposal.leave(proposal.places_by_key["unit", "Container", "ShmSize"], "ShmSize", why)
        for word in options.pop("shm-size", []):
            proposal.leave(word.places, "--shm-size", why)
        lines[:] = [line for line in lines if not line.startswith("--shm-size=")]


def _source(source: str, container: Container, proposal: Proposal) -> str:
    found = re.fullmatch(r"(\w[\w.-]*)(/.*)?", source)
    if source.startswith(".") and container.runtime != "quadlet":
        return absolute(source, container.folder)
    if not (found and container.runtime == "docker"):
        return with_home(source)
    proposal.doubt(
        (),
        f"Docker's volume {found[1]} is used where it is, so `compose down -v` and `volume prune` would delete its "
        f"files. If Docker's data is not in /var/lib/docker, see `docker volume inspect {found[1]}`.",
    )
    return f"{_VOLUMES}/{found[1]}/_data{found[2] or ''}"


def _volume(word: Word, container: Container, proposal: Proposal) -> Word:
    source, *others = word.text.split(":", 2)
    if not others:
        return word
    modes = ",".join(mode for mode in "".join(others[1:]).split(",") if mode not in _DOCKERS_MODES)
    return word.saying(":".join(filter(None, [_source(source, container, proposal), others[0], modes])))


def _mount(word: Word, container: Container, proposal: Proposal) -> Word:
    fields = {key: equals + value for key, equals, value in (each.partition("=") for each in word.text.split(","))}
    for key in {"source", "src"} & fields.keys():
        if container.runtime == "docker":
            fields[key] += fields.pop("volume-subpath", "").replace("=", "/", 1)
            fields = {name: value for name, value in fields.items() if name not in ("consistency", "volume-nocopy")}
            fields = {"type": "", **fields} | {"type": "=bind"}
        fields[key] = "=" + _source(fields[key][1:], container, proposal)
    return word.saying(",".join(key + value for key, value in fields.items()))


def _single_ports(word: Word) -> list[Word]:
    """The server's port may be one of a range."""
    found = _RANGE.fullmatch(word.text)
    if not found or not 0 < (count := int(found[3]) - int(found[2]) + 1) <= _MOST_PORTS:
        return [word]
    pairs = (f"{int(found[2]) + step}:{int(found[4]) + step}" for step in range(count))
    return [word.saying(f"{found[1] or ''}{pair}{found[5] or ''}") for pair in pairs]


def _gpus(text: str, container: Container) -> str:
    """As a list of names. A bare number is a GPU's name to podman, and a count to Docker."""
    text = re.sub("[\"' ]", "", text)
    if found := re.search(r"device=((?:,?[^,=]++(?!=))+)", text):
        return found[1]
    if container.runtime != "docker" or "\0" in text:
        return text
    count = re.search(r"(?:^|count=)(\d{1,9})(?:,|$)", text)
    return ",".join(map(str, range(min(int(count[1]), _MOST_GPUS)))) if count else "all"
