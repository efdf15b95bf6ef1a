"""What Prometheus can scrape on the selected hosts, by their config."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ... import engines
from ...config.schema import Service
from ...engines.api.metrics_page import MetricsPage
from ...gateway.fleet import key_of
from . import endpoints
from .endpoints import Endpoint
from .fleet import Fleet
from .host import Host


@dataclass(frozen=True)
class ScrapeTarget:
    endpoint: Endpoint
    page: MetricsPage
    # None for an exporter, which has no model.
    engine: str | None = None
    model: str | None = None
    # What the key that a scrape needs is called. Never its value.
    key_name: str | None = None


def of_servers(fleet: Fleet, host: Host) -> Iterator[ScrapeTarget]:
    for name, service in endpoints.running_servers(host).items():
        endpoint = endpoints.of_server(fleet, host, name, service)
        if endpoint.models:
            yield from _of_engine(endpoint, service)
        elif (path := service.smoke.path or "").endswith("/metrics") and "?" not in path:
            yield ScrapeTarget(endpoint, MetricsPage("yes", path), key_name=_key_name(name, service))


def _of_engine(endpoint: Endpoint, service: Service) -> list[ScrapeTarget]:
    engine = engines.named(service.engine)
    page = engine.metrics_page(service)
    key_name = _key_name(endpoint.service, service) if page.is_guarded else None
    target = ScrapeTarget(endpoint, page, engine.name, endpoint.models[0], key_name)
    return [replace(target, model=model) for model in endpoint.models] if page.is_by_model else [target]


def _key_name(name: str, service: Service) -> str | None:
    """Services that read their key from the same place share its name. A command's words may be secret."""
    if key := key_of(service):
        return key[1].env or key[1].file or name
    engine = engines.named(service.engine)
    has_own = engine.key_variable in service.env or any(flag in engine.key_flags for flag in service.args)
    return name if has_own else None
