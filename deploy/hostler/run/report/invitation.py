"""The last lines of an apply: the URL, the model's name, a request to try, and what to run next."""

import json
import shlex
from collections.abc import Sequence

from ...console import terminal
from ...shared.switch_terms import names_in_api
from ..fleet import endpoints
from ..fleet.endpoints import Endpoint
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from . import headlines

_MOST_MODELS = 5
# By the kind of the model's smoke check.
_REQUESTS: dict[str, tuple[str, dict[str, object]]] = {
    "chat": ("chat/completions", {"messages": [{"role": "user", "content": "Hello"}]}),
    "base": ("completions", {"prompt": "Once upon a time", "max_tokens": 32}),
    "embedding": ("embeddings", {"input": "Hello"}),
    "rerank": ("rerank", {"query": "Hello", "documents": ["Hi", "Bread"]}),
    "classification": ("classify", {"input": "Hello"}),
}


def show(fleet: Fleet, hosts: Sequence[Host]) -> None:
    """For each model, its gateway or else its first server."""
    own = {host.name: endpoints.of_servers(fleet, host) for host in hosts}
    held = {(host.name, name) for host in hosts for name, plan in host.plan.services.items() if plan.is_held}
    servers = [each for found in own.values() for each in found if (each.host, each.service) not in held]
    # Those that the network reaches come first.
    names = sorted(fleet.project.everyone, key=lambda name: name not in own)
    gateways = sorted(
        filter(None, (endpoints.of_gateway(fleet, name) for name in names)), key=lambda each: each.is_local
    )
    selected_gateways = [each for each in gateways if each.host in own and not held]
    models = dict.fromkeys(model for each in servers or selected_gateways for model in each.models)
    by_endpoint: dict[Endpoint, list[str]] = {}
    for model in list(models)[:_MOST_MODELS]:
        by_endpoint.setdefault(next(each for each in [*gateways, *servers] if model in each.models), []).append(model)
    for endpoint, served in by_endpoint.items():
        where = f" (from {endpoint.host} itself)" if endpoint.is_local else ""
        kind, served = _kind(hosts, served[0]), [_as_listed(hosts, endpoint, model) for model in served]
        terminal.tell(f"\nURL:   {endpoint.url}{where}\nModel: {', '.join(served)}")
        if endpoint.is_local:
            terminal.tell(f"Try:   log in to {endpoint.host}, since `listen` keeps other machines out, and run")
        terminal.tell(f"  {curl_line(endpoint, served[0], kind)}")
    plans = [plan for host in hosts for plan in host.plan.services.values()]
    if by_endpoint and not any(map(headlines.is_installed, plans)):
        terminal.tell("Next:  `hostler status` shows what runs, and `hostler logs` what it prints.")


def _kind(hosts: Sequence[Host], model: str) -> str:
    releases = (plan.wanted.release for host in hosts for plan in host.plan.services.values() if plan.wanted)
    kinds = (each["checks"]["kind"] for each in releases if model in names_in_api(each["checks"], each["service"]))
    return next((kind for kind in kinds if kind != "gateway"), "chat")


def _as_listed(hosts: Sequence[Host], endpoint: Endpoint, model: str) -> str:
    """A server that is not told its name has the one under which it passed."""
    for host in (host for host in hosts if host.name == endpoint.host and model == endpoint.service):
        record = host.plan.services[model].present["record"]
        earlier = record["proof"]["figures"] if record and record["proof"] else None
        figures = next((each["figures"][model] for each in host.outcomes if model in each["figures"]), earlier)
        return terminal.one_line(figures.get("model", model)) if figures else model
    return model


def curl_line(endpoint: Endpoint, model: str, kind: str) -> str:
    if kind == "transcription":
        url, words = (
            f"{endpoint.url}/audio/transcriptions",
            ["--form-string", f"model={model}", "-F", "file=@speech.wav"],
        )
    else:
        path, body = _REQUESTS.get(kind, _REQUESTS["chat"])
        # vLLM classifies outside /v1.
        url = f"{endpoint.url.removesuffix('/v1') if kind == 'classification' else endpoint.url}/{path}"
        words = ["-H", "Content-Type: application/json", "-d", json.dumps({"model": model, **body})]
    key = f' -H "Authorization: Bearer ${endpoint.key.env or "KEY"}"' if endpoint.key else ""
    return f"curl {shlex.quote(url)}{key} {shlex.join(words)}"
