"""Whether a host's podman lets an image in that it did not pull itself."""

from __future__ import annotations

from typing import Literal, TypedDict

# Podman's names for an archive from another host, and for layers from the controller.
Transport = Literal["docker-archive", "dir"]


class AdmissionQuestion(TypedDict):
    store: str
    tag: str
    # NAME@DIGEST, or None for an image that was built.
    pull: str | None
    transport: Transport
