"""Fits a build file's arguments to the processor and the GPUs.

What is added here follows from the commit and the targets, which the image's name holds already.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..platforms import ARCHITECTURES
from ..versions import version_numbers
from . import cuda, gpu_targets, stages

if TYPE_CHECKING:
    from ..types.images import Build, SourceFacts, Stage

CUDA_VERSION = "CUDA_VERSION"
# PyTorch publishes its builder under another name for each processor.
_X86_BUILDER, _ARM_BUILDER = "pytorch/manylinux2_28-builder:", "pytorch/manylinuxaarch64-builder:"


class Fit:
    """A build file with the arguments that it will get on one kind of processor, such as x86_64."""

    def __init__(self, source: SourceFacts, build: Build, architecture: str) -> None:
        self.source, self.build = source, build
        self.platform = ARCHITECTURES.get(architecture, "")
        declared = source["arguments"]
        # An engine's argument names change between commits, so only those that this file declares are passed.
        self._from_recipe = {name: value for name, value in build["default_args"].items() if name in declared}
        # Changes to the file's own defaults.
        self.adjusted = self._arm_bases()
        self._raise_cuda()

    @property
    def derived(self) -> dict[str, str]:
        """What Hostler chooses, less what the user has."""
        chosen = {**self._platform_arguments(), **self._from_recipe, **self.adjusted}
        return {name: value for name, value in chosen.items() if name not in self.build["build_args"]}

    @property
    def passed(self) -> dict[str, str]:
        return {**self.derived, **self.build["build_args"]}

    @property
    def values(self) -> dict[str, str]:
        return {**self.source["arguments"], **self.passed}

    @property
    def stages(self) -> list[Stage]:
        return stages.built(self.source["stages"], self.build["target"], self.values)

    @property
    def bases(self) -> list[str]:
        return list(dict.fromkeys(map(self.base_of, self.stages)))

    def base_of(self, stage: Stage) -> str:
        """A named context stands in for the image of that name."""
        name = stages.base_of(stage, self.source["stages"], self.values)
        return self.build["contexts"].get(name, name).removeprefix("docker-image://")

    @property
    def cuda_objections(self) -> list[str]:
        lists = [value for name, value in self.passed.items() if re.search("(?i)cuda.*arch", name)]
        targets = [target for listed in lists for target in gpu_targets.named_in(listed, "cuda")]
        return [why for base in self.bases for target in targets if (why := cuda.objection(base, target))]

    def _platform_arguments(self) -> dict[str, str]:
        """Before 5.2, podman leaves these empty in a FROM line."""
        if not self.platform:
            return {}
        values = {"OS": "linux", "ARCH": self.platform, "PLATFORM": f"linux/{self.platform}"}
        needs = [need for stage in self.source["stages"] for need in stage["needs"]]
        used = stages.variables_in(" ".join([*self.source["arguments"].values(), *needs]))
        known = {side + name: value for side in ("TARGET", "BUILD") for name, value in values.items()}
        return {name: value for name, value in known.items() if name in used}

    def _arm_bases(self) -> dict[str, str]:
        return {
            name: default.replace(_X86_BUILDER, _ARM_BUILDER)
            for name, default in self.source["arguments"].items()
            if self.platform == "arm64" and _X86_BUILDER in default and name not in self.build["build_args"]
        }

    def _raise_cuda(self) -> None:
        """To the oldest version that will do. Never lower: the file's other steps may need what it names."""
        default = version_numbers(self.source["arguments"].get(CUDA_VERSION, ""))
        if not default or CUDA_VERSION in self.build["build_args"] or not self.cuda_objections:
            return
        for version in (each for each in cuda.IMAGE_VERSIONS if version_numbers(each) > default):
            self.adjusted[CUDA_VERSION] = version
            if not self.cuda_objections:
                return
        self.adjusted.pop(CUDA_VERSION, None)
