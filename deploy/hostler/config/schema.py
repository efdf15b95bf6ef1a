"""Every key of the config. Validation, the editor's schema and the reference page all come from here."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..shared.types.releases import SmokeKind
from . import values as v

Backend = Literal["rocm", "cuda", "vulkan", "cpu"]
Deadline = Annotated[v.Seconds, Field(gt=0, le=7 * 24 * 3600)]
Wait = Annotated[v.Seconds, Field(le=24 * 3600)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class OneOf(Section):
    """A section that has exactly one of its main keys, each with keys that go with it."""

    companions: ClassVar[dict[str, set[str]]]

    @property
    def kind(self) -> str:
        return next(key for key in self.companions if key in self.model_fields_set)

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        chosen = [key for key in self.companions if key in self.model_fields_set]
        if len(chosen) != 1:
            has = f", and has {' and '.join(chosen)}" if chosen else ""
            raise ValueError(f"needs exactly one of {', '.join(self.companions)}{has}.")
        if stray := sorted(self.model_fields_set - {*chosen, *self.companions[chosen[0]]}):
            raise ValueError(f"{', '.join(stray)} cannot go with `{chosen[0]}`. Remove it.")
        return self


_BUILD_KEYS = {"file", "target", "build_args", "build_options", "patches", "contexts", "builder"}


class Image(OneOf):
    companions: ClassVar = {
        "git": {"ref", *_BUILD_KEYS},
        "path": _BUILD_KEYS,
        "pull": {"builder"},
        "local": set(),
    }

    git: v.GitUrl | None = Field(None, description="Build from this repository, on the host.")
    ref: v.Ref = Field("HEAD", description="The branch, tag or commit to build. It is pinned in `hostler.lock`.")
    path: v.Line | None = Field(
        None, description="Build from this git working tree of the controller, with new files and without ignored ones."
    )
    file: v.InnerPath | None = Field(None, description="The build file. The default depends on the engine and backend.")
    target: v.Name | None = Field(None, description="The stage to build. The default depends on the engine.")
    build_args: dict[v.Name, v.Text] = Field(
        {}, description="Build arguments. They override those that Hostler chooses."
    )
    build_options: v.Many[v.BuildOption] = Field(
        [], description="More options for `podman build`, as in `--shm-size=1g`."
    )
    patches: v.Many[v.Line] = Field([], description="Patch files on the controller, applied in order before the build.")
    contexts: dict[v.Name, v.Line] = Field(
        {}, description="Named build contexts: a folder in the repo, or `docker-image://NAME`."
    )
    builder: v.Line | None = Field(
        None, description="The host that builds or pulls this image. It overrides the top-level `builder`."
    )
    pull: v.ImageName | None = Field(None, description="Pull this image. Its tag is pinned to a digest.")
    local: v.ImageName | None = Field(None, description="Use this image, which podman or Docker has on the host.")


class Source(OneOf):
    companions: ClassVar = {
        "hub": {"revision", "file", "include", "exclude", "reuse"},
        "url": {"sha256", "file", "reuse"},
        "path": {"sha256", "file"},
        "upload": {"sha256", "file", "include", "exclude", "reuse"},
    }

    hub: v.HubRepo | None = Field(
        None, description="A Hugging Face repo. `REPO:Q4_K_M` also chooses one of its GGUF files."
    )
    revision: v.Ref = Field("main", description="The repo's branch, tag or commit. It is pinned in `hostler.lock`.")
    file: v.InnerPath | None = Field(
        None,
        description="The file to load; the other parts of a split GGUF come too. With `url`, its name.",
    )
    include: v.Many[v.Line] = Field([], description="Globs of the files to stage, instead of Hostler's own choice.")
    exclude: v.Many[v.Line] = Field([], description="Globs of files to leave out.")
    url: v.Url | None = Field(None, description="One file to download. It needs `sha256`.")
    path: v.HostPath | None = Field(None, description="A file or folder on the host, which Hostler only reads.")
    upload: v.Line | None = Field(None, description="A file or folder on the controller, relative to the project.")
    sha256: v.Sha256 | None = Field(None, description="The hash that the file must have.")
    reuse: v.Many[v.HostPath] = Field([], description="Folders on the host that may already hold these files.")

    @model_validator(mode="after")
    def _chooses_once(self) -> Self:
        if self.quantisation and self.file:
            raise ValueError(f"chooses its file twice, by :{self.quantisation} and by `file`. Remove one of the two.")
        return self

    @property
    def repo(self) -> str | None:
        return self.hub and self.hub.partition(":")[0]

    @property
    def quantisation(self) -> str | None:
        return (self.hub or "").partition(":")[2] or None


class SecretRef(OneOf):
    companions: ClassVar = {"env": set(), "file": set(), "command": set()}

    env: v.OwnVariable | None = Field(None, description="An environment variable on the controller.")
    file: v.Line | None = Field(None, description="A file on the controller. One final line break is dropped.")
    command: v.Many[v.Text] | None = Field(
        None, description="A command on the controller that prints the secret: a shell line, or a list of words."
    )


class Smoke(Section):
    kind: SmokeKind | None = Field(
        None, description="Which kind of request to send. The default follows from the model and the flags."
    )
    path: v.UrlPath | None = Field(None, description="For `kind: http`: the path to request. The default is `/`.")
    require: v.Many[Literal["tools", "vision", "draft", "gpu", "key"]] = Field(
        [], description="Abilities that a release must prove, besides those that its config implies."
    )
    context: v.Whole | None = Field(
        None, gt=0, le=1 << 24, description="The context, in tokens, that the server must allow for one request."
    )
    prompt: v.Text | None = Field(None, description="What to ask. The default asks for the capital of France.")
    expect: v.Text | None = Field(
        None, description="Text that the answer must contain, ignoring case. It is `Paris` for the default prompt."
    )
    max_tokens: v.Whole = Field(
        32, gt=0, description="The answer's limit. A model that is cut off while thinking gets 1024 on a second try."
    )
    timeout: Deadline | None = Field(
        None, description="The time allowed for each request. The default depends on the engine."
    )
    min_tokens_per_second: v.Number | None = Field(None, description="A new release fails if it is slower than this.")
    max_slowdown: v.Share | None = Field(
        None, description="A new release fails if it is slower than the previous one by more than this share."
    )


class Tuning(Section):
    """Each feature only fills in what `args`, `settings` and `env` leave unset."""

    kv_offload: bool = Field(False, description="Keep KV cache in the host's RAM too. For SGLang this is HiCache.")
    kv_offload_fraction: v.Share = Field(
        0.5, description="The share of RAM for `kv_offload`, split among the services that offload."
    )
    expandable_segments: bool = Field(
        True, description="Let PyTorch's allocator grow segments. It stays off beside a KV connector."
    )
    fast_downloads: bool = Field(True, description="Set `HF_XET_HIGH_PERFORMANCE=1`, for the server's downloads.")
    tokenizer_guard: bool = Field(True, description="Set `TOKENIZERS_PARALLELISM=false`.")
    runai_streamer: bool = Field(False, description="Load the weights with Run:ai's streamer, if the image has it.")
    compile_cache: bool = Field(True, description="Keep what the engine compiles, from one start to the next.")

    @model_validator(mode="before")
    @classmethod
    def _all_or_nothing(cls, value: object) -> object:
        switches = [name for name, field in cls.model_fields.items() if field.annotation is bool]
        return {} if value is True else dict.fromkeys(switches, False) if value is False else value


class Watchdog(Section):
    every: Annotated[v.Seconds, Field(ge=1, le=24 * 3600)] = Field(60, description="How often the server is checked.")
    failures: v.Whole = Field(3, ge=1, le=100, description="How many failed checks in a row lead to a restart.")


def _on_or_off(value: object) -> object:
    return {} if value is True else None if value is False else value


class Service(Section):
    engine: v.Name | None = Field(None, description="`lucebox`, `vllm`, `sglang`, `llamacpp` or `custom`.")
    state: Literal["running", "stopped", "absent"] = Field(
        "running", description="`stopped` survives a reboot. `absent` removes the service and keeps its weights."
    )
    replaces: v.Many[v.Replaced] = Field(
        [], description="Hand-written units to take over from, and Docker containers as `docker:NAME`."
    )
    renamed_from: v.ServiceName | None = Field(
        None, description="The service's former name, whose pins, history and rollbacks it takes over."
    )
    image: Image | None = Field(None, description="Where the engine's container image comes from.")
    model: Source | None = Field(None, description="The weights. Optional for `custom` and for a llama.cpp router.")
    draft: Source | None = Field(None, description="A draft model for speculative decoding.")
    adapters: dict[v.Name, Source] = Field({}, description="LoRA adapters, by name.")
    files: dict[v.ContainerPath, Source] = Field(
        {}, description="Other files to mount, by their path in the container."
    )
    served_name: v.OneOrMore[v.Line] | None = Field(
        None, description="The model's name in the API, or a list of names. The default is the service's."
    )
    binary: v.Line | None = Field(
        None, description="The engine's program, if it is not in the usual place in the image."
    )
    command: list[v.Text] = Field(
        [],
        description="For `custom`: the command. `{model}`, `{draft}`, `{name}`, `{host}` and `{port}` are filled in.",
    )
    gpus: v.Gpus = Field(
        "all", description="`all`, `none`, or indexes, PCI addresses or UUIDs in the order that the engine sees them."
    )
    backend: Backend | None = Field(
        None, description="The default follows from the chosen GPUs. `vulkan` is for AMD and Intel GPUs."
    )
    listen: v.Address = Field("127.0.0.1", description="The host's address on which the port is published.")
    port: v.Whole = Field(8000, ge=1, le=65535, description="The server's port, on the host and in the container.")
    network: Literal["private", "host"] = Field(
        "private", description="With `host`, the container uses the host's network."
    )
    nodes: v.Many[v.Line] = Field(
        [], description="For vLLM: the hosts that make up this one server. The first serves the port."
    )
    node_address: v.Network | None = Field(
        None, description="A node's IPv4 address, or the network that it is in, as in 10.1.0.0/24."
    )
    node_interface: v.Name | None = Field(
        None, description="A node's interface. The default is that of its default route."
    )
    node_port: v.Whole = Field(
        29501, ge=1, le=65534, description="The nodes meet on this port of the first node, and on the next port."
    )
    rdma: bool = Field(False, description="Give the container the host's RDMA devices.")
    args: dict[v.Flag, v.Argument] = Field({}, description="The engine's flags.")
    env: dict[v.Variable, v.VariableValue] = Field({}, description="The engine's environment variables.")
    settings: dict[v.Name, v.Argument] = Field({}, description="vLLM's settings, as RunPod's worker spells them.")
    tuning: Tuning = Field(
        default_factory=Tuning, description="Tuning for vLLM and SGLang. `false` turns all of it off."
    )
    api_key: v.OneOrMore[SecretRef] | None = Field(
        None, description="The key that clients must send. For vLLM and llama.cpp, also a list of keys that all work."
    )
    secrets: dict[v.Variable, SecretRef] = Field({}, description="Environment variables whose values are secret.")
    load_timeout: Deadline | None = Field(
        None, description="The time that a server has to become ready. The default depends on the engine."
    )
    stop_timeout: Deadline | None = Field(
        None, description="The time from SIGTERM to SIGKILL. The default depends on the engine."
    )
    drain: Wait | None = Field(
        None, description="The longest wait for requests in flight before a stop. Behind a proxy the default is 5m."
    )
    smoke: Smoke = Field(default_factory=Smoke, description="The check that a release has to pass.")
    watchdog: Annotated[Watchdog | None, BeforeValidator(_on_or_off)] = Field(
        None, description="Have the host restart a server that stops generating. `true` is enough."
    )
    unit: dict[v.UnitWord, dict[v.UnitWord, v.Many[v.UnitLine]]] = Field(
        {}, description="Quadlet and systemd keys by section, passed through as they are."
    )
    ignore: v.Many[v.Name] = Field([], description="Ids of preflight checks to waive.")

    @model_validator(mode="before")
    @classmethod
    def _nodes_use_the_hosts_network(cls, data: object) -> object:
        return {"network": "host", **data} if isinstance(data, dict) and data.get("nodes") else data

    @property
    def served_names(self) -> list[str]:
        return [self.served_name] if isinstance(self.served_name, str) else self.served_name or []

    @property
    def api_keys(self) -> list[SecretRef]:
        return [self.api_key] if isinstance(self.api_key, SecretRef) else self.api_key or []

    def sources(self) -> dict[tuple[str, ...], Source]:
        """Everything that is staged or mounted, by its key."""
        single = {("model",): self.model, ("draft",): self.draft}
        found: dict[tuple[str, ...], Source] = {key: source for key, source in single.items() if source}
        found.update({("adapters", name): source for name, source in self.adapters.items()})
        found.update({("files", path): source for path, source in self.files.items()})
        return found


class Rollout(Section):
    canary: v.Whole = Field(1, description="How many hosts switch first, before all others.")
    batch: v.Batch = Field(
        "25%", description="How many hosts switch at once after that: a count, or a share of those that change."
    )
    soak: v.Seconds = Field(0, description="How long the first wave must keep passing the smoke check.")
    on_failure: Literal["halt", "revert"] = Field(
        "halt", description="Both stop the rollout. `revert` also rolls the finished hosts back."
    )
    before: v.Many[v.Text] = Field(
        [], description="A command on the controller before each host's switch: a shell line, or a list of words."
    )
    after: v.Many[v.Text] = Field([], description="A command like `before`, run after each host's switch.")


class Tls(Section):
    cert: SecretRef = Field(description="The certificate in PEM, followed by its chain.")
    key: SecretRef = Field(description="Its private key in PEM, with no passphrase.")


class Gateway(Section):
    state: Literal["running", "stopped", "absent"] = Field("running", description="It works as for a service.")
    listen: v.Address = Field("127.0.0.1", description="The host's address on which the gateway listens.")
    port: v.Whole = Field(4000, ge=1, le=65535, description="The port on which the gateway listens.")
    services: v.Many[v.ServiceName] | None = Field(
        None, description="The services to serve. The default is every service of the inventory that it can reach."
    )
    keys: dict[v.Name, SecretRef] = Field(
        {}, description="The clients' API keys, by name. With none, any client is let in."
    )
    tls: Tls | None = Field(None, description="Serve HTTPS instead of HTTP.")
    hold: Wait = Field(300, description="How long a request waits when no replica can take it.")
    max_body_mib: v.Whole = Field(32, ge=1, le=128, description="The largest request, in MiB.")
    image: Image | None = Field(
        None, description="Any image with `sh`, and HAProxy 3.0 or newer with Lua. The default is HAProxy's own 3.2."
    )
    drain: Wait | None = Field(
        None, description="The longest wait for requests in flight when the gateway itself stops."
    )
    ignore: v.Many[v.Name] = Field([], description="Ids of preflight checks to waive.")


class HostConfig(Section):
    store: v.HostPath | None = Field(
        None,
        description="The folder for weights and releases: `~/.local/share/hostler`, or `/var/lib/hostler` for root.",
    )
    rootful: bool = Field(False, description="Run the services as root, through sudo.")
    run_as: v.Account | None = Field(
        None,
        description="The account that owns the rootless services, reached through sudo. The default is the SSH user.",
    )
    builder: v.Line | None = Field(
        None, description="A host of the inventory that builds or pulls images for this one."
    )
    sharing: bool = Field(True, description="Serve files and images to other hosts during a run, and take theirs.")
    sharing_port: v.Whole | None = Field(
        None, ge=1, le=65535, description="The port for `sharing`. The default is any free one."
    )
    address: v.Address | None = Field(
        None, description="How other hosts reach this one. The default is the address at which SSH reaches it."
    )
    notify: SecretRef | None = Field(
        None, description="The URL to which the host posts restarts, restores, failures and recoveries."
    )
    gateway: Gateway | None = Field(None, description="Run a gateway on this host. `{}` is enough.")
    rotation_port: v.Whole = Field(
        4019, ge=1024, le=65535, description="The port on which gateways ask which servers here may get requests."
    )
    keep_releases: v.Whole = Field(2, description="How many earlier working releases `hostler prune` keeps.")
    rollout: Rollout = Field(default_factory=Rollout, description="How a change spreads over the fleet.")
    services: dict[v.ServiceName, Service] = Field({}, description="The servers of a host, by name.")
