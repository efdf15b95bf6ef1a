"""Whether a build can make code for this host's GPUs and processor."""

import re
from collections.abc import Iterator

from ..engines.api.verdicts import Rule, Verdict
from ..shared import instruction_sets
from ..shared.builds import cuda, gpu_targets, stages
from ..shared.builds.fitting import CUDA_VERSION, Fit
from ..shared.types.images import Build, Stage
from . import machine
from .candidate import Candidate

TARGET = Rule("build-gpu-target", "The build cannot be told this host's GPU target.")
TOOLCHAIN = Rule("build-toolchain", "The build's compiler or source does not support this GPU or processor.")
ADJUSTED = Rule("build-adjusted", "Which of the build file's defaults Hostler changes to fit the host.")

# AMD publishes ROCm for no other processor, and the others say so in their names.
_ONLY_FOR_X86 = re.compile(r"(^|/)rocm/|-rocm:|manylinux2_28-builder|xeon")


def rules(candidate: Candidate, fit: Fit, place: str) -> Iterator[Verdict]:
    idle = _declared_in(fit.source["stages"]) - _declared_in(fit.stages)
    values = {name: value for name, value in fit.values.items() if name in fit.source["arguments"].keys() - idle}
    yield from _gpu_targets(candidate, fit.build, values, place)
    yield from _instruction_sets(candidate, fit.build)
    if candidate.will_build:
        for name, value in fit.adjusted.items():
            yield ADJUSTED.inform(f"It is built with {name}={value}, as the default does not suit this host.")
        yield from _cuda(fit, place)
        yield from machine.for_cuda(candidate, max(map(cuda.toolkit_in, fit.bases), default=()), "will have")
        yield from _rocm(candidate, fit)
        yield from _processor(fit, place)


def _cuda(fit: Fit, place: str) -> Iterator[Verdict]:
    for why in fit.cuda_objections[:1]:
        in_from_lines = stages.variables_in(" ".join(need for stage in fit.stages for need in stage["needs"][:1]))
        names = sorted({CUDA_VERSION, *in_from_lines} & fit.source["arguments"].keys())
        choose = f"Choose a CUDA that has it in `build_args` ({', '.join(names)}), pin" if names else "Pin"
        yield TOOLCHAIN.refuse(
            f"{place} cannot build for this GPU: {why}", f"{choose} another commit, or use `pull`.", ("image",)
        )


def _rocm(candidate: Candidate, fit: Fit) -> Iterator[Verdict]:
    known = [target for listed in fit.source["found"].get("rocm targets", []) for target in listed.split(";")]
    lists = [value for name, value in fit.passed.items() if "ARCH" in name]
    wanted = [target for listed in lists for target in gpu_targets.named_in(listed, "rocm")]
    if known and wanted and not set(wanted) & set(known):
        evidence = f"{candidate.engine_label} has no code for {wanted[0]}. It has for {', '.join(known)}."
        yield TOOLCHAIN.refuse(evidence, "Pin a commit that has, or use llama.cpp.", ("image",))


def _processor(fit: Fit, place: str) -> Iterator[Verdict]:
    if fit.platform == "arm64" and (
        foreign := next(filter(_ONLY_FOR_X86.search, [fit.source["file"], *fit.bases]), "")
    ):
        evidence = f"{place} cannot be built on arm64: {foreign} is only for x86-64."
        yield TOOLCHAIN.refuse(evidence, "Name a build file for arm64 in `image.file`, or use `pull`.", ("image",))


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
