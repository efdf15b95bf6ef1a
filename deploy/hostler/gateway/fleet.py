"""Which services of the inventory each gateway serves, and so which hosts have to answer a gateway."""

import ipaddress
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .. import engines
from ..config import gateway_service
from ..config.api_keys import FirstKey
from ..config.gateway_service import GatewayService, Served
from ..config.problems import BadConfig, Problem, did_you_mean
from ..config.project import Declared, Project, Rotation
from ..config.schema import SecretRef, Service
from ..shared.gateway_terms import GATEWAY


def models_of(name: str, service: Service) -> tuple[str, ...]:
    """The names that clients ask for. llama.cpp's adapters have none."""
    engine = engines.find(service.engine or "")
    if engine is None or service.smoke.kind == "http":
        return ()
    adapters = service.adapters if engine.adapter_listing == "/v1/models" else ()
    return *(engine.served_names(service) or [name]), *adapters


def servers_of(host: Declared) -> dict[str, Service]:
    """The services that have their port on this host. One that a later name has replaced goes by that."""
    services = host.config.services
    renamed = {each.renamed_from for each in services.values()}
    return {
        name: each
        for name, each in services.items()
        if not isinstance(each, GatewayService) and each.nodes[:1] in ([], [host.name]) and name not in renamed
    }


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def written_address(host: Declared, service: Service) -> str | None:
    """How other hosts reach a service, if the config says."""
    listen = ipaddress.ip_address(service.listen)
    return host.config.address or (None if listen.is_unspecified or listen.is_loopback else service.listen)


def gateways_of(project: Project) -> dict[str, GatewayService]:
    """Those of the whole inventory, by host."""
    services = {name: host.config.services.get(GATEWAY) for name, host in project.everyone.items()}
    return {name: each for name, each in services.items() if isinstance(each, GatewayService)}


def join(project: Project) -> None:
    """Tells the gateways what they serve, and the selected hosts whether one serves them."""
    everyone = project.everyone
    if not everyone:
        return
    gateways = {name: _serving(everyone[name], each, everyone) for name, each in gateways_of(project).items()}
    problems = [each for name, gateway in gateways.items() for each in _problems(everyone[name], gateway, everyone)]
    everyone.update({name: _with_gateway(everyone[name], gateway) for name, gateway in gateways.items()})
    served: dict[str, list[Served]] = {}
    for each in (each for gateway in gateways.values() for each in gateway.served):
        served.setdefault(each.host, []).append(each)
    # A gateway that this run does not change may still ask a host that the config has taken from it.
    may_remove = bool(gateways) and project.whole_hosts and gateways.keys() <= project.hosts.keys()
    for name in project.hosts:
        rotation = _rotation(everyone[name], served.get(name, []), may_remove)
        project.hosts[name] = replace(everyone[name], rotation=rotation)
        problems += _port_problems(project.hosts[name])
    if problems:
        raise BadConfig(problems)


def _with_gateway(host: Declared, gateway: GatewayService) -> Declared:
    config = host.config.model_copy(update={"services": {**host.config.services, GATEWAY: gateway}})
    return replace(host, config=config, services={name: config.services[name] for name in host.services})


def _rotation(host: Declared, served: list[Served], may_remove: bool) -> Rotation | None:
    port, expected = host.config.rotation_port, [each for each in served if each.is_expected]
    if not expected:
        return Rotation(None) if may_remove and not served else None
    return Rotation(f"127.0.0.1:{port}" if all(each.is_local for each in expected) else str(port))


def _port_problems(host: Declared) -> Iterator[Problem]:
    for name, service in host.config.services.items() if host.rotation and host.rotation.listen else ():
        if service.state == "running" and service.port == host.config.rotation_port:
            message = "is where this host answers gateways. Choose another port, or another `rotation_port`."
            yield host.problem(("services", name, "port"), message)


def _serving(host: Declared, gateway: GatewayService, everyone: Mapping[str, Declared]) -> GatewayService:
    served, secrets, places = [], dict(gateway.secrets), dict(gateway.places)
    for other, name, service in _candidates(gateway, everyone) if gateway.state != "absent" else ():
        is_local = other.name == host.name
        # One that is to go may still run, and its config need no longer say where.
        if not (is_local or service.state == "absent") and is_loopback(service.listen):
            continue
        variable = None
        if key := key_of(service):
            variable = gateway_service.variable(gateway_service.ENGINE_KEY, name, key[1].model_dump(exclude_unset=True))
            secrets[variable] = FirstKey.of([key[1]], True) if engines.named(service.engine).splits_key else key[1]
            places[variable] = ("services", name, *key[0])
        served.append(
            Served(
                host=other.name,
                service=name,
                former_names=tuple(other.former_names(name)),
                address="127.0.0.1" if is_local else written_address(other, service),
                rotation_port=other.config.rotation_port,
                is_local=is_local,
                models=models_of(name, service),
                key_variable=variable,
                is_expected=service.state == "running",
            )
        )
    return gateway.model_copy(update={"served": tuple(served), "secrets": secrets, "places": places})


def _candidates(gateway: GatewayService, everyone: Mapping[str, Declared]) -> Iterator[tuple[Declared, str, Service]]:
    chosen = gateway.gateway.services
    for host in everyone.values():
        for name, service in servers_of(host).items():
            if (chosen is None or name in chosen) and service.smoke.kind != "http":
                yield host, name, service


def key_of(service: Service) -> tuple[tuple[str, ...], SecretRef] | None:
    """The first, with its path. A service that is not to run may have lost its key, and the gateway still has it."""
    if service.state != "running":
        return None
    variable = engines.named(service.engine).key_variable or ""
    if variable in service.secrets:
        return ("secrets", variable), service.secrets[variable]
    return (("api_key",), service.api_keys[0]) if service.api_keys else None


def _problems(host: Declared, gateway: GatewayService, everyone: Mapping[str, Declared]) -> Iterator[Problem]:
    if gateway.state != "running":
        return
    chosen, known = gateway.gateway.services, {name for each in everyone.values() for name in servers_of(each)}
    for index, name in enumerate(chosen or []):
        if name not in known:
            message = f"no host of the inventory has a service {name}.{did_you_mean(name, known)}"
            yield host.problem((GATEWAY, "services", index), message)
        elif all(each[1] != name for each in _candidates(gateway, everyone)):
            message = f"{name} has `smoke.kind: http`, so it has no model to route by. Remove it here."
            yield host.problem((GATEWAY, "services", index), message)
    running = [each for each in _candidates(gateway, everyone) if each[2].state == "running"]
    hidden = [each for each in running if each[0].name != host.name and is_loopback(each[2].listen)]
    for other, name, service in hidden if chosen is not None or len(hidden) == len(running) else []:
        message = (
            f"is {service.listen}, so the gateway on {host.name} cannot reach {name} on {other.name}. "
            "Set `listen: 0.0.0.0` and an `api_key`, or give that host a gateway of its own."
        )
        yield other.problem(("services", name, "listen"), message)
    for other, name, service in (each for each in running if each not in hidden):
        engine = engines.named(service.engine)
        if engine.binaries and service.model is None and not service.served_name:
            message = "is missing. The gateway routes by name, so list the names of the router's models."
            yield other.problem(("services", name, "served_name"), message)
        keys = [("env", each) for each in service.env if each == engine.key_variable]
        keys += [("args", flag) for flag in service.args if flag in engine.key_flags]
        for path in keys if key_of(service) is None else ():
            message = "is a key, which the gateway can only be given as a secret. Put one in `api_key`."
            yield other.problem(("services", name, *path), message)
