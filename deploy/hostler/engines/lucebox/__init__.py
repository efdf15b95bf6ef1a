"""lucebox. Its image's own entrypoint cannot pass every flag, so the server is run directly."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...errors import HostlerError
from ..api.engine import Engine, Recipe
from ..api.footprint import Footprint
from ..api.launch import DRAFT, MODEL, Launch
from ..api.log_signatures import Signature
from ..api.model_flags import ModelFlags
from ..api.verdicts import Verdict
from . import memory, rules
from .rehearsal import REHEARSAL

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts


class Lucebox(Engine):
    name = "lucebox"
    repository = "https://github.com/Luce-Org/lucebox"
    binaries = ("/opt/lucebox-hub/server/build/luce_server", "/opt/lucebox-hub/server/build/dflash_server")
    rehearsal = REHEARSAL
    weights = "gguf"
    loads_any_draft = True
    only_chats = True
    model_flags = ModelFlags(context=["--max-ctx"])
    own_flags: ClassVar = {
        "--host": "listen",
        "--port": "port",
        "--model": "model",
        "--model-name": "served_name",
        "--draft": "draft",
    }
    adapter_listing = None
    source_searches: ClassVar = rules.SEARCHES
    instruction_prefixes = ("GGML_",)
    log_signatures = (
        Signature(
            r"monolithic HIP load required",
            "this prefill mode needs the whole model on one GPU",
            "Use `ds4-prefill: exact`.",
        ),
        Signature(
            r": does not fit",
            "the resident experts leave less than the headroom that lucebox demands",
            "Set LUCE_EXPERT_BUDGET_MB, or lower it.",
        ),
        Signature(
            r"failed to detect architecture from",
            "the model is no GGUF file that lucebox can read",
            "Check `model`. `hostler check --deep` verifies the file.",
        ),
    )
    # A 377 GiB model is ready after 160 s, prefills its first request in 60 s and then gives 0.8 tokens/s.
    # Newer commits flush a disk cache for up to 120 s when they stop.
    load_timeout = 1200
    stop_timeout = 150
    smoke_timeout = 300

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        if backend == "cpu":
            raise HostlerError(
                "lucebox has no CPU build, and no GPU is chosen. Check `gpus` and the host's driver. "
                "A small integrated GPU must be named in `gpus`."
            )
        kind = "HIP" if backend == "rocm" else "CUDA"
        value = ";".join(target.replace(".", "") for target in targets)
        # The prefix was DFLASH_ and is LUCE_.
        arguments = {f"{prefix}_{kind}_ARCHES": value for prefix in ("LUCE", "DFLASH")}
        return Recipe(["Dockerfile.rocm" if backend == "rocm" else "Dockerfile"], None, arguments)

    def words(self, launch: Launch) -> list[list[str]]:
        rows = [[MODEL], ["--host", launch.host], ["--port", str(launch.service.port)], ["--model-name", launch.name]]
        return rows + ([["--draft", DRAFT]] if launch.draft else [])

    def footprint(self, facts: "LaunchFacts") -> Footprint | None:
        return memory.footprint(facts)

    def rules(self, facts: "LaunchFacts") -> Iterator[Verdict]:
        return rules.rules(facts)

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        yield from super().problems(service)
        if ":" in service.listen:
            yield ("listen",), "is an IPv6 address, and lucebox speaks only IPv4. Use 127.0.0.1 or 0.0.0.0."

    def podman_args(self, backend: Backend) -> list[str]:
        return ["--security-opt=seccomp=unconfined"] if backend == "rocm" else []


ENGINE = Lucebox()
