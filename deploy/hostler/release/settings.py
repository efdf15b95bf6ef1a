"""What a release remembers of its config, so that a later change can be put in the config's words."""

from collections.abc import Sequence
from typing import Any

from ..config.gateway_service import GatewayService
from ..config.schema import Service
from ..console import credentials
from ..shared.types.releases import Settings
from . import naming, secret_values
from .inputs import Inputs
from .rendering import Templates

# The others shape no release, or its `checks` and `secrets` say what they were.
_KEPT = {
    *("engine", "image", "model", "draft", "adapters", "files", "binary", "command", "gpus", "backend", "network"),
    *("nodes", "node_address", "node_interface", "node_port", "rdma", "args", "env", "settings", "tuning", "unit"),
}


def of(inputs: Inputs, secrets: list[str], templates: Templates) -> Settings:
    service = inputs.service
    kept = {"image"} if isinstance(service, GatewayService) else _KEPT
    config = service.model_dump(mode="json", include=kept, exclude_defaults=True)
    return {
        "config": credentials.hide_in_data(config, secrets),
        "patches": [[name, naming.digest(content)] for name, content in inputs.patches],
        "secrets": {variable: ".".join(key) for variable, (key, _) in secret_values.references(service).items()},
        "templates": templates.own_digests,
    }


def default(path: Sequence[str]) -> Any:
    """What a key is where `config` leaves it out. None if it is then unset."""
    value: Any = Service().model_dump(mode="json")
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
