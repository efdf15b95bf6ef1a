"""Makes a service of a host's `gateway:`, so that it is pinned, planned, switched and reported like any other."""

import hashlib
import re
from dataclasses import dataclass

from pydantic import Field

from ..shared.gateway_terms import GATEWAY, LIVE, LIVE_INSIDE
from .problems import KeyPath
from .schema import Gateway, SecretRef, Service

IMAGE = "docker.io/library/haproxy:3.2"
# The variable with the key by which Hostler itself checks the gateway.
OWN_KEY = "HOSTLER_KEY"
# How the variables with the engines' keys begin.
ENGINE_KEY = "ENGINE_KEY"
TLS_VARIABLES = {"cert": "TLS_CERT", "key": "TLS_KEY"}

# What a reload or a start may take, which includes one attempt to reach each host.
_LOAD_SECONDS = 60
_STOP_SECONDS = 10


class ClientKey(SecretRef):
    """A secret of which only the hash leaves the controller."""


@dataclass(frozen=True)
class Served:
    """A service that a gateway serves, as the config has it."""

    host: str
    service: str
    former_names: tuple[str, ...]
    # None for the address at which SSH reaches the host.
    address: str | None
    rotation_port: int
    is_local: bool
    models: tuple[str, ...]
    key_variable: str | None
    is_expected: bool


class GatewayService(Service):
    """What is added here is left out of its edition, which is the same on all hosts."""

    gateway: Gateway = Field(exclude=True)
    served: tuple[Served, ...] = Field((), exclude=True)
    # Where each secret was written, from the top of the config, by its variable.
    places: dict[str, KeyPath] = Field({}, exclude=True)


def variable(kind: str, name: str, *told_apart_by: object) -> str:
    digest = hashlib.sha256(repr([name, *told_apart_by]).encode()).hexdigest()[:6]
    return f"{kind}_{re.sub(r'[^A-Za-z0-9]', '_', name)[:40]}_{digest}"


def client_variables(gateway: Gateway) -> dict[str, str]:
    return {name: variable("KEY", name) for name in sorted(gateway.keys)}


def of(gateway: Gateway) -> GatewayService:
    """It serves nothing yet. What it serves follows from the whole inventory."""
    secrets: dict[str, SecretRef] = {}
    places: dict[str, KeyPath] = {}
    for name, each in client_variables(gateway).items():
        secrets[each] = ClientKey(**gateway.keys[name].model_dump(exclude_unset=True))
        places[each] = GATEWAY, "keys", name
    for key, each in TLS_VARIABLES.items() if gateway.tls else ():
        secrets[each], places[each] = getattr(gateway.tls, key), (GATEWAY, "tls", key)
    return GatewayService.model_validate(
        {
            "engine": "custom",
            "command": ["haproxy"],
            "gpus": "none",
            # So that it reaches the host's loopback, and its log has the clients' addresses.
            "network": "host",
            "image": gateway.image or {"pull": IMAGE},
            **gateway.model_dump(include={"state", "listen", "port", "drain", "ignore"}),
            "secrets": secrets,
            "load_timeout": _LOAD_SECONDS,
            "stop_timeout": _STOP_SECONDS,
            "unit": {
                "Container": {"User": "0", "NoNewPrivileges": "true", "Volume": f"%t/{LIVE}:{LIVE_INSIDE}"},
                "Service": {"RuntimeDirectory": LIVE, "RuntimeDirectoryMode": "0700"},
            },
            "gateway": gateway,
            "places": places,
        }
    )


def written_as(path: KeyPath, service: Service | None) -> KeyPath:
    """Where the user wrote what a key of the gateway's service was made from."""
    if not (isinstance(service, GatewayService) and path[:2] == ("services", GATEWAY)):
        return path
    if path[2:3] == ("secrets",):
        return service.places[str(path[3])]
    return path[1:]
