"""Everything that a host can be asked to do, each with the type of its request and of its result.

mypy checks the controller's calls and the host's handlers against this table, and a host runs nothing else.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .protocol import Action, Call, Feed, Job, Tunnel, Upload

if TYPE_CHECKING:
    from .types.admission import AdmissionQuestion
    from .types.files import (
        Delivery,
        FilePiece,
        FileTail,
        FolderQuestion,
        FolderStatus,
        Offer,
        Placement,
        TreeJob,
        WantedFile,
    )
    from .types.gateways import GatewayStatus
    from .types.hosts import (
        DeviceAccess,
        LeftForRoot,
        LogLine,
        LogRequest,
        Overview,
        RootWork,
        ShellRequest,
        Snapshot,
        SnapshotRequest,
    )
    from .types.images import (
        ImageArchive,
        ImageInStore,
        ImageJob,
        ImageLayers,
        ImageName,
        ImageOrder,
        ImageParts,
        ImageRecord,
        SourceFacts,
        SourceQuestion,
    )
    from .types.measurements import BenchReport, BenchRequest
    from .types.messages import JobCall
    from .types.models import ModelFacts, MountedModel, StoredModel
    from .types.network import Endpoint, HeldPorts, Look, PortsToHold, WatchRequest
    from .types.pruning import Claim, Footprint, FootprintRequest, PruneAnswer, PruneRequest, UninstallRequest
    from .types.rehearsals import RehearsalOrder, RehearsalReport
    from .types.releases import Checks, Gpu, ProofReport, ProofRequest, Release
    from .types.samples import FollowRequest, Sample, SampleRequest
    from .types.sources import Holdings, MirrorQuestion, SourceParts
    from .types.sweeps import KeptSweep, SweepReport, SweepRequest
    from .types.switches import GateSignal, Outcome, Past, SwitchRequest
    from .types.watchdogs import WatchOrder

# Looking at a host
TAKE_SNAPSHOT: Call[SnapshotRequest, Snapshot] = Call("observe.snapshot", "take")
READ_OVERVIEW: Call[list[str], dict[str, Overview]] = Call("observe.overview", "read")
READ_GPUS: Call[None, list[Gpu]] = Call("system.gpus", "read")
FIND_PRESENT_NAMES: Call[list[str], list[str]] = Call("observe.overview", "present_names")
TAKE_SAMPLE: Call[SampleRequest, Sample] = Call("observe.sampling", "take")
FOLLOW_SAMPLES: Feed[FollowRequest, Sample] = Feed("observe.sampling", "follow")
READ_HISTORY: Call[list[str], dict[str, Past]] = Call("state.history", "read")
READ_LOGS: Feed[LogRequest, LogLine] = Feed("observe.logs", "read")
EXPLAIN_NO_LOGS: Call[str, str] = Call("observe.logs", "explain_silence")
REVEAL_SECRET: Call[str, str | None] = Call("runtime.secrets", "reveal")
REVEAL_ALL_SECRETS: Call[None, list[str]] = Call("runtime.secrets", "reveal_all")
WATCH_HEADWAY: Feed[WatchRequest, Look] = Feed("observe.headway", "follow")
FIND_WEDGE: Call[Checks, bool] = Call("observe.life_signs", "find_wedge")
PROVE_RUNNING: Call[ProofRequest, ProofReport] = Call("switch.holding", "prove_running")
BENCH: Call[BenchRequest, BenchReport] = Call("measuring.benching", "run")

# Setting it up
SET_UP_AS_USER: Call[str, LeftForRoot] = Call("runtime.setup", "without_root")
SET_UP_AS_ROOT: Call[RootWork, None] = Call("runtime.setup", "as_root")
FINISH_SETUP: Call[None, None] = Call("runtime.setup", "finish")
AWAIT_SYSTEMD: Call[None, None] = Call("runtime.setup", "await_systemd")
SET_UP_WATCHDOGS: Call[WatchOrder, None] = Call("watchdog.installing", "set_up")

# Gateways
SET_UP_ROTATION: Call[str | None, None] = Call("runtime.rotation", "set_up")
READ_GATEWAY: Call[None, GatewayStatus | None] = Call("observe.gateway_status", "read")

# Facts for preflight
TRY_DEVICES: Call[list[str], DeviceAccess | None] = Call("runtime.devices", "access")
EXAMINE_IMAGE: Call[ImageOrder, ImageRecord | None] = Call("images.providing", "examine")
READ_SOURCE: Call[SourceQuestion, SourceFacts] = Call("images.source_facts", "gather")
READ_SOURCE_AS_JOB: Job[SourceQuestion, SourceFacts] = Job("images.source_facts", "gather_as_job")
READ_STORED_MODEL: Call[StoredModel, ModelFacts] = Call("observe.model_reading", "of_stored")
READ_MOUNTED_MODEL: Call[MountedModel, ModelFacts] = Call("observe.model_reading", "of_mounted")
READ_FILE_PIECE: Call[FilePiece, str] = Call("observe.model_reading", "piece")
HOLD_PORTS: Tunnel[PortsToHold, HeldPorts] = Tunnel("tunnels.node_links", "listen")
TRY_ENDPOINTS: Call[list[Endpoint], list[str | None]] = Call("tunnels.node_links", "attempt")
REHEARSE_LAUNCH: Call[RehearsalOrder, RehearsalReport] = Call("rehearsal.rehearsing", "rehearse")
KEEP_PREFLIGHT_FACTS: Call[dict[str, Any], None] = Call("state.preflight_facts", "keep")

# Images
PROVIDE_IMAGE: Job[ImageJob, None] = Job("images.providing", "provide")
FIND_IMAGE_OBJECTION: Call[AdmissionQuestion, str | None] = Call("images.admission", "find_objection")
EXPORT_IMAGE: Job[ImageInStore, WantedFile] = Job("images.archives", "export")
LOAD_IMAGE: Job[ImageArchive, str | None] = Job("images.archives", "load")
EXPECT_IMAGE_PARTS: Call[ImageParts, list[str]] = Call("images.archives", "expect")
ASSEMBLE_IMAGE: Job[ImageLayers, None] = Job("images.archives", "assemble")
READ_MIRROR: Call[MirrorQuestion, Holdings] = Call("images.sources", "read_mirror")
TAKE_SOURCE: Job[SourceParts, None] = Job("images.sources", "take")
NAME_IMAGE: Call[ImageName, None] = Call("images.providing", "give_name")
REMOVE_IMAGE_PARTS: Call[ImageInStore, None] = Call("images.archives", "remove")

# Files
STAGE_TREE: Job[TreeJob, dict[str, str]] = Job("store.staging", "stage")
VERIFY_PATHS: Job[dict[str, str], None] = Job("store.staging", "verify_paths")
COMPARE_FOLDER: Call[FolderQuestion, FolderStatus] = Call("store.placing", "compare")
PLACE_FILES: Job[Placement, None] = Job("store.placing", "place")
MEASURE_DELIVERY: Call[Delivery, list[int]] = Call("store.blobs", "arrived")
RECEIVE_FILES: Upload[Delivery, None] = Upload("store.blobs", "receive")
SHARE_FILES: Job[Offer, None] = Job("store.sharing", "serve")
STOP_SHARING: Call[str, None] = Call("store.sharing", "stop")
SEND_FILES: Tunnel[list[FileTail], None] = Tunnel("store.sharing", "read_out")
STAKE_CLAIM: Call[Claim, None] = Call("store.claims", "stake")
PRUNE: Call[PruneRequest, PruneAnswer] = Call("prune.pruning", "run")
LIST_FOOTPRINT: Call[FootprintRequest, Footprint] = Call("prune.footprint", "describe")
# Its result is what is left.
UNINSTALL: Call[UninstallRequest, Footprint] = Call("prune.uninstalling", "run")

# Switching
WRITE_UNITS: Call[list[Release], None] = Call("state.prepared", "write")
VET_SWITCH: Call[SwitchRequest, None] = Call("switch.switching", "vet")
SWITCH: Job[SwitchRequest, list[Outcome]] = Job("switch.switching", "run")
SIGNAL_GATE: Call[GateSignal, None] = Call("switch.gates", "tell")
RECOVER: Job[str, None] = Job("switch.recovery", "recover")
RESUME: Job[str, None] = Job("switch.switching", "resume")
READ_OUTCOMES: Call[str, list[Outcome]] = Call("switch.recovery", "outcomes_of")
READ_RUNNING_RELEASES: Call[list[str], dict[str, str | None]] = Call("switch.recovery", "serving")
ACKNOWLEDGE: Call[list[str], None] = Call("switch.recovery", "acknowledge")

# Trying variants
SWEEP: Job[SweepRequest, SweepReport] = Job("switch.sweeping", "run")
READ_SWEEP: Call[None, KeptSweep | None] = Call("state.sweeps", "read")
FORGET_SWEEP: Call[str, None] = Call("state.sweeps", "forget")

# The connection itself
PING: Call[None, None] = Call("tunnels.to_port", "ping")
CONNECT_TO_PORT: Tunnel[Endpoint, None] = Tunnel("tunnels.to_port", "connect")
CONNECT_TO_PODMAN: Tunnel[None, None] = Tunnel("tunnels.to_podman", "dial")
OPEN_SHELL: Tunnel[ShellRequest, None] = Tunnel("tunnels.to_container", "enter")
# Its result is that of the job.
ATTEND_JOB: Tunnel[JobCall, Any] = Tunnel("system.jobs", "attend")

BY_NAME: dict[str, Action[Any, Any]] = {each.name: each for each in globals().values() if isinstance(each, Action)}
