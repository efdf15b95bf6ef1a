"""Any OpenAI-compatible server, run with `command` or as its image runs it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...shared.types.models import ModelKind
from .. import NAMES, named
from ..api.engine import Engine, Recipe
from ..api.launch import DRAFT, MODEL, Launch
from ..api.metrics_page import MetricsPage

_PLACEHOLDER = re.compile(r"\{(model|draft|name|host|port)\}")
# A reranker is often started with a flag for embeddings as well.
_MOST_TELLING_FIRST: Sequence[ModelKind] = ("rerank", "chat", "embedding")


class Custom(Engine):
    name = "custom"
    has_vulkan = True
    key_variable = "API_KEY"
    takes_several_names = True
    # The server is often a fork of a known engine, or a wrapper around one.
    key_flags = ("--api-key-file",)
    instruction_prefixes = ("GGML_", "VLLM_CPU_")

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        return Recipe(["Containerfile", "Dockerfile"])

    def words(self, launch: Launch) -> list[list[str]]:
        fill = {"model": MODEL, "draft": DRAFT, "name": launch.name, "host": launch.host}
        fill["port"] = str(launch.service.port)
        rows: list[list[str]] = []
        for word in launch.service.command:
            if not rows or word.startswith("--"):
                rows.append([])
            if ":" in launch.host and launch.dialect > 1:
                word = word.replace("{host}:", "[{host}]:")
            rows[-1].append(_PLACEHOLDER.sub(lambda found: fill[found[1]], word))
        return rows

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        """What any other engine would make of them."""
        kinds = {named(name).kind_by_flags(flags, env) for name in NAMES if name != self.name}
        return next((kind for kind in _MOST_TELLING_FIRST if kind in kinds), None)

    def unguarded_routes(self, service: Service) -> Sequence[str]:
        return named("vllm").unguarded_routes(service) if _is_vllm(service) else ()

    def metrics_page(self, service: Service) -> MetricsPage:
        """By the flags of the engine that it seems to be."""
        flags = {*service.command, *(flag for flag, value in service.args.items() if value)}
        if _is_vllm(service) or "--enable-metrics" in flags:
            return MetricsPage("yes")
        is_llamacpp = "--metrics" in flags and not flags & {"--models-dir", "--models-preset"}
        return MetricsPage("yes" if is_llamacpp else "unknown", is_guarded=True)

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        yield from super().problems(service)
        if service.binary:
            yield ("binary",), "is for the other engines. Put the program first in `command`."
        used = {name for word in service.command for name in _PLACEHOLDER.findall(word)}
        for key in ("model", "draft"):
            if key in used and getattr(service, key) is None:
                yield ("command",), f"uses {{{key}}}, and the service has no `{key}`. Add one."
        for flag in service.args:
            name = flag.removeprefix("--")
            if name in ("host", "port", "model") and (name in used or flag in service.command):
                yield ("args", flag), "is in `command` already. Keep one."


def _is_vllm(service: Service) -> bool:
    return any(re.search(r"(^|/)vllm($|\.)", word) for word in service.command)


ENGINE = Custom()
