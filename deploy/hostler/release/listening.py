"""The address that the engine binds, so that clients reach it at `listen`."""

import re

from ..config.schema import Service
from ..shared.types.hosts import Snapshot
from .inputs import Inputs


def has_own_network(service: Service) -> bool:
    container = service.unit.get("Container", {})
    return "Network" in container or bool(re.search(r"--net(work)?\b(?!-)", str(container.get("PodmanArgs"))))


def engine_address(inputs: Inputs, snapshot: Snapshot | None) -> str:
    service = inputs.service
    if service.network == "host":
        return service.listen
    return "::" if ":" in service.listen and inputs.dialect > 1 and _keeps_ipv6(service, snapshot) else "0.0.0.0"


def _keeps_ipv6(service: Service, snapshot: Snapshot | None) -> bool:
    """Whether a client of IPv6 arrives in the container by IPv6. Rootless podman's own forwarder turns it into IPv4."""
    if snapshot is None or snapshot["rootful"]:
        return True
    return "pasta" in str(service.unit.get("Container")) if has_own_network(service) else snapshot["pasta"]
