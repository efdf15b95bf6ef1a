"""The keys under which a host keeps what preflight has learnt. Each, or its fact, names its content."""

from typing import Any

from ..engines.api.engine import Engine
from ..shared import store_paths
from ..shared.types.hosts import Snapshot
from ..shared.types.images import Build
from ..shared.types.models import ModelFacts
from . import naming
from .mounts import Mount

# Raise this when the facts change in shape or meaning, so that they are gathered again.
_VERSION = 2
_PREVIEW = "preview "


def model_key(mount: Mount, snapshot: Snapshot) -> str | None:
    """None for what is no model, is not pinned, or does not exist."""
    if mount.key[0] == "files":
        return None
    if mount.watched_path:
        path = store_paths.expand_home(mount.watched_path, snapshot["home"])
        fingerprint = snapshot["paths"].get(path, {"fingerprint": None})["fingerprint"]
        return fingerprint and f"path {naming.digest(_VERSION, path, mount.source.path, fingerprint)}"
    return mount.tree and f"model {mount.tree} {naming.digest(_VERSION, mount.entry)}"


def model(mount: Mount | None, snapshot: Snapshot) -> ModelFacts | None:
    key, known = (mount and model_key(mount, snapshot)) or "", snapshot["preflight_facts"]
    found: ModelFacts | None = known.get(key) or known.get(preview_key(key)) or None
    return found


def preview_key(key: str) -> str:
    """For facts from bytes whose hash has not been checked."""
    return _PREVIEW + key


def lasts(key: str, answer: Any) -> bool:
    """Whether a host may keep it. A defect may be mended in a way that the key does not show."""
    return not key.startswith(_PREVIEW) and not (isinstance(answer, dict) and answer.get("defects"))


def source_key(build: Build, engine: Engine) -> str:
    made_of = naming.digest(_VERSION, build["patches"], build["files"], engine.source_searches)
    return f"source {build['commit']} {made_of}"


def rehearsal_key(service: str) -> str:
    """Only the last is kept, and it says itself what it was a rehearsal of."""
    return f"rehearsal {service}"


def builder_key(service: str) -> str:
    """The podman of the service's builder. Never kept."""
    return f"builder {service}"


def reach_key(service: str) -> str:
    """Never kept: firewalls change."""
    return f"reach {service}"


def access_key(service: str) -> str:
    """Never kept: groups and drivers change."""
    return f"access {service}"
