"""SGLang."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...shared.types.models import ModelKind
from ..api.decisions import args_of, env_of
from ..api.engine import COMMIT, REPOSITORY, Engine, Recipe
from ..api.footprint import Footprint
from ..api.launch import DRAFT, MODEL, PYTORCH_ROCM_ARGS, SHARED_GIB, Launch
from ..api.metrics_page import MetricsPage
from ..api.model_flags import ModelFlags
from ..api.verdicts import Verdict
from . import hicache, layout, rules, signatures, tuning
from .proofs import TERMS
from .rehearsal import REHEARSAL
from .spellings import ALGORITHM, FLAG_FORMS, METRICS, TP_SIZE, among, flags_of

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

_MODULE = "sglang.launch_server"
# SGLang takes its key only as a flag. Added to sys.argv from inside, it is in no command line that `ps` can show.
_WITH_KEY = (
    "import os, runpy, sys; "
    'sys.argv.append("--api-key=" + os.environ["SGLANG_API_KEY"]); '
    f'runpy.run_module("{_MODULE}", run_name="__main__", alter_sys=True)'
)
_PROXIES = {"http_proxy", "https_proxy", "all_proxy"}


class Sglang(Engine):
    name = "sglang"
    repository = "https://github.com/sgl-project/sglang"
    binaries = ("python3",)
    rehearsal = REHEARSAL
    proofs = TERMS
    interpreter_rows = 1
    help_words = ("-m", _MODULE, "--help")
    probe_script = Path(__file__).with_name("probe.py").read_text()
    flag_forms = FLAG_FORMS
    compile_caches: ClassVar = {
        "SGLANG_CACHE_DIR": "sglang",
        "TORCH_EXTENSIONS_DIR": "torch_extensions",
        "TORCHINDUCTOR_CACHE_DIR": "inductor",
        "TRITON_CACHE_DIR": "triton",
    }
    weights = "folder"
    draft_methods: ClassVar = {
        None: "STANDALONE",
        "eagle": "EAGLE",
        "eagle3": "EAGLE3",
        "mtp": "NEXTN",
        "dflash": "DFLASH",
        "dspark": "DSPARK",
    }
    model_flags = ModelFlags(
        context=["--context-length"],
        longer_context_variable="SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN",
        flag_file=["--config"],
        overrides=["--json-model-override-args"],
        load_format=["--load-format"],
        trust_code="--trust-remote-code",
        adapter_rank=["--max-lora-rank"],
    )
    own_flags: ClassVar = {
        "--host": "listen",
        "--port": "port",
        "--served-model-name": "served_name",
        "--api-key": "api_key",
        "--lora-paths": "adapters",
        **dict.fromkeys(["--model-path", "--model"], "model"),
        **dict.fromkeys(["--speculative-draft-model-path", "--speculative-draft-model"], "draft"),
    }
    source_searches: ClassVar = {
        "architectures": {
            # What follows `EntryClass =`, or stands in a list of bare names that ends its line.
            "pattern": r"(?:\nEntryClass = |(?:= \[|,)\s*(?=[\w,\s]+\]\n))([A-Z]\w{4,})",
            "paths": ["python/sglang/srt/models/*.py"],
        }
    }
    log_signatures = signatures.SIGNATURES
    hiding_flags = ("--ssl-certfile", "--grpc-mode")
    extra_keys = ("tuning",)
    key_variable = "SGLANG_API_KEY"
    load_timeout = 1800
    stop_timeout = 60

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        """Each file clones upstream unless it is told otherwise, and the CPU's can only be told what to clone."""
        if backend == "cuda":
            return Recipe(["docker/Dockerfile"], None, {"BRANCH_TYPE": "local"})
        if backend == "rocm":
            arguments = {"BRANCH_TYPE": "local", "GPU_ARCH": targets[0]} if targets else {"BRANCH_TYPE": "local"}
            arguments |= {"SGL_REPO": REPOSITORY, "SGL_BRANCH": COMMIT}
            return Recipe(["docker/rocm.Dockerfile", "docker/Dockerfile.rocm"], None, arguments)
        arguments = {"BRANCH_TYPE": "local", "SGLANG_REPO": REPOSITORY, "VER_SGLANG": COMMIT}
        return Recipe(["docker/xeon.Dockerfile", "docker/Dockerfile.xeon"], None, arguments)

    def words(self, launch: Launch) -> list[list[str]]:
        rows = [["-c", _WITH_KEY] if launch.service.api_key else ["-m", _MODULE], ["--model-path", MODEL]]
        rows += [["--served-model-name", launch.name], ["--host", launch.host], ["--port", str(launch.service.port)]]
        if launch.draft:
            rows.append(["--speculative-draft-model-path", DRAFT])
        if launch.adapters:
            rows.append(["--lora-paths", *(f"{name}={path}" for name, path in launch.adapters.items())])
        return rows

    def default_args(self, launch: Launch) -> dict[str, object]:
        args = args_of(tuning.decide(launch))
        if launch.backend == "cpu":
            args["--device"] = "cpu"
        if layout.spans(launch):
            args[TP_SIZE] = str(len(launch.gpus))
        if launch.draft and not flags_of(launch).flag(ALGORITHM):
            args[ALGORITHM] = self.draft_methods.get(launch.draft_head, self.draft_methods[None])
        if launch.dialect > 5 and launch.image_has(METRICS) and not flags_of(launch).flag(METRICS):
            args[METRICS] = True
        return args

    def env(self, launch: Launch) -> dict[str, str]:
        env = {"HF_HUB_OFFLINE": "1", **env_of(tuning.decide(launch))}
        names = {name.lower() for name in (*launch.service.env, *launch.service.secrets)}
        if names & _PROXIES and "no_proxy" not in names:
            # It warms up by calling its own port, and gives up if a proxy takes that call.
            env["no_proxy"] = ",".join(dict.fromkeys(["127.0.0.1", "localhost", "::1", launch.host]))
        return env

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        return "embedding" if "--is-embedding" in flags else None

    def metrics_page(self, service: Service) -> MetricsPage:
        return MetricsPage("no" if among(service.args).value(METRICS) is False else "yes")

    def offloads(self, service: Service) -> bool:
        return hicache.is_wanted(service)

    def decisions(self, launch: Launch) -> list[str]:
        return [decision.sentence for decision in tuning.decide(launch)]

    def shared_memory(self, launch: Launch) -> int:
        return SHARED_GIB

    def podman_args(self, backend: Backend) -> list[str]:
        return list(PYTORCH_ROCM_ARGS) if backend == "rocm" else []

    def rules(self, facts: "LaunchFacts") -> Iterator[Verdict]:
        yield from rules.of(facts)
        yield from hicache.rules(facts)

    def footprint(self, facts: "LaunchFacts") -> Footprint | None:
        return layout.footprint(facts)

    def architecture_fallback(self, facts: "LaunchFacts") -> str | None:
        if (
            flags_of(facts.launch).value("--model-impl") == "sglang"
            and "SGLANG_EXTERNAL_MODEL_PACKAGE" not in facts.env
        ):
            return None
        return "It will try the model through Transformers, which is slower and does not suit every model."

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        yield from super().problems(service)
        yield from hicache.problems(service)


ENGINE = Sglang()
