"""Where each model of the selected hosts is served, by their config."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field

from ... import engines
from ...config.gateway_service import GatewayService
from ...config.schema import SecretRef, Service
from ...gateway.files import endpoint
from ...gateway.fleet import is_loopback, key_of, models_of, servers_of
from ...release.secret_values import Unresolved
from ...shared import key_lists
from ...shared.gateway_terms import GATEWAY
from ...shared.types.releases import Checks
from .fleet import Fleet
from .host import Host


@dataclass(frozen=True)
class Endpoint:
    host: str
    service: str
    # For a gateway, those of all that it serves.
    models: tuple[str, ...]
    scheme: str
    # ADDRESS:PORT
    target: str
    # Whether only its own host reaches it.
    is_local: bool
    # Left out of the hash, since a command is a list.
    key: SecretRef | None = field(hash=False)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.target}/v1"


def running_servers(host: Host) -> dict[str, Service]:
    servers = servers_of(host.declared).items()
    return {name: each for name, each in servers if each.state == "running" and name in host.inputs}


def of_servers(fleet: Fleet, host: Host) -> list[Endpoint]:
    """Those that have a model."""
    return [of_server(fleet, host, name, each) for name, each in running_servers(host).items() if models_of(name, each)]


def of_server(fleet: Fleet, host: Host, name: str, service: Service) -> Endpoint:
    return Endpoint(
        host.name,
        name,
        models_of(name, service),
        "http",
        endpoint(_address(fleet, host.name, host.declared.config.address, service.listen), service.port),
        is_loopback(service.listen),
        _client_key(fleet, service),
    )


def _client_key(fleet: Fleet, service: Service) -> SecretRef | None:
    """A variable that holds a list of keys is not named, since a client cannot send it as it is."""
    key = key_of(service)
    if key and key[1].env and engines.named(service.engine).splits_key:
        with suppress(Unresolved):
            if key_lists.split(value := fleet.secrets.value(key[1])) != [value]:
                return key[1].model_copy(update={"env": None})
    return key[1] if key else None


def of_gateway(fleet: Fleet, host_name: str) -> Endpoint | None:
    """For any host of the inventory."""
    declared = fleet.project.everyone.get(host_name)
    service = declared.config.services.get(GATEWAY) if declared else None
    if not (declared and isinstance(service, GatewayService) and service.state == "running"):
        return None
    address, tls = _address(fleet, host_name, declared.config.address, service.listen), service.gateway.tls
    return Endpoint(
        host_name,
        GATEWAY,
        tuple(dict.fromkeys(model for each in service.served if each.is_expected for model in each.models)),
        "https" if tls else "http",
        endpoint(_certified(fleet, tls.cert, address) if tls else address, service.port),
        is_loopback(service.listen),
        next(iter(service.gateway.keys.values()), None),
    )


def deployed_url(fleet: Fleet, host: Host, checks: Checks) -> str:
    """Of a release, which may listen elsewhere than the config says by now."""
    address = _address(fleet, host.name, host.declared.config.address, checks["address"])
    if checks.get("tls") and host.gateway and (tls := host.gateway.gateway.tls):
        address = _certified(fleet, tls.cert, address)
    scheme, path = "https" if checks.get("tls") else "http", "" if checks.get("kind") == "http" else "/v1"
    return f"{scheme}://{endpoint(address, checks['port'])}{path}"


def _address(fleet: Fleet, host_name: str, written: str | None, listen: str) -> str:
    if not ipaddress.ip_address(listen).is_unspecified:
        return listen
    return written or fleet.address_of(host_name) or host_name


def _certified(fleet: Fleet, certificate: SecretRef, address: str) -> str:
    """A client verifies the name in the URL, so that has to be one that the certificate has."""
    from cryptography import x509

    with suppress(Unresolved, ValueError, x509.ExtensionNotFound):
        extensions = x509.load_pem_x509_certificate(fleet.secrets.value(certificate).encode()).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if address not in map(str, names.get_values_for_type(x509.IPAddress)):
            return next((name for name in names.get_values_for_type(x509.DNSName) if "*" not in name), address)
    return address
