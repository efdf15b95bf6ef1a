"""From a container and its script to a service."""

import re

from .. import engines
from ..config.yaml_loader import Plain
from ..engines.api.engine import Engine
from ..errors import Invalid
from ..shared.switch_terms import DOCKER
from . import (
    arguments,
    command_line,
    docker_habits,
    env_files,
    gpus,
    images,
    network,
    process,
    surroundings,
    variables,
    weights,
)
from .command_line import CommandLine, Flag, last_value
from .container import Container
from .images import Known
from .launch_file import LaunchFile, absolute
from .process import Process
from .proposal import Proposal
from .volumes import Volumes
from .words import Word

_LONGEST_NAME = 63
_WAITS = re.compile(r"(/[\w/]+/)?(sleep \S+|tail -f /dev/null|(ba)?sh)")
# llama.cpp reads these in place of flags that Hostler passes.
_FLAG_VARIABLES = {
    "LLAMA_ARG_MODEL": "--model",
    "LLAMA_ARG_HF_REPO": "--hf-repo",
    "LLAMA_ARG_HF_FILE": "--hf-file",
    "LLAMA_ARG_ALIAS": "--alias",
    "LLAMA_ARG_HOST": "--host",
    "LLAMA_ARG_PORT": "--port",
}


def adopt(unit: Container, file: LaunchFile, proposal: Proposal) -> None:
    _name(unit, proposal)
    docker_habits.translate(unit, proposal)
    _read_env_files(unit, file, proposal)
    surroundings.settle_home(unit, file, proposal)
    image = images.known(_image(unit, proposal))
    started = process.of(unit, file.entrypoint, proposal)
    arguments.notice_credentials(started.argv, proposal)
    volumes = Volumes(unit, file.path.parent, started.folder, proposal)
    recognised = command_line.recognise(images.completed(started, image))
    gpus.carry_over(unit, started.env, recognised is None or recognised.engine.has_vulkan, proposal)
    engine = _known_engine(image, started, unit, volumes, proposal) or _custom_engine(image, started, unit, proposal)
    variables.carry_over(unit, started.env, engine, proposal)
    volumes.carry_over(started.script)
    if timeout := unit.last("stop-timeout"):
        proposal.put(("stop_timeout",), Plain(timeout.text), timeout.places)
    surroundings.doubt_guesses(unit, file, proposal)


def _name(unit: Container, proposal: Proposal) -> None:
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", unit.name).removeprefix("hostler-").strip("_.-")
    proposal.name = safe[:_LONGEST_NAME] or "server"
    replaces, name = list(unit.units), unit.last("name")
    if unit.runtime == "docker" and name and name.is_known:
        replaces.append(DOCKER + name.text)
    elif unit.runtime == "docker" and not replaces:
        why = "The container's name is not known here. Find it with `docker ps`, and add `replaces: [docker:NAME]`."
        proposal.doubt((), why)
    elif not replaces and not (name and name.text == proposal.name):
        # The switch itself takes over from a podman container that has the service's name.
        proposal.doubt((), "The old server has no unit and not this name, so stop it yourself before you apply.")
    elif name and name.text != proposal.name:
        proposal.leave(name.places, "ContainerName", f"The container has the service's name, {proposal.name}.")
    elif unit.runtime == "quadlet" and not name:
        proposal.note(("replaces",), f"The container is then called {proposal.name}, with no `systemd-` before it.")
    proposal.put(("replaces",), replaces)


def _read_env_files(unit: Container, file: LaunchFile, proposal: Proposal) -> None:
    """Those that are not here stay options."""
    settings: list[Word] = []
    for word in unit.options.pop("env-file", []):
        path = word.saying(absolute(word.text, unit.folder or file.host_folder))
        if copy := file.copy_of(path, unit.folder or file.host_folder, proposal):
            settings += env_files.literal(copy, proposal)
        elif "\0?" in path.text:
            proposal.leave(word.places, "--env-file", path.why_unknown())
            proposal.doubt((), f"An environment file {path.why_unknown()}")
        else:
            unit.add("env-file", word)
    unit.options["env"] = settings + unit.all("env")


def _image(unit: Container, proposal: Proposal) -> str:
    image = unit.image
    assert image
    if not image.is_known:
        raise Invalid(f"{image.places[0].name}: the image {image.why_unknown()}")
    name = image.text.removeprefix("docker://")
    if unit.runtime == "docker":
        name = docker_habits.image_name(name)
        if not unit.is_built:
            proposal.note(("image",), "Copied from Docker's store. On a host that does not have it, write `pull`.")
    proposal.put(("image",), {"local" if unit.has_image else "pull": name}, image.places)
    proposal.secrecy.public += [name, unit.name]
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
    if line.engine.name in ("vllm", "sglang") and "HF_HUB_OFFLINE" not in started.env:
        proposal.note(("model",), "The server itself downloads nothing (HF_HUB_OFFLINE=1).")
    if line.engine.name == "vllm" and _may_lack_vllm_serve(unit, image, argv):
        proposal.doubt(("engine",), "Hostler starts `vllm serve`. If the image is too old to have it, use a newer one.")
    if line.binary and "/" in line.binary.text:
        line.binary = line.binary.saying(volumes.absolute(line.binary.text))
    weights.take_companions(line, started.env, volumes, proposal)
    host, port = last_value(line.take_for("listen")), last_value(line.take_for("port"))
    network.carry_over(unit, host, port, network.default_address(line.engine.name, image, started.env), proposal)
    arguments.carry_over(line, model, proposal)
    return line.engine


def _may_lack_vllm_serve(unit: Container, image: Known | None, argv: list[Word]) -> bool:
    if image and image.is_official and unit.image:
        return bool(re.search(r":v0\.[0-5]\.", unit.image.text))
    return any(word.text.startswith("vllm.entrypoints") for word in argv)


def _flags_from_variables(line: CommandLine, started: Process) -> list[str]:
    names = [name for name in _FLAG_VARIABLES if name in started.env and line.engine.name == "llamacpp"]
    line.flags[:0] = [Flag(_FLAG_VARIABLES[name], [started.env[name]]) for name in names]
    return names


def _custom_engine(image: Known | None, started: Process, unit: Container, proposal: Proposal) -> Engine:
    # If the unit gives no command, the image's own runs, so its ENTRYPOINT need not be guessed.
    argv = images.completed(started, image) if image and image.is_official and started.argv else started.argv
    recognised = command_line.recognise(argv)
    server = recognised.engine.name if recognised else image.server if image and image.is_official else ""
    if unit.runtime != "quadlet" and _WAITS.fullmatch(" ".join(word.text for word in argv)):
        fix = "If `exec` starts the server in it, give the container that command instead."
        raise Invalid(f"{argv[0].places[0].name}: the container only waits. {fix}")
    proposal.put(("engine",), "custom")
    proposal.doubt(("engine",), "As `custom`, the server gets no check of its flags or its model.")
    usual = network.default_address(server, image, started.env)
    # Docker's firewall calls for the host's network, where the server itself has to open the published port.
    moves = usual if unit.runtime == "docker" and not unit.all("network") else None
    if moves and recognised and not any(word.text.startswith("--port") for word in argv):
        argv = [*argv, Word("--port"), Word(moves[1])]
    line = CommandLine(engines.named("custom"), None, command_line.as_flags(argv))
    arguments.doubt_access(line.flags, proposal)
    host, port = last_value(line.take("--host")), last_value(line.take("--port"))
    if moves and not port and server in network.PORT_VARIABLES:
        network.carry_over(unit, host, Word(moves[1]), usual, proposal)
        started.env.update(network.port_variable(server, proposal))
    else:
        network.carry_over(unit, host, port, usual, proposal)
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
