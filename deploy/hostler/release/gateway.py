"""A gateway's own entrypoint, its further secrets, and its checks."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass

from ..config.gateway_service import OWN_KEY, GatewayService
from ..engines.api.launch import DIALECT
from ..gateway import files, routing
from ..shared.types.gateways import GatewayPart, Routing
from ..shared.types.hosts import Snapshot
from ..shared.types.releases import Checks, Release
from . import naming, unit
from .inputs import Inputs
from .rendering import Templates

# The whole of a smoke check is a few requests that no model works on.
_SMOKE_SECONDS = 30


def own_secrets(inputs: Inputs, snapshot: Snapshot) -> dict[str, str | None]:
    """A gateway's key for Hostler's checks. It is made of a secret of the host's, so all controllers agree."""
    if not isinstance(inputs.service, GatewayService):
        return {}
    seed = snapshot["naming_key"]
    return {OWN_KEY: seed and hmac.new(bytes.fromhex(seed), OWN_KEY.encode(), hashlib.sha256).hexdigest()}


@dataclass(frozen=True)
class GatewayRelease:
    """What a gateway's release has in the place of a plain service's."""

    service: GatewayService
    routing: Routing
    secrets: dict[str, str]
    entrypoint: str

    def unit_values(self, values: Mapping[str, object]) -> dict[str, object]:
        container = {**self.service.unit["Container"], "Environment": [f"HOSTLER_RELEASE={unit.RELEASE}"]}
        return {**values, "engine": "HAProxy", "extra": {**self.service.unit, "Container": container}}

    def part(self, unit_text: str) -> GatewayPart:
        """A unit's secrets are only read when it starts, and a reload is given its own."""
        lasting = "\n".join(line for line in unit_text.split("\n") if not line.startswith("Secret="))
        listening = f"{self.service.listen} {self.service.port} {self.service.gateway.tls is not None}"
        return {"routing": self.routing, "frame": naming.release_id(lasting, listening, {})}

    def checks(self, plain: Checks, release_id: str) -> Checks:
        return {
            **plain,
            "kind": "gateway",
            "expect": release_id,
            "key_secret": self.secrets[OWN_KEY],
            "timeout": _SMOKE_SECONDS,
            "tls": self.service.gateway.tls is not None,
        }


def of(
    inputs: Inputs, snapshot: Snapshot, secrets: Mapping[str, str], installed: Release | None, templates: Templates
) -> GatewayRelease | None:
    """None for any other service."""
    service = inputs.service
    if not isinstance(service, GatewayService):
        return None
    intact = [name for name, state in snapshot["secrets"].items() if state == "intact"]
    routes, earlier = routing.of(service, inputs.addresses, secrets, installed, intact)
    # So HAProxy's files need no branches for earlier dialects.
    if inputs.dialect < DIALECT and installed and _is_as_installed(service, routes, installed):
        script = installed["entrypoint"]
    else:
        config = templates.render(files.CONFIG, files.config_values(service.gateway, routes, snapshot["rootful"]))
        has_tls = service.gateway.tls is not None
        script = templates.render(files.ENTRYPOINT, files.entrypoint_values(config, routes, has_tls))
    return GatewayRelease(service, routes, {**secrets, **earlier}, script)


def _is_as_installed(service: GatewayService, routes: Routing, installed: Release) -> bool:
    checks = installed["checks"]
    listens = (checks["address"], checks["port"]) == (service.listen, service.port)
    return listens and "gateway" in installed and installed["gateway"]["routing"] == routes
