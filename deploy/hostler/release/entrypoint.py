"""What the entrypoint's template is given."""

import re
from collections.abc import Mapping

from . import nodes, quoting
from .command import Command

# Podman sets these in every container, so being set says nothing about the operator's wish.
_ALWAYS_SET = ("HOME", "PATH", "TERM", "HOSTNAME", "container")


def values(name: str, command: Command, image_env: Mapping[str, str]) -> dict[str, object]:
    container = command.launch.service.unit.get("Container", {})
    unit_lines = " ".join([*container.get("Environment", []), *container.get("PodmanArgs", [])])
    set_in_unit = set(re.findall(r"""(?:^|[\s"'=])([A-Za-z_]\w*)(?==)""", unit_lines))
    # Sorted, so that moving a variable between files restarts nothing.
    env = dict(sorted(command.env.items()))
    own = {variable: value for variable, value in env.items() if variable not in set_in_unit}
    launch = command.launch
    texts = [
        *command.launcher,
        *command.argv,
        *command.env.values(),
        *(image_env.get(variable, "") for variable in own),
    ]
    return {
        "name": name,
        "dialect": launch.dialect,
        "binary": command.binary or "(the image's command)",
        "model": launch.model,
        "draft": launch.draft,
        "launcher": command.launcher,
        "rows": command.rows,
        "tether": {"source": nodes.watcher_source(), "words": nodes.watcher_words(launch.node)}
        if launch.node
        else None,
        "env": env,
        "forced": [variable for variable in own if variable in _ALWAYS_SET],
        "from_image": {
            variable: image_env[variable]
            for variable, value in own.items()
            if image_env.get(variable, value) != value and variable not in _ALWAYS_SET
        },
        "has_odd_text": not all(quoting.is_plain(text) for text in texts if text),
    }
