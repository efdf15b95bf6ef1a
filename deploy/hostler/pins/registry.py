"""Reads from a container registry, with the logins that the controller has."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ..errors import HostlerError, Invalid
from .errors import Gone

if TYPE_CHECKING:
    from requests import Response

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
)
_DOCKER_HUB = "docker.io"


def split(reference: str) -> tuple[str, str, str]:
    """Registry, repository and tag. A short name means Docker Hub."""
    name = reference.partition("@")[0]
    first, slash, rest = name.partition("/")
    registry, path = (
        (first, rest) if slash and (re.search(r"[.:]", first) or first == "localhost") else (_DOCKER_HUB, name)
    )
    repository, _, tag = path.partition(":")
    if registry == _DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return registry, repository, tag or "latest"


def resolve(reference: str) -> str:
    """The digest of a tag, covering every architecture."""
    advice = "Check the name and the connection, or give the digest: NAME@sha256:..."
    return digest_of(Repository(reference).manifest(split(reference)[2], advice))


def digest_of(manifest: bytes) -> str:
    return f"sha256:{hashlib.sha256(manifest).hexdigest()}"


class Repository:
    def __init__(self, reference: str) -> None:
        # Here, so that a run that has all of its pins imports no HTTP library.
        from .registry_client import Client

        self._registry, self._name, _ = split(reference)
        server = f"registry-1.{self._registry}" if self._registry == _DOCKER_HUB else self._registry
        self.client = Client(self._registry, server, self._name)

    def manifest(
        self,
        version: str,
        advice: str = "Check the connection.",
        insist: "Callable[[Callable[[], Response]], Response]" = lambda ask: ask(),
    ) -> bytes:
        """`version` is a tag or a digest. `insist` may repeat the request."""
        import requests

        registry, shown = self._registry, f"{self._name}{'@' if ':' in version else ':'}{version}"
        try:
            reply = insist(partial(self.client.get, f"manifests/{version}", {"Accept": _MANIFESTS}))
            content = reply.content
        except requests.RequestException as error:
            if isinstance(error, requests.exceptions.SSLError):
                advice = (
                    f"A private CA goes in ~/.config/containers/certs.d/{registry}/ca.crt, and a registry with no "
                    f"TLS needs `insecure = true` in registries.conf. {advice}"
                )
            cause = f"The controller cannot ask {registry} for {shown} ({type(error).__name__})."
            raise HostlerError(self._explained(cause, advice)) from None
        if reply.status_code in (401, 403, 404):
            cause = f"{registry} has no {shown} that you may read."
            kind = Gone if reply.status_code == 404 else Invalid
            raise kind(self._explained(cause, f"Check it, or `podman login {registry}`."))
        if reply.status_code != 200 or b"schemaVersion" not in content:
            raise HostlerError(f"{registry} answered {reply.status_code} and no manifest for {shown}. Try again.")
        # Whoever can change the manifest of a tag chooses the image.
        is_in_clear = any(hop.url.startswith("http:") for hop in (*reply.history, reply))
        if is_in_clear and ":" not in version and not self.client.may_be_insecure:
            raise HostlerError(
                f"{registry} redirects {shown} to plain HTTP. Have that corrected, mark it `insecure = true` in "
                "registries.conf, or give the digest: NAME@sha256:..."
            )
        return content

    def _explained(self, cause: str, advice: str) -> str:
        return " ".join([cause, *self.client.problems, advice])
