"""llama.cpp's server."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...shared import key_lists
from ...shared.types.models import ModelKind
from ..api.engine import Engine, Recipe
from ..api.footprint import Footprint
from ..api.launch import DRAFT, MODEL, Launch
from ..api.metrics_page import MetricsPage
from ..api.model_flags import ModelFlags
from ..api.options import Options
from ..api.starter import Start
from ..api.verdicts import Verdict
from . import memory, projector, spellings, starter
from .proofs import TERMS
from .rehearsal import REHEARSAL
from .spellings import FLAG_FORMS, METHOD, METRICS, PROJECTOR

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts


class LlamaCpp(Engine):
    name = "llamacpp"
    repository = "https://github.com/ggml-org/llama.cpp"
    binaries = ("/app/llama-server", "llama-server")
    rehearsal = REHEARSAL
    proofs = TERMS
    flag_forms = FLAG_FORMS
    has_vulkan = True
    weights = "gguf"
    is_offered = True
    draft_methods: ClassVar = {
        None: "draft-simple",
        "eagle3": "draft-eagle3",
        "mtp": "draft-mtp",
        **dict.fromkeys(["dflash", "dspark"], "draft-dflash"),
    }
    model_flags = ModelFlags(
        context=["--ctx-size", "-c"],
        slots=["--parallel", "-np"],
        overrides=["--override-kv", "--rope-scaling", "--rope-scale", "--rope-freq-scale"],
        needed_for={"embedding": "--embeddings", "rerank": "--reranking"},
    )
    own_flags: ClassVar = {
        "--host": "listen",
        "--port": "port",
        "--api-key": "api_key",
        "--lora": "adapters",
        **dict.fromkeys(["-m", "--model", "-mu", "--model-url", "-hf", "-hfr", "--hf-repo"], "model"),
        **dict.fromkeys(["-dr", "--docker-repo"], "model"),
        **dict.fromkeys(["-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"], "draft"),
        **dict.fromkeys(["-mmu", "--mmproj-url"], "files"),
        **dict.fromkeys(["-a", "--alias"], "served_name"),
        **dict.fromkeys(["-md", "--model-draft", "--spec-draft-model"], "draft"),
    }
    source_searches: ClassVar = {
        "architectures": {"pattern": r'LLM_ARCH_\w+,\s*"([^"]+)"', "paths": ["src/llama-arch.cpp", "src/llama.cpp"]}
    }
    instruction_prefixes = ("GGML_",)
    hiding_flags = ("--ssl-cert-file", "--api-prefix")
    key_variable = "LLAMA_API_KEY"
    takes_several_keys = takes_several_names = splits_key = True
    key_flags = ("--api-key-file",)
    adapter_listing = "/lora-adapters"

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        value = ";".join(target.replace(".", "") for target in targets)
        arguments = {f"{backend.upper()}_DOCKER_ARCH": value} if backend in ("rocm", "cuda") else {}
        return Recipe([f".devops/{backend}.Dockerfile"], "server", arguments)

    def words(self, launch: Launch) -> list[list[str]]:
        rows = [["--model", MODEL], ["--alias", ",".join([launch.name, *launch.other_names])]] if launch.model else []
        rows += [["--host", launch.host], ["--port", str(launch.service.port)]]
        if launch.draft:
            rows.append(["--model-draft", DRAFT])
        if launch.adapters:
            rows.append(["--lora", key_lists.join(launch.adapters.values())])
        return rows

    def default_args(self, launch: Launch) -> dict[str, object]:
        args: dict[str, object] = {PROJECTOR: launch.projector} if launch.projector else {}
        if launch.draft and launch.dialect > 4 and spellings.option(launch.service, METHOD) is None:
            method = self.draft_methods.get(launch.draft_head)
            if method and _takes_method(launch, method):
                args[METHOD] = method
        if launch.dialect > 5 and launch.image_has(METRICS) and spellings.own_metrics(launch.service) is None:
            args[METRICS] = True
        return args

    def served_names(self, service: Service) -> list[str]:
        """It takes a name with a comma for two."""
        parts = (part.strip() for name in service.served_names for part in name.split(","))
        return list(dict.fromkeys(filter(None, parts)))

    def needs_model(self, service: Service) -> bool:
        return not spellings.is_router(service)

    def launcher(self, service: Service) -> list[str]:
        """A router looks for cached models below its home, and stops in an image whose user has none."""
        return ["sh", "-c", 'export HOME="${HOME:-/tmp}"; exec "$@"', "sh"] if spellings.is_router(service) else []

    def metrics_page(self, service: Service) -> MetricsPage:
        is_router = spellings.is_router(service)
        if spellings.own_metrics(service) is False or (is_router and not service.served_names):
            return MetricsPage("no")
        return MetricsPage("wakes" if spellings.sleeps(service) else "yes", is_guarded=True, is_by_model=is_router)

    def own_projector(self, service: Service) -> str | None:
        return spellings.own_projector(service)

    def rules(self, facts: "LaunchFacts") -> Iterator[Verdict]:
        return projector.rules(facts)

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        switches = {name for name, value in env.items() if value.lower() in ("1", "true", "on", "enabled")}
        named = flags.keys() | switches
        if named & {"--rerank", "--reranking", "LLAMA_ARG_RERANKING"} or flags.get("--pooling") == "rank":
            return "rerank"
        return "embedding" if named & {"--embedding", "--embeddings", "LLAMA_ARG_EMBEDDINGS"} else None

    def footprint(self, facts: "LaunchFacts") -> Footprint | None:
        return memory.footprint(facts)

    def starter(self, start: Start) -> dict[str, Any]:
        return starter.keys(start)

    def listed_adapters(self, launch: Launch) -> list[str]:
        return list(launch.adapters.values())

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        for key, problem in super().problems(service):
            yield key, f"{problem} For a router, set `models-dir` in `args`." if key == ("model",) else problem
        for name in ("draft", "adapters") if spellings.is_router(service) else ():
            if getattr(service, name):
                yield (name,), "belongs to one `model`, and a router has none. Use `files` and a `models-preset`."


def _takes_method(launch: Launch, method: str) -> bool:
    """The flag's first versions list only n-gram methods, and use a draft without being told."""
    found = Options(launch.answer, FLAG_FORMS).matching(METHOD) if launch.answer else []
    return any(method in option.choices or not option.choices for option in found)


ENGINE = LlamaCpp()
