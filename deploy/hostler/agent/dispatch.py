"""What a call's process and a job's have in common: how they start, and how they carry out an action."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..shared import actions, protocol
from ..shared.failure import Failure
from .state import layout
from .system import own_code

if TYPE_CHECKING:
    from ..shared.types.messages import Reply
    from ..shared.types.progress import Progress


def set_up_process(sources: dict[str, str]) -> None:
    own_code.SOURCES.update(sources)
    os.umask(0o022)
    os.chdir("/")
    os.environ["PATH"] = os.environ.get("PATH", "") + ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    os.environ["LC_ALL"] = "C.UTF-8"
    if layout.ROOTFUL:
        os.environ.pop("XDG_RUNTIME_DIR", None)
    elif os.path.isdir(layout.RUNTIME):
        os.environ["XDG_RUNTIME_DIR"] = layout.RUNTIME


def perform(name: str, request: Any, progress: Progress) -> Iterator[Reply]:
    """The action's results, and its error if it ends with one."""
    try:
        action = actions.BY_NAME.get(name)
        if action is None:
            raise Failure(f"{name} is not an action of Hostler's.")
        __import__(action.module, globals(), level=1)
        assert action.function is not None
        if isinstance(action, (protocol.Feed, protocol.Tunnel)):
            for result in action.function(request, progress):
                yield {"result": result}
        else:
            yield {"result": action.function(request, progress)}
        if isinstance(action, protocol.Feed):
            yield {"end": True}
    except Exception as error:
        failure = Failure.of(error)
        yield {"error": failure.message, "kind": failure.kind, "log": failure.log}
