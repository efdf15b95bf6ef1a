"""Holds an image that comes from another host, or from the controller, to the rules that a pull would meet.

Podman knows such an image only as a local file, so it applies no rule that names the registry.
"""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from ...shared import actions, commands, registry_scopes
from ...shared.failure import Failure

if TYPE_CHECKING:
    from ...shared.types.admission import AdmissionQuestion
    from ...shared.types.progress import Progress


def layers_folder(store: str, tag: str) -> str:
    """Where podman reads the layers that the controller sent."""
    return f"{store}/builds/{tag.rpartition(':')[2]}"


@actions.FIND_IMAGE_OBJECTION.handler
def find_objection(question: AdmissionQuestion, progress: Progress) -> str | None:
    """None if the image may come that way. Podman is asked for its settings, as their places differ by version."""
    try:
        policy = json.loads(commands.run(["podman", "image", "trust", "show", "--raw"]))
        registries = json.loads(commands.run(["podman", "info", "--format={{json .Registries}}"])) or {}
        return objection(question, policy, registries)
    except (Failure, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failure(
            "This host's policy for images cannot be read, so it is given no image. "
            "`podman image trust show` and `podman info` there say what to correct.",
            error.log if isinstance(error, Failure) else [repr(error)],
        ) from None


def objection(question: AdmissionQuestion, policy: dict[str, Any], registries: dict[str, Any]) -> str | None:
    if question["pull"]:
        reference = registry_scopes.as_podman_names(question["pull"])
        name = reference.partition("@")[0]
        if prefix := _blocking_prefix(registries, name):
            return f"This host's registries.conf blocks {prefix}."
        if demands := _demands(policy, "docker", registry_scopes.of_policy(reference)):
            if "reject" in demands:
                return f"This host's policy.json rejects {name}."
            return f"This host's policy.json wants a signature on {name}, which podman checks only as it pulls."
    transport = question["transport"]
    folder = os.path.realpath(layers_folder(question["store"], question["tag"]))
    if _demands(policy, transport, registry_scopes.namespaces(folder) if transport == "dir" else []):
        return f"This host's policy.json takes no unsigned image by the transport `{transport}`."
    return None


def _demands(policy: dict[str, Any], transport: str, scopes: list[str]) -> set[str]:
    """The narrowest scope counts alone. A type of rule that is unknown here is a demand too."""
    by_scope = (policy.get("transports") or {}).get(transport) or {}
    rules = next((by_scope[scope] for scope in [*scopes, ""] if scope in by_scope), policy["default"])
    return {rule["type"] for rule in rules or [{"type": "reject"}]} - {"insecureAcceptAnything"}


def _blocking_prefix(registries: dict[str, Any], name: str) -> str | None:
    """A table may send the pull to another location, which may be blocked in turn."""
    tables = {prefix: table for prefix, table in registries.items() if isinstance(table, dict)}
    prefixes = [own := registry_scopes.longest_prefix(tables, name)]
    if own and (location := tables[own]["Location"]):
        rest = name[name.index(own.lstrip("*")) + len(own.lstrip("*")) :]
        prefixes.append(registry_scopes.longest_prefix(tables, location + rest))
    return next((prefix for prefix in prefixes if prefix and tables[prefix]["Blocked"]), None)
