"""`hostler endpoints`: where each model is served, for scripts and for other people's proxies."""

import json
import re
from collections.abc import Callable, Sequence

import yaml

from ..run.fleet.endpoints import Endpoint


def _by_model(servers: Sequence[Endpoint]) -> dict[str, list[Endpoint]]:
    found: dict[str, list[Endpoint]] = {}
    for server in servers:
        for model in server.models:
            found.setdefault(model, []).append(server)
    return found


def _json(servers: Sequence[Endpoint], gateways: Sequence[Endpoint]) -> str:
    models = {
        model: [{"host": each.host, "service": each.service, "url": each.url} for each in found]
        for model, found in _by_model(servers).items()
    }
    return json.dumps(
        {"models": models, "gateways": [{"host": each.host, "url": each.url} for each in gateways]}, indent=2
    )


def _litellm(servers: Sequence[Endpoint], gateways: Sequence[Endpoint]) -> str:
    def parameters(model: str, server: Endpoint) -> dict[str, str]:
        # LiteLLM wants a key even where the server does not.
        key = f"os.environ/{server.key.env or _plain(server.service).upper() + '_KEY'}" if server.key else "none"
        return {"model": f"openai/{model}", "api_base": server.url, "api_key": key}

    listed = [
        {"model_name": model, "litellm_params": parameters(model, each)}
        for model, found in _by_model(servers).items()
        for each in found
    ]
    return yaml.safe_dump({"model_list": listed}, sort_keys=False).rstrip("\n")


def _nginx(servers: Sequence[Endpoint], gateways: Sequence[Endpoint]) -> str:
    blocks: dict[str, str] = {}
    for model, found in _by_model(servers).items():
        name = _plain(model)
        while name in blocks:
            name += "_"
        lines = [f"    server {each.target};  # {json.dumps(each.host)}" for each in found]
        blocks[name] = "\n".join([f"# {json.dumps(model)}", f"upstream {name} {{", "    least_conn;", *lines, "}"])
    return "\n".join(blocks.values())


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)


FORMATS: dict[str, Callable[[Sequence[Endpoint], Sequence[Endpoint]], str]] = {
    "json": _json,
    "litellm": _litellm,
    "nginx": _nginx,
}
