"""A service as its engine is asked to start it, and the words that stand for its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...config.schema import Backend, Service
from ...shared.types.hosts import Machine
from ...shared.types.images import ProbeAnswer
from ...shared.types.models import DraftHead
from ...shared.types.releases import Gpu, Node

# Stand for the entrypoint's variables inside a word. No config can hold a NUL, so no user's text can pass for one.
MODEL = "\0model\0"
DRAFT = "\0draft\0"
# How Hostler words units and command lines. A release that an older Hostler made keeps running for as long as the
# config gives it in that Hostler's dialect, so whatever words them differently has to ask for the dialect.
DIALECT = 6
CACHE = "/hostler/cache"
# Enough for PyTorch's queues and NCCL. It is a limit, and only what is used takes RAM.
SHARED_GIB = 16
# What AMD asks for a container that runs PyTorch on ROCm.
PYTORCH_ROCM_ARGS = ("--cap-add=SYS_PTRACE", "--security-opt=seccomp=unconfined")
ROCM_ENV = {"ROCBLAS_USE_HIPBLASLT": "0", "GPU_MAX_HW_QUEUES": "8"}


@dataclass(frozen=True)
class Launch:
    """A service, and what follows for it from its files and its host."""

    service: Service
    name: str
    host: str
    model: str | None
    draft: str | None
    adapters: Mapping[str, str]
    # None where no host is known, as in `hostler show`.
    backend: Backend | None = None
    gpus: Sequence[Gpu] = ()
    machine: Machine | None = None
    # What the image said about itself, once it exists.
    answer: ProbeAnswer | None = None
    # How many of the host's running services keep KV cache in RAM.
    offloaders: int = 1
    node: Node | None = None
    dialect: int = DIALECT
    # The names in the API after `name`.
    other_names: Sequence[str] = ()
    # None for a draft that is a whole model.
    draft_head: DraftHead | None = None
    # The path of the projector that Hostler has chosen. Or else the names of those that it could not choose.
    projector: str | None = None
    spare_projectors: Sequence[str] = ()
    # The bytes of each staged file, by its path in the container.
    sizes: Mapping[str, int] = field(default_factory=dict)

    def image_has(self, flag: str) -> bool:
        """False until the image has been asked."""
        return bool(self.answer and flag in self.answer["flags"])
