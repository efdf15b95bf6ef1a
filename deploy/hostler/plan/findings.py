"""The ways in which a host can differ from what is declared."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal


class Effect(Enum):
    NOTE = auto()  # No drift.
    HEALED = auto()
    ADVICE = auto()  # An apply says what to do, and succeeds.
    UNHEALED = auto()  # An apply does the rest, says what to do, and fails.
    BLOCKS = auto()  # No host is switched.
    INVALID = auto()  # Like bad config.


@dataclass(frozen=True)
class Kind:
    # Which side has changed.
    cause: Literal["config", "host"]
    effect: Effect
    meaning: str


_HEALED = Effect.HEALED
KINDS = {
    "not-installed": Kind("config", _HEALED, "The service is declared, and the host does not have it."),
    "config-changed": Kind("config", _HEALED, "The config or a pin makes another release."),
    "settings-changed": Kind("config", _HEALED, "Only checks, deadlines or comments differ; nothing restarts."),
    "state-changed": Kind("config", _HEALED, "`state` differs from what was last applied."),
    "pin-missing": Kind("config", _HEALED, "`hostler.lock` has no pin for a ref."),
    "secret-changed": Kind("config", _HEALED, "A secret has another value on the controller."),
    "takeover": Kind("config", _HEALED, "A hand-written unit has this name, or is named in `replaces`."),
    "unit-edited": Kind("host", _HEALED, "The unit file was edited. The edit is moved aside."),
    "unit-missing": Kind("host", _HEALED, "The unit file was deleted."),
    "unit-mode": Kind("host", _HEALED, "The unit file has another mode."),
    "entrypoint-edited": Kind("host", _HEALED, "The entrypoint was edited. The edit is moved aside."),
    "entrypoint-missing": Kind("host", _HEALED, "The entrypoint was deleted."),
    "entrypoint-mode": Kind("host", _HEALED, "The entrypoint has another mode."),
    "quadlet-dropin": Kind("host", _HEALED, "A Quadlet drop-in changes the unit. It is moved aside."),
    "systemd-dropin": Kind("host", _HEALED, "A systemd drop-in changes the unit. It is moved aside."),
    "masked": Kind("host", _HEALED, "The unit is masked."),
    "overridden": Kind("host", _HEALED, "Another file of the same name outranks the unit. It is moved aside."),
    "not-reloaded": Kind("host", _HEALED, "systemd has not read the files as they are now."),
    "stopped": Kind("host", _HEALED, "The service should run and is stopped."),
    "failed": Kind("host", _HEALED, "systemd has given up on the service."),
    "crash-loop": Kind("host", _HEALED, "The service keeps dying and being restarted."),
    "loading": Kind("host", _HEALED, "The server has restarted and does not answer yet. An apply waits for it."),
    "port-silent": Kind("host", _HEALED, "The container runs, and its port does not answer."),
    "running-though-stopped": Kind("host", _HEALED, "The service should be stopped and runs."),
    "wrong-release": Kind("host", _HEALED, "The container is not the installed release."),
    "started-by-hand": Kind("host", _HEALED, "A container of this name was started by hand. It is kept, renamed."),
    "image-missing": Kind("host", _HEALED, "The image or its tag was removed."),
    "image-retagged": Kind("host", _HEALED, "The image's tag now names another image."),
    "model-missing": Kind("host", _HEALED, "A staged file is gone."),
    "model-truncated": Kind("host", _HEALED, "A staged file is too short."),
    "model-touched": Kind("host", _HEALED, "A file's time or inode changed, so its hash has to be checked."),
    "model-corrupt": Kind("host", _HEALED, "A staged file has the wrong content."),
    "model-repaired": Kind("host", _HEALED, "A damaged file was replaced after the server had loaded it."),
    "secret-missing": Kind("host", _HEALED, "A podman secret was removed."),
    "secret-replaced": Kind("host", _HEALED, "A podman secret was replaced by hand."),
    "smoke-failed": Kind("host", _HEALED, "The server fails the smoke check (`--deep` only)."),
    "group-mixed": Kind("host", _HEALED, "The nodes of a group were not committed in the same switch."),
    "group-restart": Kind("host", _HEALED, "A node restarts because another of its group has to."),
    "podman-missing": Kind("host", _HEALED, "podman is not installed."),
    "git-missing": Kind("host", _HEALED, "git is not installed, and a build needs it."),
    "init-missing": Kind("host", _HEALED, "catatonit, podman's init, is not installed."),
    "linger-off": Kind("host", _HEALED, "Rootless services would not start at boot."),
    "cdi-stale": Kind("host", _HEALED, "The CDI spec does not match the NVIDIA driver."),
    "switch-unfinished": Kind("host", _HEALED, "A switch is running with no controller, or was cut off."),
    "crashing": Kind(
        "host", Effect.ADVICE, "The server answers now, and has crashed again and again in the last hour."
    ),
    "undeclared": Kind("config", Effect.ADVICE, "A Hostler service that is not declared. `state: absent` removes it."),
    "path-changed": Kind("host", Effect.UNHEALED, "A `path` changed under the running server."),
    "path-missing": Kind("host", Effect.BLOCKS, "A `path` does not exist."),
    "path-corrupt": Kind("host", Effect.BLOCKS, "A `path` does not have its `sha256`."),
    "local-image-missing": Kind("host", Effect.BLOCKS, "The image that `local` names is not there."),
    "cannot-run": Kind("host", Effect.BLOCKS, "The host cannot run the service as declared, as with a missing GPU."),
    "store-missing": Kind("host", Effect.BLOCKS, "The store is not there, as when its disk is not mounted."),
    "store-taken": Kind("host", Effect.BLOCKS, "The store is another host's, or another program's."),
    "not-movable": Kind("host", Effect.BLOCKS, "Only root can move a file that changes the unit."),
    "podman-unsupported": Kind("host", Effect.BLOCKS, "podman is older than 4.9, or its Quadlet is missing or masked."),
    "cannot-install": Kind("host", Effect.BLOCKS, "A program is missing, and Hostler cannot install it there."),
    "switch-running": Kind("host", Effect.BLOCKS, "Another run is switching this host."),
    "preflight-refusal": Kind("config", Effect.BLOCKS, "A preflight check refuses the new release."),
    "preflight-warning": Kind("config", Effect.NOTE, "A preflight check warns about the new release."),
    "store-changed": Kind("config", Effect.INVALID, "`store` differs under a deployed service."),
    "scope-changed": Kind("config", Effect.INVALID, "`rootful` or the SSH user differs under a deployed service."),
    "secret-unverified": Kind("config", Effect.NOTE, "A secret cannot be resolved here, so it was not compared."),
    "brings-back": Kind("config", Effect.NOTE, "The change brings back a rejected release or a rotated secret."),
    "upgrade-waiting": Kind("config", Effect.NOTE, "This Hostler would write a newer unit. The next change brings it."),
    "store-shared": Kind("host", Effect.NOTE, "Another host may use the store too, so `prune` leaves it alone."),
    "crashed": Kind("host", Effect.NOTE, "The server has crashed once in the last hour, and is back."),
    "busy": Kind("host", Effect.NOTE, "The server works for its clients, and had no turn free for a check."),
    "unreported-switch": Kind("host", Effect.NOTE, "A switch ended with no controller watching."),
}


@dataclass(frozen=True)
class Finding:
    service: str | None
    kind: str
    detail: str
    diff: str = ""

    @property
    def effect(self) -> Effect:
        return KINDS[self.kind].effect
