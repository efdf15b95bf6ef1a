"""What a host is asked to run in a launch's rehearsal: the real entrypoint, with another end."""

import re
import shlex

from ..engines.api.launch import CACHE
from ..engines.api.rehearsal import Scene
from ..release import naming, nodes
from ..release.assembly import UNKNOWN_ID
from ..shared.rehearsal_terms import MARK, STARTED
from ..shared.types.rehearsals import RehearsalOrder
from . import named_files
from .candidate import Candidate, Staging

MISSING = f"{MARK}missing "
REACHED = f"{MARK}reached"
_LAST_STEP = re.compile(r'(?m)^exec (?="\$hostler_binary")')
_DEVICES = re.compile(r"AddDevice|--device|--gpus|--privileged|--runtime|/dev/(?!shm)")
# By these, systemd may make a folder, a file, a network or a volume just before the real start.
_PREPARATIONS = re.compile(
    r"ExecStartPre|ExecCondition|Directory'|'(Requires|Wants|BindsTo|After)|\.(network|volume|pod)\b"
)


def of(candidate: Candidate, staging: Staging) -> RehearsalOrder:
    release, engine = staging.wanted.release, candidate.engine
    own_keys = set(candidate.service.unit.get("Container", {}))
    is_incomplete = expects_more(candidate) or not staging.has_files
    return {
        "service": candidate.name,
        "unit": release["unit"].replace(UNKNOWN_ID, "unknown"),
        "tag": release["image"],
        "image": staging.image_id,
        "script": _script(candidate, staging),
        "scratch": [CACHE],
        "expects_more": is_incomplete,
        "shows_all": bool(own_keys - {"Volume", "Environment"}) and not is_incomplete,
        "seconds": engine.rehearsal.seconds,
        "memory": engine.rehearsal.memory,
    }


def name(candidate: Candidate, staging: Staging) -> str:
    """Changes with all that is known to bear on the outcome."""
    paths = [candidate.snapshot["paths"].get(path) for path in staging.wanted.release["paths"]]
    return naming.digest(of(candidate, staging), [status and status["fingerprint"] for status in paths])


def expects_more(candidate: Candidate) -> bool:
    return bool(_PREPARATIONS.search(str(candidate.service.unit)))


def scene(candidate: Candidate, staging: Staging) -> Scene:
    has_gpus = candidate.launch.gpus or _DEVICES.search(str(candidate.service.unit))
    return Scene(candidate, lacks_gpus=bool(has_gpus), lacks_files=not staging.has_files)


def is_understood(staging: Staging) -> bool:
    """A gateway's entrypoint ends otherwise, and so may a template of the user's. Neither is run."""
    return len(_LAST_STEP.findall(staging.wanted.release["entrypoint"])) == 1


def _script(candidate: Candidate, staging: Staging) -> str:
    lines = [f"echo; echo {STARTED}"]
    if not is_understood(staging):
        return lines[0]
    lines += ["hostler_rehearse() {", "set +eu", f"echo {REACHED}"]
    for number, named in enumerate(named_files.paths(candidate) if staging.has_files else ()):
        parts = " && ".join(f"[ -e {shlex.quote(part)} ]" for part in named.parts)
        lines.append(f"[ -e {shlex.quote(named.path)} ] || {{ {parts}; }} || echo {MISSING}{number}")
    lines += [candidate.engine.rehearsal.script(scene(candidate, staging)) or "", "}"]
    if not staging.has_files:
        lines.append("HOSTLER_MODEL=/ HOSTLER_DRAFT=/")
    # A node's watcher would wait for the others.
    entrypoint = staging.wanted.release["entrypoint"].replace(nodes.watcher_source(), "")
    return "\n".join([*lines, _LAST_STEP.sub("hostler_rehearse ", entrypoint)])
