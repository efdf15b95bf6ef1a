"""What the pinned source says, before anything is built or downloaded."""

from collections.abc import Iterator

from ..config.problems import closest, did_you_mean
from ..engines.api.verdicts import Rule, Verdict
from ..shared.builds.fitting import Fit
from ..shared.types.images import Build, SourceFacts, Stage
from ..shared.versions import version_numbers
from . import build_hardware
from .candidate import Candidate

ARGUMENT = Rule("build-argument", "The build file does not declare a build argument, and would ignore it.")
STAGE = Rule("build-stage", "The build file has no stage called `target`.")
PODMAN = Rule("build-podman", "The build file needs a newer podman.")
CONTEXT = Rule("build-context", "The build file needs a named build context, and `image.contexts` lacks it.")
ARCHITECTURE = Rule("model-architecture", "The pinned engine does not know the model's architecture.")

_PREDEFINED = {
    *(name for proxy in ("http", "https", "ftp", "no", "all") for name in (f"{proxy}_proxy", f"{proxy.upper()}_PROXY")),
    *(side + name for side in ("TARGET", "BUILD") for name in ("OS", "ARCH", "VARIANT", "PLATFORM")),
    "SOURCE_DATE_EPOCH",
}
# The first podman that can be relied on for each. Ubuntu's 4.9 is built without heredocs.
_SYNTAX = {"a heredoc": (5, 0), "${NAME%...}": (5, 2), "--exclude": (5, 3), "--parents": (5, 5), "--link": (5, 6)}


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
    fit = Fit(source, build, candidate.snapshot["machine"]["architecture"])
    if build["target"] and not fit.stages:
        names = ", ".join(stage["name"] for stage in source["stages"] if stage["name"])
        fix = f"Set `target` to one of {names}." if names else "None of its stages has a name."
        yield STAGE.refuse(f"{place} has no stage {build['target']}.", fix, ("image",))
        return
    yield from build_hardware.rules(candidate, fit, place)
    if candidate.will_build:
        yield from _syntax(candidate, fit.stages, place)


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
