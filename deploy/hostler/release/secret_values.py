"""Which secrets a service has, and the names of their versions on a host."""

import hashlib
import hmac
from collections.abc import Mapping

from .. import engines
from ..config.api_keys import AllKeys
from ..config.schema import SecretRef, Service


class Unresolved(Exception):
    """A secret that cannot be read here. Its text says why, and what to do."""


# A service's secrets, by the variable that the container gets.
Secrets = Mapping[str, str | Unresolved]


def references(service: Service) -> dict[str, tuple[tuple[str, ...], SecretRef]]:
    """By the variable that the container gets: the key in the config, and the reference."""
    if service.state == "absent":
        return {}
    found: dict[str, tuple[tuple[str, ...], SecretRef]] = {
        variable: (("secrets", variable), reference) for variable, reference in service.secrets.items()
    }
    engine = engines.find(service.engine or "")
    if (keys := service.api_keys) and engine and engine.key_variable:
        found[engine.key_variable] = ("api_key",), AllKeys.of(keys, engine.splits_key) if keys[1:] else keys[0]
    return found


def version_name(naming_key: str, service: str, variable: str, value: str) -> str:
    """Keyed with a secret of the host's, so that the name does not let anyone guess the value."""
    digest = hmac.new(bytes.fromhex(naming_key), f"{service}\0{variable}\0{value}".encode(), hashlib.sha256)
    return f"hostler.{service}.{variable[:100]}.{digest.hexdigest()[:16]}"
