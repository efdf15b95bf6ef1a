"""Adopts units that are given as text, and loads the result as a project would."""

import textwrap
from dataclasses import dataclass

from hostler.adopt import adoption
from hostler.adopt.launch_file import LaunchFile
from hostler.config import layers

from . import projects

HANDWRITTEN = projects.REPOSITORY / "tests/unit/handwritten"
LLAMA = "[Container]\nImage=ghcr.io/ggml-org/llama.cpp:server\nPublishPort=8080:8080\nVolume=/srv/m:/models:ro\n"


@dataclass
class Result:
    text: str
    doubts: str
    leftovers: str
    data: dict

    @property
    def service(self):
        (service,) = self.data["services"].values()
        return service

    def picked(self, *keys):
        return tuple(self.service.get(key) for key in keys)


def adopt(root, unit, script=None, name="chat.container"):
    projects.write(root, {name: unit, **({"start.sh": textwrap.dedent(script)} if script else {})})
    return _loaded(root, LaunchFile(root / name, entrypoint=root / "start.sh" if script else None))


def adopt_files(root, files, folder="/srv/llm", **options):
    """Adopts the first of the files."""
    projects.write(root, files)
    return _loaded(root, LaunchFile(root / next(iter(files)), folder=folder, **options))


def _loaded(root, file):
    adopted = adoption.adopt(file)
    data = layers.merge(projects.load(root, adopted.text).hosts["alpha"].layers)
    return Result(adopted.text, "\n".join(adopted.doubts), "\n".join(adopted.leftovers), data)
