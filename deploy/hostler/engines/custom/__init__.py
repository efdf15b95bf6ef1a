"""Any OpenAI-compatible server, run with `command` or as its image runs it."""

import re
from collections.abc import Iterator, Sequence

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ..api.engine import Engine, Recipe
from ..api.launch import DRAFT, MODEL, Launch

_PLACEHOLDER = re.compile(r"\{(model|draft|name|host|port)\}")


class Custom(Engine):
    name = "custom"
    key_variable = "API_KEY"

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


ENGINE = Custom()
