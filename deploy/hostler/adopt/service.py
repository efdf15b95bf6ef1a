"""From a unit and its script to a service."""

import re
from pathlib import Path

from .. import engines
from ..config.yaml_loader import Plain
from ..engines.api.engine import Engine
from ..errors import Invalid
from . import arguments, command_line, container, gpus, images, network, process, unit_file, variables, weights, words
from .command_line import CommandLine, Flag, last_value
from .container import Container
from .images import Known
from .process import Process
from .proposal import Proposal
from .volumes import Volumes
from .words import HOME

_LONGEST_NAME = 63
# llama.cpp reads these in place of flags that Hostler passes.
_FLAG_VARIABLES = {
    "LLAMA_ARG_MODEL": "--model",
    "LLAMA_ARG_HF_REPO": "--hf-repo",
    "LLAMA_ARG_HF_FILE": "--hf-file",
    "LLAMA_ARG_ALIAS": "--alias",
    "LLAMA_ARG_HOST": "--host",
    "LLAMA_ARG_PORT": "--port",
}


def adopt(path: Path, script: Path | None, proposal: Proposal) -> None:
    unit = container.of(path, unit_file.read(path, proposal), proposal)
    _name(unit, proposal)
    _scope(path, unit, proposal)
    image = images.known(_image(path, unit, proposal))
    started = process.of(unit, script, proposal)
    arguments.notice_credentials(started.argv, proposal)
    volumes = Volumes(unit, path.parent, started.folder, proposal)
    recognised = command_line.recognise(images.completed(started, image))
    gpus.carry_over(unit, started.env, recognised is None or recognised.engine.has_vulkan, proposal)
    engine = _known_engine(image, started, unit, volumes, proposal) or _custom_engine(image, started, unit, proposal)
    variables.carry_over(unit, started.env, engine, proposal)
    volumes.carry_over(started.script)
    if timeout := unit.last("stop-timeout"):
        proposal.put(("stop_timeout",), Plain(timeout.text), timeout.places)


def _name(unit: Container, proposal: Proposal) -> None:
    if unit.unit.endswith("@"):
        raise Invalid(
            f"{unit.unit}.container is a template. Name an instance: a link called {unit.unit}NAME.container."
        )
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", unit.unit).removeprefix("hostler-").strip("_.-")
    proposal.name = safe[:_LONGEST_NAME] or "server"
    proposal.put(("replaces",), [f"{unit.unit}.service"])
    if (name := unit.last("name")) and name.text != proposal.name:
        proposal.leave(name.places, "ContainerName", f"The container has the service's name, {proposal.name}.")


def _scope(path: Path, unit: Container, proposal: Proposal) -> None:
    folder = str(path.absolute().parent)
    if found := re.search(r"/\.config/containers/systemd(/.*)?$", folder):
        unit.folder = HOME + found[0]
    elif found := re.search(r"/(?:etc|usr/share)/containers/systemd(/.*)?$", folder):
        unit.folder, proposal.rootful = found[0], not (found[1] or "").startswith("/users")
    elif "multi-user.target" in unit.wanted_by and "default.target" not in unit.wanted_by:
        proposal.rootful = True
        proposal.doubt((), "multi-user.target suggests that root runs the unit. If a user does, remove `rootful`.")
    else:
        proposal.doubt((), "If the unit is in /etc/containers/systemd, add `rootful: true` above `services`.")
    if not unit.wanted_by:
        proposal.doubt((), "The unit does not start at boot, and the service will.")


def _image(path: Path, unit: Container, proposal: Proposal) -> str:
    image = unit.image
    if image is None or not image.text:
        raise Invalid("\n".join([*proposal.leftovers, f"{path}: names no image. Add Image= under [Container]."]))
    place, name = image.places[0].name, image.text
    if not image.is_known:
        raise Invalid(f"{place}: the image {image.why_unknown()}")
    if name.endswith((".image", ".build")):
        other = path.parent / name
        entries = unit_file.parse(words.read(other), str(other), proposal)
        tags = [entry.value for key in ("ImageTag", "Image") for entry in entries if entry.key == key]
        if not tags:
            raise Invalid(f"{other}: has no Image or ImageTag. Put the image's own name in {place}.")
        proposal.leave(image.places, name, "The image that it made is used, and is not pulled or built again.")
        name = tags[0].strip('"')
    proposal.put(("image",), {"local": name.removeprefix("docker://")}, image.places)
    proposal.secrecy.public += [name, unit.unit]
    return name


def _known_engine(
    image: Known | None, started: Process, unit: Container, volumes: Volumes, proposal: Proposal
) -> Engine | None:
    argv = images.completed(started, image)
    if (line := command_line.recognise(argv)) is None:
        return None
    replaced_variables = _flags_from_variables(line, started)
    if (model := weights.take_model(line, started.env, volumes, proposal)) is None:
        return None
    for name in replaced_variables:
        del started.env[name]
    proposal.put(("engine",), line.engine.name, argv[0].places)
    if image and not image.is_official and argv is not started.argv:
        proposal.doubt(
            ("engine",), f"From its name, the image's ENTRYPOINT is taken to be {' '.join(image.entrypoint)}."
        )
    if line.binary and "/" in line.binary.text:
        line.binary = line.binary.saying(volumes.absolute(line.binary.text))
    weights.take_companions(line, started.env, volumes, proposal)
    host, port = last_value(line.take_for("listen")), last_value(line.take_for("port"))
    network.carry_over(unit, host, port, network.default_address(line.engine.name, image, started.env), proposal)
    arguments.carry_over(line, model, proposal)
    return line.engine


def _flags_from_variables(line: CommandLine, started: Process) -> list[str]:
    names = [name for name in _FLAG_VARIABLES if name in started.env and line.engine.name == "llamacpp"]
    line.flags[:0] = [Flag(_FLAG_VARIABLES[name], [started.env[name]]) for name in names]
    return names


def _custom_engine(image: Known | None, started: Process, unit: Container, proposal: Proposal) -> Engine:
    # If the unit gives no command, the image's own runs, so its ENTRYPOINT need not be guessed.
    argv = images.completed(started, image) if image and image.is_official and started.argv else started.argv
    recognised = command_line.recognise(argv)
    server = recognised.engine.name if recognised else image.server if image and image.is_official else ""
    proposal.put(("engine",), "custom")
    proposal.doubt(("engine",), "As `custom`, the server gets no check of its flags or its model.")
    line = CommandLine(engines.named("custom"), None, command_line.as_flags(argv))
    host, port = last_value(line.take("--host")), last_value(line.take("--port"))
    network.carry_over(unit, host, port, network.default_address(server, image, started.env), proposal)
    if not argv or not argv[0].text.startswith("-"):
        arguments.put_command(argv, proposal)
        if argv and not (started.is_whole or recognised) and argv is started.argv:
            proposal.doubt(("command",), "If the image has an ENTRYPOINT, put it first.")
    else:
        arguments.put_flags(command_line.as_flags(argv), proposal)
        if port:
            proposal.put(("args", "port"), proposal.service["port"])
        proposal.doubt(("args",), "These follow the image's ENTRYPOINT, and now its CMD too. `command` replaces both.")
    return line.engine
