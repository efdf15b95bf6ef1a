"""vLLM."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, get_args

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...shared.types.models import DraftHead, ModelKind
from ..api import arguments
from ..api.decisions import args_of, env_of
from ..api.engine import Engine, Recipe
from ..api.footprint import Footprint
from ..api.launch import MODEL, PYTORCH_ROCM_ARGS, Launch
from ..api.launch_facts import LaunchFacts
from ..api.metrics_page import MetricsPage
from ..api.model_flags import ModelFlags
from ..api.starter import Start
from ..api.verdicts import Verdict
from . import (
    conflicts,
    cpu,
    flag_settings,
    memory,
    nodes,
    probe,
    setting_rules,
    settings,
    shared_memory,
    signatures,
    starter,
    tuning,
    unified_memory,
)
from .proofs import TERMS
from .rehearsal import REHEARSAL
from .setting_table import SPECULATIVE
from .spellings import CONTEXT, DATA, FLAG_FORMS, HIDING_FLAGS, PIPELINE, TENSOR, among
from .user_flags import flags_of

_NEVER_NEGATED = ("--no-disable-log-stats", "--no-headless", "--no-aggregate-engine-logging", "--no-grpc")
# It fits in the default `stop_timeout`. It cannot follow that key, whose change restarts nothing.
_SHUTDOWN, _SHUTDOWN_SECONDS = "--shutdown-timeout", 45
_TASKS: dict[str, ModelKind] = {"embed": "embedding", "embedding": "embedding", "score": "rerank", "classify": "rerank"}


class Vllm(Engine):
    name = "vllm"
    repository = "https://github.com/vllm-project/vllm"
    binaries = ("vllm",)
    rehearsal = REHEARSAL
    proofs = TERMS
    help_words = ("serve", "--help=all")
    probe_script = probe.SCRIPT
    flag_forms = FLAG_FORMS
    compile_caches: ClassVar = {
        "VLLM_CACHE_ROOT": "vllm",
        "TORCHINDUCTOR_CACHE_DIR": "inductor",
        "TRITON_CACHE_DIR": "triton",
        "FLASHINFER_WORKSPACE_BASE": "flashinfer",
        "CUDA_CACHE_PATH": "cuda",
    }
    source_searches: ClassVar = {
        "architectures": {"pattern": r'"(\w+)":\s*\(', "paths": ["vllm/model_executor/models/registry.py"]},
        "rocm targets": {"pattern": r'set\(HIP_SUPPORTED_ARCHS "([^"]+)"', "paths": ["CMakeLists.txt"]},
    }
    log_signatures = signatures.SIGNATURES
    instruction_prefixes = (cpu.PREFIX,)
    weights = "folder"
    is_offered = True
    # It tells most heads by a word in their path, and that is /models/draft here. A whole model is its default.
    draft_methods: ClassVar = {head: head for head in get_args(DraftHead)}
    rejects_rope_conflicts = True
    model_flags = ModelFlags(
        context=[CONTEXT],
        longer_context_variable="VLLM_ALLOW_LONG_MAX_MODEL_LEN",
        flag_file=["--config"],
        overrides=["--hf-overrides", "--hf-config-path", "--rope-scaling"],
        other_config=["--hf-config-path", "--config-format"],
        load_format=["--load-format"],
        trust_code="--trust-remote-code",
        adapter_rank=["--max-lora-rank"],
        default_adapter_rank=16,
    )
    own_flags: ClassVar = {
        "--host": "listen",
        "--port": "port",
        "--model": "model",
        "--served-model-name": "served_name",
        "--api-key": "api_key",
        "--lora-modules": "adapters",
    }
    hiding_flags = HIDING_FLAGS
    extra_keys = ("settings", "tuning", "nodes")
    parallel_flags: ClassVar = {"tensor": (TENSOR, "-tp"), "pipeline": (PIPELINE, "-pp"), "data": (DATA, "-dp")}
    node_link_fix = (
        "vLLM also uses ports of its own choosing, so allow all TCP between the nodes, or set `node_address`."
    )
    key_variable = "VLLM_API_KEY"
    takes_several_keys = takes_several_names = True
    load_timeout = 1800
    stop_timeout = 60

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        defaults = {
            "cuda": {"torch_cuda_arch_list": " ".join(targets)},
            "rocm": dict.fromkeys(["ARCH", "ARG_PYTORCH_ROCM_ARCH", "PYTORCH_ROCM_ARCH"], ";".join(targets)),
            "cpu": cpu.build_arguments(targets),
        }[backend]
        return Recipe(["docker/Dockerfile" + ("" if backend == "cuda" else f".{backend}")], "vllm-openai", defaults)

    def words(self, launch: Launch) -> list[list[str]]:
        rows = [["serve", MODEL], ["--served-model-name", launch.name, *launch.other_names], ["--host", launch.host]]
        rows.append(["--port", str(launch.service.port)])
        if launch.adapters:
            rows.append(["--lora-modules", *(f"{name}={path}" for name, path in launch.adapters.items())])
        return rows

    def default_args(self, launch: Launch) -> dict[str, object]:
        args: dict[str, object] = {}
        if launch.adapters:
            args["--enable-lora"] = True
        if len(launch.gpus) > 1 and not flags_of(launch).flag(*conflicts.SPLITS, "--config"):
            args[TENSOR] = str(len(launch.gpus))
        args.update(nodes.args(launch))
        args.update(unified_memory.args(launch))
        # Without it, a stop cuts every answer. The nodes of a group stop together, so it would not help them.
        if launch.dialect > 3 and not launch.node and launch.image_has(_SHUTDOWN):
            args[_SHUTDOWN] = str(_SHUTDOWN_SECONDS)
        if launch.draft:
            head = None if flags_of(launch).flag("--spec-method") else launch.draft_head
            method = {"method": self.draft_methods[head]} if head else {}
            args[SPECULATIVE] = {"model": launch.draft, "num_speculative_tokens": 3, **method}
        args.update(args_of(tuning.decide(launch)))
        return arguments.with_defaults(args, settings.to_args(launch))

    def env(self, launch: Launch) -> dict[str, str]:
        return {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", **nodes.env(launch), **env_of(tuning.decide(launch))}

    def decisions(self, launch: Launch) -> list[str]:
        return [decision.sentence for decision in tuning.decide(launch)]

    def metrics_page(self, service: Service) -> MetricsPage:
        """`disable-log-stats` leaves the page, with only the figures of its process and its HTTP server."""
        return MetricsPage("yes")

    def served_names(self, service: Service) -> list[str]:
        return service.served_names or list(filter(None, [settings.served_name(service)]))

    def launcher(self, service: Service) -> list[str]:
        if len(service.api_keys) < 2:
            return []
        # The text goes into the entrypoint, so an edit of that file needs a dialect.
        return ["python3", "-c", Path(__file__).with_name("with_keys.py").read_text()]

    def unguarded_routes(self, service: Service) -> Sequence[str]:
        return "/invocations", "/pooling", "/classify", "/score", "/rerank", "/generative_scoring"

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        # This is how a generating model, such as Qwen3-Reranker, is told to score.
        overrides = [value for flag, value in flags.items() if flag.startswith("--hf-overrides")]
        if "ForSequenceClassification" in str(overrides):
            return "rerank"
        if "generate" in (flags.get("--runner"), flags.get("--task")):
            return "chat"
        if task := _TASKS.get(str(flags.get("--convert") or flags.get("--task"))):
            return task
        return "embedding" if flags.get("--runner") == "pooling" else None

    def remarks(self, launch: Launch) -> list[str]:
        return setting_rules.remarks(launch)

    def rules(self, facts: LaunchFacts) -> Iterator[Verdict]:
        yield from setting_rules.rules(facts)
        yield from flag_settings.verdicts(facts.launch, facts.engine_label)
        yield from conflicts.rules(facts)
        yield from shared_memory.rules(facts)
        yield from cpu.rules(facts)

    def footprint(self, facts: LaunchFacts) -> Footprint | None:
        return memory.footprint(facts)

    def starter(self, start: Start) -> dict[str, Any]:
        return starter.keys(start)

    def architecture_fallback(self, facts: LaunchFacts) -> str | None:
        flags = flags_of(facts.launch)
        if flags.flag("--hf-overrides"):
            return "--hf-overrides may name one that it does know."
        if facts.model and facts.model["kind"] in ("embedding", "rerank"):
            return "It may still convert a related architecture for pooling."
        if flags.value("--model-impl") != "vllm":
            return "It will try its Transformers backend, which loads only some models, and more slowly."
        return None

    def shared_memory(self, launch: Launch) -> int:
        return shared_memory.wanted_gib(launch, {**self.default_args(launch), **launch.service.args})

    def podman_args(self, backend: Backend) -> list[str]:
        return list(PYTORCH_ROCM_ARGS) if backend == "rocm" else []

    def probably_has(self, flag: str) -> bool:
        return flag not in _NEVER_NEGATED

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        yield from super().problems(service)
        yield from settings.problems(service)
        yield from nodes.problems(service)
        if service.draft:
            yield from _against_draft(service)


def _against_draft(service: Service) -> Iterator[KeyProblem]:
    """Only a mapping under the flag's full name is merged with what `draft` makes."""
    for flag, value in service.args.items():
        if flag == SPECULATIVE:
            if not isinstance(value, dict) or "model" in value:
                yield ("args", flag), "must be a mapping without `model`, since `draft` names the model."
        elif among({flag: value}).flag(SPECULATIVE, "--spec-model", "--spec-tokens"):
            yield ("args", flag), "clashes with the config that `draft` makes. Put its keys in `speculative-config`."


ENGINE = Vllm()
