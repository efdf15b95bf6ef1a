"""The flags of an engine that bear on its model. Preflight skips a rule whose flag the engine does not name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...shared.types.models import ModelKind


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """A sequence holds the names of one flag, or several flags with the same effect."""

    # They set the context length.
    context: Sequence[str] = ()
    # For an engine that stops at a context beyond the model's: the variable that lets it go on.
    longer_context_variable: str | None = None
    # They set the number of slots that the context is shared out among.
    slots: Sequence[str] = ()
    # They name a file, which may set any other flag.
    flag_file: Sequence[str] = ()
    # They change what the model's config says.
    overrides: Sequence[str] = ()
    # They let it load a folder with no config.json.
    other_config: Sequence[str] = ()
    # They choose how the weights are read.
    load_format: Sequence[str] = ()
    # It lets the model's own Python code run.
    trust_code: str | None = None
    # They set the highest rank of an adapter. With no default, the engine takes its limit from the adapters.
    adapter_rank: Sequence[str] = ()
    default_adapter_rank: int | None = None
    # The kinds of model that it serves only with a flag.
    needed_for: Mapping[ModelKind, str] = field(default_factory=dict)
