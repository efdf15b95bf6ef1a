"""llama.cpp's server."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...config.schema import Backend
from ...shared.types.models import ModelKind
from ..api.engine import Engine, Recipe
from ..api.footprint import Footprint
from ..api.launch import DRAFT, MODEL, Launch
from ..api.model_flags import ModelFlags
from . import memory
from .rehearsal import REHEARSAL

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts


class LlamaCpp(Engine):
    name = "llamacpp"
    repository = "https://github.com/ggml-org/llama.cpp"
    binaries = ("/app/llama-server", "llama-server")
    rehearsal = REHEARSAL
    flag_forms = ("underscores",)
    has_vulkan = True
    weights = "gguf"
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
    key_flags = ("--api-key-file",)
    adapter_listing = "/lora-adapters"

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        value = ";".join(target.replace(".", "") for target in targets)
        arguments = {f"{backend.upper()}_DOCKER_ARCH": value} if backend in ("rocm", "cuda") else {}
        return Recipe([f".devops/{backend}.Dockerfile"], "server", arguments)

    def words(self, launch: Launch) -> list[list[str]]:
        rows = [["--model", MODEL], ["--alias", launch.name], ["--host", launch.host]]
        rows.append(["--port", str(launch.service.port)])
        if launch.draft:
            rows.append(["--model-draft", DRAFT])
        if launch.adapters:
            rows.append(["--lora", ",".join(map(_csv_field, launch.adapters.values()))])
        return rows

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        switches = {name for name, value in env.items() if value.lower() in ("1", "true", "on", "enabled")}
        named = flags.keys() | switches
        if named & {"--rerank", "--reranking", "LLAMA_ARG_RERANKING"} or flags.get("--pooling") == "rank":
            return "rerank"
        return "embedding" if named & {"--embedding", "--embeddings", "LLAMA_ARG_EMBEDDINGS"} else None

    def footprint(self, facts: "LaunchFacts") -> Footprint | None:
        return memory.footprint(facts)

    def listed_adapters(self, launch: Launch) -> list[str]:
        return list(launch.adapters.values())


def _csv_field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


ENGINE = LlamaCpp()
