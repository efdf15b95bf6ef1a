"""`hostler endpoints --format prometheus`: a file for `file_sd_configs`."""

import json
from collections.abc import Sequence

from ..run.fleet.endpoints import Endpoint
from ..run.fleet.scrape_targets import ScrapeTarget


def as_text(targets: Sequence[ScrapeTarget], gateways: Sequence[Endpoint]) -> str:
    groups = [_group(each.endpoint, _labels(each)) for each in targets]
    for each in gateways:
        # Its own metrics use `host` and `service` for replicas, so `gateway` tells two gateways apart.
        labels = {"gateway": each.host, "__scheme__": each.scheme, "__meta_hostler_role": "gateway"}
        groups.append(_group(each, {**labels, "__meta_hostler_metrics": "yes"}))
    return json.dumps(groups, indent=2)


def _labels(target: ScrapeTarget) -> dict[str, str | None]:
    labels = {
        "model": target.model,
        # vLLM has a label `engine` of its own.
        "engine_name": target.engine,
        "__meta_hostler_role": "server" if target.engine else "exporter",
        "__meta_hostler_metrics": target.page.is_served,
        "__meta_hostler_key": target.key_name,
        "__metrics_path__": None if target.page.path == "/metrics" else target.page.path,
    }
    if target.page.is_by_model:
        # A scrape must not load the model.
        labels |= {"on_demand": "true", "__param_model": target.model, "__param_autoload": "false"}
    return labels


def _group(endpoint: Endpoint, own: dict[str, str | None]) -> dict[str, object]:
    labels = {"host": endpoint.host, "service": endpoint.service, **own}
    labels["__meta_hostler_reach"] = f"loopback:{endpoint.host}" if endpoint.is_local else "network"
    return {"targets": [endpoint.target], "labels": {name: value for name, value in labels.items() if value}}
