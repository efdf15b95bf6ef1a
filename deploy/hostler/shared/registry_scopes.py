"""Which entries of podman's and docker's settings are about an image."""

from __future__ import annotations

import re
from collections.abc import Iterable


def as_podman_names(reference: str) -> str:
    """Podman writes out Docker Hub's short forms before it looks at any rule."""
    return re.sub(
        r"^(index\.)?docker\.io/", "docker.io/library/" if reference.count("/") == 1 else "docker.io/", reference
    )


def namespaces(name: str) -> list[str]:
    """`a/b/c`, `a/b` and `a`."""
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 0, -1)]


def of_policy(reference: str) -> list[str]:
    """The scopes of policy.json that cover NAME@DIGEST, the narrowest first."""
    names = namespaces(reference.partition("@")[0])
    labels = names[-1].partition(":")[0].split(".")
    return [reference, *names, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels)))]


def longest_prefix(prefixes: Iterable[str], name: str) -> str | None:
    """The one table of registries.conf that counts for this name."""

    def covers(prefix: str) -> bool:
        start = f"[^/]*{re.escape(prefix[1:])}" if prefix.startswith("*.") else re.escape(prefix)
        return bool(re.match(f"{start}($|[:/@])", name))

    return max(filter(covers, prefixes), key=len, default=None)
