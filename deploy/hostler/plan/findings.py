"""The ways in which a host can differ from what is declared."""

from dataclasses import dataclass
from enum import Enum, auto, unique
from typing import Literal


class Effect(Enum):
    NOTE = auto()  # No drift.
    HEALED = auto()
    ADVICE = auto()  # An apply says what to do, and succeeds.
    UNHEALED = auto()  # An apply does the rest, says what to do, and fails.
    BLOCKS = auto()  # No host is switched.
    INVALID = auto()  # Like bad config.


_NOTE, _HEALED, _ADVICE, _UNHEALED, _BLOCKS, _INVALID = Effect


@unique
class Kind(Enum):
    """Each has the side that changed, what it means for an apply, and a sentence for the manual."""

    def __init__(self, cause: Literal["config", "host"], effect: Effect, meaning: str) -> None:
        self.cause, self.effect, self.meaning = cause, effect, meaning

    def __str__(self) -> str:
        """As reports and JSON spell it."""
        return self.name.lower().replace("_", "-")

    NOT_INSTALLED = "config", _HEALED, "The service is declared, and the host does not have it."
    CONFIG_CHANGED = "config", _HEALED, "The config or a pin has changed, so a new release is due."
    SETTINGS_CHANGED = "config", _HEALED, "Only checks, deadlines or comments differ; nothing restarts."
    STATE_CHANGED = "config", _HEALED, "`state` differs from what was last applied."
    PIN_MISSING = "config", _HEALED, "`hostler.lock` has no pin for a ref."
    SECRET_CHANGED = "config", _HEALED, "A secret has another value on the controller."
    TAKEOVER = "config", _HEALED, "A hand-written unit has this name, or `replaces` names a unit or a container."
    RENAMED = "config", _HEALED, "The host has the service under another name. One switch renames it."
    UNIT_EDITED = "host", _HEALED, "The unit file was edited. The edit is moved aside."
    UNIT_MISSING = "host", _HEALED, "The unit file was deleted."
    UNIT_MODE = "host", _HEALED, "The unit file's permissions were changed."
    ENTRYPOINT_EDITED = "host", _HEALED, "The entrypoint was edited. The edit is moved aside."
    ENTRYPOINT_MISSING = "host", _HEALED, "The entrypoint was deleted."
    ENTRYPOINT_MODE = "host", _HEALED, "The entrypoint's permissions were changed."
    QUADLET_DROPIN = "host", _HEALED, "A Quadlet drop-in changes the unit. It is moved aside."
    SYSTEMD_DROPIN = "host", _HEALED, "A systemd drop-in changes the unit. It is moved aside."
    MASKED = "host", _HEALED, "The unit is masked."
    OVERRIDDEN = "host", _HEALED, "Another file of the same name overrides the unit. It is moved aside."
    NOT_RELOADED = "host", _HEALED, "systemd has not read the files as they are now."
    STOPPED = "host", _HEALED, "The service should run and is stopped."
    FAILED = "host", _HEALED, "systemd has given up on the service."
    CRASH_LOOP = "host", _HEALED, "The service keeps dying and being restarted."
    LOADING = "host", _HEALED, "The server has restarted and does not answer yet. An apply waits for it."
    RESUME_FAILED = "host", _HEALED, "A timed stop has ended, and the host could not start the service."
    PORT_SILENT = "host", _HEALED, "The container runs, and its port does not answer."
    WEDGED = "host", _HEALED, "The server gave its watchdog no token, and served no client."
    STALLED = "host", _HEALED, "The server's counters stand still, and it gives no token in `smoke.timeout`."
    RUNNING_THOUGH_STOPPED = "host", _HEALED, "The service should be stopped and runs."
    WRONG_RELEASE = "host", _HEALED, "The running container is not the installed release."
    STARTED_BY_HAND = "host", _HEALED, "A container of this name was started by hand. It is kept, renamed."
    DOCKER_REVIVED = "host", _HEALED, "A Docker container that was taken over runs again, or could. It is stopped."
    IMAGE_MISSING = "host", _HEALED, "The image or its tag was removed."
    IMAGE_RETAGGED = "host", _HEALED, "The image's tag now names another image."
    MODEL_MISSING = "host", _HEALED, "A staged file is gone."
    MODEL_TRUNCATED = "host", _HEALED, "A staged file is too short."
    MODEL_TOUCHED = "host", _HEALED, "A file's time or inode changed, so its hash has to be checked."
    MODEL_CORRUPT = "host", _HEALED, "A staged file has the wrong content."
    MODEL_REPAIRED = "host", _HEALED, "A damaged file was replaced after the server had loaded it."
    SECRET_MISSING = "host", _HEALED, "A podman secret was removed."
    SECRET_REPLACED = "host", _HEALED, "A podman secret was replaced by hand."
    SMOKE_FAILED = "host", _HEALED, "The server fails the smoke check (`--deep` only)."
    GROUP_MIXED = "host", _HEALED, "The nodes of a multi-node service were not committed in the same switch."
    GROUP_RESTART = "host", _HEALED, "A node restarts because another node of its service has to."
    PODMAN_MISSING = "host", _HEALED, "podman is not installed."
    GIT_MISSING = "host", _HEALED, "git is not installed, and a build needs it."
    INIT_MISSING = "host", _HEALED, "catatonit, podman's init, is not installed."
    LINGER_OFF = "host", _HEALED, "Linger is off, so rootless services would not start at boot."
    CDI_STALE = "host", _HEALED, "The CDI spec does not match the NVIDIA driver."
    ROTATION_SOCKET = "host", _HEALED, "The socket that answers gateways is missing or damaged."
    ROTATION_UNUSED = "config", _HEALED, "No gateway serves the host any more, so its socket is to be removed."
    WATCHDOG_CHANGED = "config", _HEALED, "`watchdog` differs from what the host has; nothing restarts."
    WATCHDOG_DAMAGED = "host", _HEALED, "A watchdog's timer is stopped, or its files were changed."
    NOTIFY_CHANGED = "config", _HEALED, "`notify` differs from what the host has; nothing restarts."
    SWITCH_UNFINISHED = "host", _HEALED, "A switch is running with no controller, or was cut off."
    CRASHING = "host", _ADVICE, "The server answers now, and has crashed again and again in the last hour."
    UNDECLARED = "config", _ADVICE, "The host has a service that the config lacks. `state: absent` removes it."
    PATH_CHANGED = "host", _UNHEALED, "A `path` changed under the running server."
    REPLICA_UNREACHED = "host", _UNHEALED, "A gateway cannot use a service that it should serve."
    PATH_MISSING = "host", _BLOCKS, "A `path` does not exist."
    PATH_CORRUPT = "host", _BLOCKS, "A `path` does not have its `sha256`."
    LOCAL_IMAGE_MISSING = "host", _BLOCKS, "The image that `local` names is not there."
    DOCKER_UNAVAILABLE = "host", _BLOCKS, "`replaces` names a container, and Docker is down or closed to the account."
    DOCKER_AUTO_REMOVE = "host", _BLOCKS, "A container in `replaces` has `--rm`, so a stop would delete it."
    DOCKER_UNIT = "config", _BLOCKS, "A unit runs a container in `replaces`, and is not named there too."
    DOCKER_LISTEN = "config", _BLOCKS, "A container in `replaces` serves other machines, and `listen` is not set."
    DOCKER_OTHER_IMAGE = (
        "config",
        _BLOCKS,
        "`local` means another image than the container in `replaces` runs.",
    )
    DOCKER_FIREWALL = "host", _BLOCKS, "Docker's firewall rules would keep other machines from the new server."
    CANNOT_RUN = "host", _BLOCKS, "The host cannot run the service as declared, as with a missing GPU."
    STORE_MISSING = "host", _BLOCKS, "The store is not there, as when its disk is not mounted."
    STORE_TAKEN = "host", _BLOCKS, "The store belongs to another host or another program."
    NOT_MOVABLE = "host", _BLOCKS, "Only root can move a file that changes the unit."
    PODMAN_UNSUPPORTED = "host", _BLOCKS, "podman is older than 4.9, or its Quadlet is missing or masked."
    CANNOT_INSTALL = "host", _BLOCKS, "A program is missing, and Hostler cannot install it there."
    SWITCH_RUNNING = "host", _BLOCKS, "Another run is switching this host."
    SWAP_SPLIT = "config", _BLOCKS, "The run would end a swap, and not all of the swapped services are selected."
    PREFLIGHT_REFUSAL = "config", _BLOCKS, "A preflight check refuses the new release."
    PREFLIGHT_WARNING = "config", _NOTE, "A preflight check warns about the new release."
    STORE_CHANGED = "config", _INVALID, "`store` was changed while a service is deployed."
    SCOPE_CHANGED = "config", _INVALID, "`rootful` was changed while a service is deployed."
    OTHER_ACCOUNT = "config", _INVALID, "Another account of the host has a service of this name."
    SECRET_UNVERIFIED = "config", _NOTE, "The controller cannot read a secret, so it was not compared."
    BRINGS_BACK = "config", _NOTE, "The change brings back a rejected release or a rotated secret."
    SERVED_NAME_CHANGES = "config", _NOTE, "A rename changes the model's name in the API, which clients ask for."
    UPGRADE_WAITING = "config", _NOTE, "This Hostler would write a newer unit. The next change brings it."
    CHANGE_WAITING = "config", _NOTE, "The config has changed for a service that `stop` or `swap` has stopped."
    STOPPED_ON_REQUEST = "host", _NOTE, "`stop` or `swap` has stopped the service. An apply leaves it so."
    STARTED_ON_REQUEST = "host", _NOTE, "`start` or `swap` runs a service that is declared stopped. An apply keeps it."
    DOCKER_ABSENT = "host", _NOTE, "The host has no Docker container of a name in `replaces`."
    DOCKER_NEIGHBOURS = "host", _NOTE, "Other Docker containers may call the one in `replaces` by its name."
    DOCKER_UNCHECKED = "host", _NOTE, "Docker cannot be asked whether a container that was taken over is still stopped."
    STORE_SHARED = "host", _NOTE, "Another host may use the store too, so `prune` leaves it alone."
    CRASHED = "host", _NOTE, "The server has crashed once in the last hour, and is back."
    BUSY = "host", _NOTE, "The server is serving clients, and did not get to Hostler's request."
    WATCHDOG_RESTARTED = "host", _NOTE, "The watchdog has restarted the server in the last day."
    WATCHDOG_BLIND = "host", _NOTE, "The watchdog cannot judge the server, and leaves it alone."
    NOTIFY_FAILING = "host", _NOTE, "The `notify` URL did not accept the latest event."
    UNREPORTED_SWITCH = "host", _NOTE, "A switch ended with no controller watching."


@dataclass(frozen=True)
class Finding:
    service: str | None
    kind: Kind
    detail: str
    diff: str = ""
    # For people, where `detail` is not plain by itself. JSON and stored reasons keep `detail`.
    plainly: str = ""

    @property
    def words(self) -> str:
        return self.plainly or self.detail

    @property
    def effect(self) -> Effect:
        return self.kind.effect
