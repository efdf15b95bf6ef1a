"""What an engine is told when `hostler fit` asks it for a first service."""

from dataclasses import dataclass

from ...config.schema import Backend
from ...shared.types.models import ModelFacts


@dataclass(frozen=True)
class Start:
    model: ModelFacts
    backend: Backend
    gpus: int
    # None leaves it to the engine.
    context: int | None
    # The share of each GPU that the host and its other services can spare.
    free_share: float = 1
