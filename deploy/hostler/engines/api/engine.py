"""What an engine implements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ...config.schema import Backend, Service
from ...config.validation import KeyProblem
from ...shared.types.images import Search
from ...shared.types.models import DraftHead, ModelKind
from .footprint import Footprint
from .launch import CACHE, Launch
from .log_signatures import Signature
from .metrics_page import MetricsPage
from .model_flags import ModelFlags
from .proof_terms import ProofTerms
from .rehearsal import Rehearsal
from .starter import Start
from .verdicts import Verdict

if TYPE_CHECKING:
    from .launch_facts import LaunchFacts

# Stand for `image.git` and its pinned commit in a recipe, for a build file that clones the source itself.
REPOSITORY = "\0repository\0"
COMMIT = "\0commit\0"


@dataclass(frozen=True)
class Recipe:
    """The first of `files` that the commit has is built. An argument is passed only if that file declares it."""

    files: Sequence[str]
    stage: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)


class Engine:
    name: ClassVar[str]
    repository: ClassVar[str | None] = None
    # Tried in order, in the image.
    binaries: ClassVar[Sequence[str]] = ()
    help_words: ClassVar[Sequence[str]] = ("--help",)
    # How many of the first rows of `words` are for the interpreter that `binaries` names, and not for the engine.
    interpreter_rows: ClassVar[int] = 0
    # Python that runs once in each image, with no GPU, after probe_kit.py. It ends by calling `report`.
    probe_script: ClassVar[str | None] = None
    rehearsal: ClassVar[Rehearsal] = Rehearsal()
    # What its parser accepts besides a flag as listed: --max-model, --max_model_len, --json-flag.key.
    flag_forms: ClassVar[Sequence[Literal["prefixes", "underscores", "dots"]]] = ()
    # Variables that say where it compiles to, each with its folder in the kept cache.
    compile_caches: ClassVar[Mapping[str, str]] = {}
    # It can be built for Vulkan, and so can have an Intel GPU.
    has_vulkan: ClassVar[bool] = False
    weights: ClassVar[Literal["gguf", "folder", "any"]] = "any"
    # Whether `hostler fit` offers it for that form of weights. It then has a `starter`.
    is_offered: ClassVar[bool] = False
    # Its drafts need not be in the format of its models.
    loads_any_draft: ClassVar[bool] = False
    # Its word for each kind of draft that it has to be told of. None stands for a whole model.
    draft_methods: ClassVar[Mapping[DraftHead | None, str]] = {}
    # It has chat formats built in and no other route, whatever the model's file says.
    only_chats: ClassVar[bool] = False
    # It stops at a model whose rope settings contradict each other, where others take one of the two.
    rejects_rope_conflicts: ClassVar[bool] = False
    model_flags: ClassVar[ModelFlags] = ModelFlags()
    proofs: ClassVar[ProofTerms] = ProofTerms()
    # Flags that Hostler passes, and the key that sets each.
    own_flags: ClassVar[Mapping[str, str]] = {}
    # Flags that take its API off plain HTTP at the root of `port`, where the smoke check looks for it.
    hiding_flags: ClassVar[Sequence[str]] = ()
    key_variable: ClassVar[str | None] = None
    # It can be given several keys, and several names in the API.
    takes_several_keys: ClassVar[bool] = False
    takes_several_names: ClassVar[bool] = False
    # It reads `key_variable` as a list, so even one secret may hold several keys.
    splits_key: ClassVar[bool] = False
    # Flags with which a user gives it keys, without `api_key`.
    key_flags: ClassVar[Sequence[str]] = ()
    adapter_listing: ClassVar[str | None] = "/v1/models"
    # What to look for in the pinned source. The one called `architectures` is checked against the model.
    source_searches: ClassVar[Mapping[str, Search]] = {}
    # How its build arguments for an instruction set begin, as GGML_ does in GGML_AVX2.
    instruction_prefixes: ClassVar[Sequence[str]] = ()
    # What its log says when a start fails. These are tried before those that all engines share.
    log_signatures: ClassVar[Sequence[Signature]] = ()
    # Keys of a service that only some engines have.
    extra_keys: ClassVar[Sequence[str]] = ()
    # For an engine that has `nodes`: the flags that size its "tensor", "pipeline" and "data" parallelism,
    # and what to do when one node cannot reach another.
    parallel_flags: ClassVar[Mapping[str, Sequence[str]]] = {}
    node_link_fix: ClassVar[str] = "Allow TCP between the nodes, or set `node_address`."
    load_timeout: ClassVar[float] = 900
    stop_timeout: ClassVar[float] = 30
    smoke_timeout: ClassVar[float] = 120

    def recipe(self, backend: Backend, targets: Sequence[str]) -> Recipe:
        """`targets` are the GPUs' targets or, for the CPU, its features. Vulkan has none."""
        raise NotImplementedError

    def words(self, launch: Launch) -> list[list[str]]:
        """What follows the binary and precedes `args`, one flag to a row."""
        raise NotImplementedError

    def default_args(self, launch: Launch) -> dict[str, object]:
        """Flags that the user has left to Hostler."""
        return {}

    def env(self, launch: Launch) -> dict[str, str]:
        return {}

    def cache_env(self, service: Service) -> dict[str, str]:
        """Empty unless the service keeps a compile cache."""
        kept = self.compile_caches if service.tuning.compile_cache else {}
        return {variable: f"{CACHE}/{folder}" for variable, folder in kept.items()}

    def decisions(self, launch: Launch) -> list[str]:
        """What `tuning` does for this launch and why, a sentence for each feature."""
        return []

    def served_names(self, service: Service) -> list[str]:
        """Empty if the config gives none."""
        return service.served_names

    def launcher(self, service: Service) -> list[str]:
        """Words before the binary, for a program that starts it. They must leave its command line as it is."""
        return []

    def unguarded_routes(self, service: Service) -> Sequence[str]:
        """Paths that run the model for anybody, though it has a key."""
        return ()

    def metrics_page(self, service: Service) -> MetricsPage:
        return MetricsPage("no")

    def needs_model(self, service: Service) -> bool:
        return bool(self.binaries)

    def own_projector(self, service: Service) -> str | None:
        """The path of the projector that the user passes. Empty if it takes none, and None if Hostler is to choose."""
        return ""

    def kind_by_flags(self, flags: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
        """What the flags make of a model that could do more than one thing. `flags` are those that are passed."""
        return None

    def offloads(self, service: Service) -> bool:
        """Whether it keeps KV cache in RAM, and so takes a part of the share for that."""
        return service.tuning.kv_offload

    def remarks(self, launch: Launch) -> list[str]:
        """What `hostler show` says about parts of the config that will not do what they seem to."""
        return []

    def shared_memory(self, launch: Launch) -> int:
        """The GiB of /dev/shm that it needs, or 0 if podman's default will do."""
        return 0

    def podman_args(self, backend: Backend) -> list[str]:
        return []

    def probably_has(self, flag: str) -> bool:
        """A guess at a negative flag, for where there is no image to ask yet."""
        return False

    def rules(self, facts: "LaunchFacts") -> Iterator[Verdict]:
        """Preflight rules of this engine's own."""
        yield from ()

    def footprint(self, facts: "LaunchFacts") -> Footprint | None:
        """What it will hold in memory, or None if that cannot be told."""
        return None

    def starter(self, start: Start) -> dict[str, Any]:
        """The `image`, `args` and `env` that `hostler fit` prints."""
        raise NotImplementedError

    def architecture_fallback(self, facts: "LaunchFacts") -> str | None:
        """How the engine might still load a model whose architecture it does not list."""
        return None

    def listed_adapters(self, launch: Launch) -> list[str]:
        return list(launch.adapters)

    def backend_problems(self, service: Service) -> Iterator[KeyProblem]:
        if service.backend == "vulkan" and not self.has_vulkan:
            yield ("backend",), f"is vulkan, and {self.name} has no Vulkan build. Remove it, or use llamacpp or custom."

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        yield from self.backend_problems(service)
        if service.model is None and self.needs_model(service):
            yield ("model",), "is missing. Write for example {hub: ORG/NAME} or {path: /models/name.gguf}."
        if service.command and self.binaries:
            yield ("command",), f"is for `engine: custom`. For {self.name}, use `args` and `binary`."
        for flag in service.args:
            if key := self.own_flags.get(flag.replace("_", "-")):
                yield ("args", flag), f"is passed by Hostler. Remove it, and set `{key}` instead."
        if service.api_key and self.key_variable is None:
            yield ("api_key",), f"{self.name} cannot enforce a key. Keep `listen` on loopback, behind a `gateway`."
        elif len(service.api_keys) > 1 and not self.takes_several_keys:
            yield (
                ("api_key",),
                f"is a list, and {self.name} takes one key. Keep one, and give a `gateway` the `keys` of your clients.",
            )
        if len(service.served_names) > 1 and not self.takes_several_names:
            yield ("served_name",), f"is a list, and {self.name} has one name for its model. Keep one."
        for section in ("env", "secrets"):
            if service.api_key and self.key_variable in getattr(service, section):
                yield (section, self.key_variable or ""), "is what `api_key` sets. Keep one."
        for extra in ("settings", "tuning", "nodes"):
            if extra in service.model_fields_set and extra not in self.extra_keys:
                yield (extra,), f"means nothing to {self.name}. Remove it, or set it to null for this host."
        if service.adapters and self.adapter_listing is None:
            yield ("adapters",), f"{self.name} cannot load adapters. Remove them."
