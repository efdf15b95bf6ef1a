"""The image that a service needs on a host, tagged by a hash of what goes into it."""

from functools import cache
from itertools import takewhile
from pathlib import Path

from ..engines import api
from ..engines.api.engine import COMMIT, REPOSITORY
from ..errors import HostlerError
from ..pins import registry
from ..shared.types.hosts import Snapshot
from ..shared.types.images import Build, ImageOrder, Probe
from . import naming, source
from .hardware import Hardware
from .inputs import Inputs


class NotOnHost(HostlerError):
    """The image that `local` names is not there."""


def order(inputs: Inputs, hardware: Hardware, snapshot: Snapshot) -> ImageOrder | None:
    """None while its pin is missing, or podman cannot be asked."""
    image, pin = inputs.service.image, inputs.image_pin
    assert image is not None
    question = probe(inputs)
    blank: ImageOrder = {
        "tag": "",
        "build": None,
        "pull": None,
        "local": None,
        "probes": [question] if question else [],
    }
    if image.local and snapshot["is_asleep"]:
        return None
    docker = snapshot["docker"]
    if docker and image.local and (theirs := docker["images"].get(image.local)):
        copied: ImageOrder = {**blank, "tag": _tag(image.local, theirs["id"]), "docker": theirs}
        if image.local in docker["copied"]:
            return copied
        if not _means_podmans(inputs, image.local, copied["tag"], snapshot):
            return {**copied, "docker_name": image.local}
    if image.local:
        facts = snapshot["local_images"].get(image.local)
        if variables := snapshot["login_images"].get(image.local):
            into = "systemd-run --pipe podman load" if snapshot["rootful"] else "systemd-run --user --pipe podman load"
            raise NotOnHost(
                f"{image.local} is only in the podman store of {snapshot['user']}'s login shell. Services use another, "
                f"since the shell and systemd differ in {', '.join(variables)}. "
                f"Copy it in that shell: `podman save {image.local} | {into}`."
            )
        if facts is None:
            problem = docker and docker["problem"]
            raise NotOnHost(
                f"{snapshot['user']} has no image {image.local}. Build or load it there, or use `git` or `pull`."
                + (f" Docker may have it, and could not be asked. {problem}" if problem else "")
            )
        return {**blank, "tag": _tag(image.local, facts["id"]), "local": facts["id"]}
    url = source.url(inputs) or ""
    if pin is None:
        return None
    if image.pull and (reference := pinned_pull(inputs)):
        pulled: ImageOrder = {**blank, "tag": _tag(registry.split(image.pull)[1], pin["id"]), "pull": reference}
        return {**pulled, "docker": docker["images"][reference]} if docker and reference in docker["images"] else pulled
    recipe = inputs.engine.recipe(hardware.backend, hardware.targets)
    pinned = {REPOSITORY: url, COMMIT: pin["id"]}
    arguments = {name: pinned.get(value, value) for name, value in recipe.arguments.items()}
    build: Build = {
        "git": url,
        "commit": pin["id"],
        "patches": inputs.patches,
        "files": [image.file] if image.file else list(recipe.files),
        # The recipe's stage belongs to the recipe's file.
        "target": image.target or (recipe.stage if image.file in (None, *recipe.files) else None),
        "build_args": image.build_args,
        "contexts": image.contexts,
        "default_args": {name: value for name, value in arguments.items() if name not in image.build_args},
    }
    if image.build_options:
        build["options"] = image.build_options
    made_of = {**build, "git": None, "patches": [content for _, content in inputs.patches]}
    return {**blank, "tag": _tag(build["git"], made_of), "build": build}


def _means_podmans(inputs: Inputs, name: str, tag: str, snapshot: Snapshot) -> bool:
    """An image that podman has lost, or has in another store, is not replaced by a namesake of Docker's."""
    status = snapshot["services"].get(inputs.name)
    installed = status["release"] if status else None
    if installed and installed["origins"].get("image") == name:
        return installed["image"] != tag
    return bool(snapshot["login_images"].get(name))


def pinned_pull(inputs: Inputs) -> str | None:
    image, pin = inputs.service.image, inputs.image_pin
    if not (image and image.pull and pin):
        return None
    server, repository, _ = registry.split(image.pull)
    return f"{server}/{repository}@{pin['id']}"


def _tag(name: str, made_of: object) -> str:
    return f"localhost/hostler/{naming.slug(name)}:{naming.digest(made_of)}"


def origin(inputs: Inputs) -> str:
    image, pin = inputs.service.image, inputs.image_pin
    assert image is not None
    pinned = f" at {pin['id'].rpartition(':')[2][:12]}" if pin else ""
    return f"{image.git} {image.ref}{pinned}" if image.git else f"{image.local or image.pull}{pinned}"


def probe(inputs: Inputs) -> Probe | None:
    service, engine = inputs.service, inputs.engine
    binaries, words = [service.binary] if service.binary else list(engine.binaries), list(engine.help_words)
    if not binaries:
        # An unknown program is asked for its help only where the answer decides something.
        if not any(value is False for value in service.args.values()):
            return None
        binaries = service.command[:1]
        words = [*takewhile(lambda word: not word.startswith("--") and "{" not in word, service.command[1:]), *words]
    script = engine.probe_script and f"{_kit()}\n{engine.probe_script}"
    # The script's text is not in the key: editing it would make every release unknown until the next apply.
    return {"key": naming.digest(binaries, words, bool(script)), "binaries": binaries, "help": words, "script": script}


@cache
def _kit() -> str:
    return Path(api.__file__).with_name("probe_kit.py").read_text()
