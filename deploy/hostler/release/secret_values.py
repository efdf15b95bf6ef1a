"""Resolves secret references on the controller, each once. Values are never printed or stored."""

import hashlib
import hmac

from .. import engines
from ..config.schema import SecretRef, Service


def references(service: Service) -> dict[str, tuple[tuple[str, ...], SecretRef]]:
    """By the variable that the container gets: the key in the config, and the reference."""
    if service.state == "absent":
        return {}
    found: dict[str, tuple[tuple[str, ...], SecretRef]] = {
        variable: (("secrets", variable), reference) for variable, reference in service.secrets.items()
    }
    engine = engines.find(service.engine or "")
    if service.api_key and engine and engine.key_variable:
        found[engine.key_variable] = ("api_key",), service.api_key
    return found


def version_name(naming_key: str, service: str, variable: str, value: str) -> str:
    """Keyed with a secret of the host's, so that the name does not let anyone guess the value."""
    digest = hmac.new(bytes.fromhex(naming_key), f"{service}\0{variable}\0{value}".encode(), hashlib.sha256)
    return f"{_PREFIX}{service}.{variable[:100]}.{digest.hexdigest()[:16]}"


_PREFIX = "hostler."
