"""Reads from a container registry, with the logins that the controller has."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..errors import HostlerError, Invalid
from .errors import Gone

if TYPE_CHECKING:
    from requests import Response

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
)
# What an image calls each processor, by the name that the kernel gives it.
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_DOCKER_HUB = "docker.io"
_SECONDS = 30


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
        self._registry, self._name, _ = split(reference)
        server = f"registry-1.{self._registry}" if self._registry == _DOCKER_HUB else self._registry
        self.url = f"https://{server}/v2/{self._name}"

    def manifest(self, version: str, advice: str = "Check the connection.") -> bytes:
        """`version` is a tag or a digest."""
        import requests

        registry, shown = self._registry, f"{self._name}{'@' if ':' in version else ':'}{version}"
        try:
            reply = self.get(f"{self.url}/manifests/{version}", {"Accept": _MANIFESTS})
            content = reply.content
        except requests.RequestException as error:
            raise HostlerError(
                f"The controller cannot ask {registry} for {shown} ({type(error).__name__}). {advice}"
            ) from None
        if reply.status_code in (401, 403, 404):
            raise (Gone if reply.status_code == 404 else Invalid)(
                f"{registry} has no {shown} that you may read. Check it, or `podman login {registry}`."
            )
        if reply.status_code != 200 or b"schemaVersion" not in content:
            raise HostlerError(f"{registry} answered {reply.status_code} and no manifest for {shown}. Try again.")
        return content

    def get(self, url: str, headers: dict[str, str]) -> "Response":
        """Each request gets a token of its own, because a token can expire while one layer downloads."""
        import requests

        reply = requests.get(url, headers=headers, stream=True, timeout=_SECONDS)
        if reply.status_code != 401 or urlsplit(reply.url).netloc != urlsplit(url).netloc:
            return reply
        reply.close()
        login, demand = _login(self._registry), reply.headers.get("WWW-Authenticate", "")
        if demand.lower().startswith("bearer"):
            challenge = dict(re.findall(r'(\w+)="([^"]*)"', demand))
            realm = challenge.get("realm", "")
            query = {"service": challenge.get("service"), "scope": f"repository:{self._name}:pull"}
            trusted = login if realm.startswith("https://") else {}
            grant = requests.get(realm, params=query, headers=trusted, timeout=_SECONDS).json()
            login = {"Authorization": f"Bearer {grant.get('token') or grant.get('access_token')}"}
        return requests.get(url, headers=headers | login, stream=True, timeout=_SECONDS)


def _login(registry: str) -> dict[str, str]:
    """What `podman login` or `docker login` stored on the controller."""
    files = [
        os.environ.get("REGISTRY_AUTH_FILE", ""),
        f"{os.environ.get('XDG_RUNTIME_DIR', '')}/containers/auth.json",
        "~/.config/containers/auth.json",
        "~/.docker/config.json",
    ]
    names = [registry, f"https://index.{registry}/v1/"]
    for file in files:
        try:
            logins = json.loads(Path(file).expanduser().read_bytes())["auths"]
            return {"Authorization": f"Basic {next(logins[name]['auth'] for name in names if name in logins)}"}
        except (OSError, ValueError, KeyError, StopIteration):
            continue
    return {}
