"""What the pinned source says, before anything is built or downloaded."""

import re
from collections.abc import Iterator

from ..config.problems import closest, did_you_mean
from ..engines.api.verdicts import Rule, Verdict
from ..shared import instruction_sets
from ..shared.types.images import Build, SourceFacts, Stage
from ..shared.versions import version_numbers
from . import gpu_targets, machine, stages
from .candidate import Candidate

ARGUMENT = Rule("build-argument", "The build file does not declare a build argument, and would ignore it.")
TARGET = Rule("build-gpu-target", "The build cannot be told this host's GPU target.")
STAGE = Rule("build-stage", "The build file has no stage called `target`.")
PODMAN = Rule("build-podman", "The build file needs a newer podman.")
CONTEXT = Rule("build-context", "The build file needs a named build context, and `image.contexts` lacks it.")
ARCHITECTURE = Rule("model-architecture", "The pinned engine does not know the model's architecture.")

_PREDEFINED = {
    *(name for proxy in ("http", "https", "ftp", "no", "all") for name in (f"{proxy}_proxy", f"{proxy.upper()}_PROXY")),
    "SOURCE_DATE_EPOCH",
}
# The first podman that can be relied on for each. Ubuntu's 4.9 is built without heredocs.
_SYNTAX = {"a heredoc": (5, 0), "--exclude": (5, 3), "--parents": (5, 5), "--link": (5, 6)}


def rules(candidate: Candidate) -> Iterator[Verdict]:
    if candidate.build and candidate.source:
        yield from _build(candidate, candidate.build, candidate.source)
    elif candidate.will_build:
        yield ARGUMENT.unknown("The source has not been read.")
    if candidate.model and candidate.engine.binaries:
        yield from _architecture(candidate)


def _build(candidate: Candidate, build: Build, source: SourceFacts) -> Iterator[Verdict]:
    declared, place = source["arguments"], f"{source['file']} at {build['commit'][:7]}"
    for name in sorted(build["build_args"].keys() - declared.keys() - _PREDEFINED):
        fix = did_you_mean(name, declared).strip() or f"It declares {', '.join(declared) or 'none'}."
        yield ARGUMENT.refuse(f"{place} has no ARG {name}.", fix, ("image", "build_args", name))
    passed = {**build["default_args"], **build["build_args"]}
    values = {name: passed.get(name, default) for name, default in declared.items()}
    platform = {"TARGETOS": "linux", "TARGETARCH": machine.platform(candidate) or ""}
    built = stages.built(source["stages"], build["target"], {**values, **platform})
    if build["target"] and not built:
        names = ", ".join(stage["name"] for stage in source["stages"] if stage["name"])
        fix = f"Set `target` to one of {names}." if names else "None of its stages has a name."
        yield STAGE.refuse(f"{place} has no stage {build['target']}.", fix, ("image",))
        return
    idle = _declared_in(source["stages"]) - _declared_in(built)
    yield from _gpu_targets(
        candidate, build, {name: value for name, value in values.items() if name not in idle}, place
    )
    yield from _instruction_sets(candidate, build)
    if candidate.will_build:
        yield from _syntax(candidate, built, place)


def _declared_in(some: list[Stage]) -> set[str]:
    return {name for stage in some for name in stage["arguments"]}


def _gpu_targets(candidate: Candidate, build: Build, values: dict[str, str], place: str) -> Iterator[Verdict]:
    backend = candidate.launch.backend
    if backend not in ("rocm", "cuda"):
        return
    lists = {
        name: named
        for name, value in values.items()
        if (named := gpu_targets.named_in(value, backend)) and (backend == "rocm" or re.search("(?i)cuda.*arch", name))
    }
    # One argument that names this GPU is enough: the others may be for parts that it does not use.
    listed = list(dict.fromkeys(target for named in lists.values() for target in named))
    passed = values.keys() & {*build["default_args"], *build["build_args"]}
    # An empty one leaves the choice to the base image.
    is_open = any(not value and re.search("(?i)(^|_)arch", name) for name, value in values.items())
    if passed & lists.keys() or not is_open:
        fix = f"Set {' or '.join(lists)} in `build_args`."
        yield from machine.for_targets(candidate, listed, f"{place} would build", fix)
    if build["default_args"] and not listed and not passed:
        evidence = f"{place} declares none of {', '.join(build['default_args'])}, so it builds for its default GPUs."
        yield TARGET.warn(evidence, "Name its argument for the GPU target in `build_args`.", ("image",))


def _instruction_sets(candidate: Candidate, build: Build) -> Iterator[Verdict]:
    for name, value in build["build_args"].items():
        prefix = next(filter(name.startswith, candidate.engine.instruction_prefixes), "")
        feature = instruction_sets.X86.get(name.removeprefix(prefix).replace("_", ""))
        if (
            feature
            and value.lower() in ("1", "true", "on")
            and feature not in candidate.snapshot["machine"]["cpu_features"]
        ):
            # Some builds hold several variants, and choose one when they start.
            evidence = f"{name} compiles for {feature}, which this host's processor lacks."
            yield machine.HARDWARE.warn(evidence, "Remove it.", ("image", "build_args", name))


def _syntax(candidate: Candidate, built: list[Stage], place: str) -> Iterator[Verdict]:
    for context in dict.fromkeys(context for stage in built for context in stage["contexts"]):
        if candidate.build and context not in candidate.build["contexts"]:
            fix = f"Say what it is in `image.contexts`, as in {{{context}: docker-image://NAME}}, or use `pull`."
            yield CONTEXT.refuse(f"{place} needs the named build context `{context}`.", fix, ("image",))
    podman = candidate.build_podman
    for feature in dict.fromkeys(feature for stage in built for feature in stage["syntax"]):
        if podman and version_numbers(podman["version"]) < _SYNTAX[feature]:
            needed = ".".join(map(str, _SYNTAX[feature]))
            evidence = (
                f"{place} uses {feature}, which needs podman {needed}, and the building host has {podman['version']}."
            )
            # Other builds of 4.9 do have heredocs.
            say = PODMAN.warn if feature == "a heredoc" else PODMAN.refuse
            yield say(evidence, "Upgrade podman, name a `builder` with a newer one, or use `pull`.", ("image",))


def _architecture(candidate: Candidate) -> Iterator[Verdict]:
    assert candidate.model is not None
    name, known = candidate.model["architecture"], candidate.known_architectures
    if not name or not known:
        yield ARCHITECTURE.unknown(f"It is not known whether {candidate.engine_label} can load {name or 'this model'}.")
    elif name not in known:
        evidence = f"{candidate.engine_label} does not know the architecture {name}."
        near = f" The nearest is {nearest}." if (nearest := closest(name, known)) else ""
        fix = "Pin a commit that has it, or choose another model."
        if fallback := candidate.engine.architecture_fallback(candidate):
            yield ARCHITECTURE.warn(f"{evidence} {fallback}", fix, ("model",))
        else:
            yield ARCHITECTURE.refuse(evidence + near, fix, ("model",))
