"""The logins that the controller's podman and docker would use for a repository."""

import base64
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from ..shared import registry_scopes
from .registry_settings import LOGIN_FILES, Settings, config_home, read

# A helper gives this as the user's name when the secret is an identity token.
_TOKEN_USER = "<token>"
# Docker keeps Docker Hub's login under a URL, and podman under docker.io.
_DOCKER_HUB_URL = "https://index.docker.io/v1/"
_DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")


@dataclass(frozen=True)
class Login:
    # The file or helper that has it.
    place: str = field(compare=False)
    # USER:PASSWORD
    basic: bytes = field(default=b"", repr=False)
    # What a token server takes in place of a password.
    identity_token: str = field(default="", repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Basic {base64.b64encode(self.basic).decode()}"} if self.basic else {}


class _Entry(BaseModel):
    auth: str | None = None
    username: str | None = None
    password: str | None = None
    identitytoken: str | None = None


class _LoginFile(BaseModel):
    auths: dict[str, _Entry] | None = None
    credHelpers: dict[str, str] | None = None
    credsStore: str | None = None


def find(settings: Settings) -> Iterator[Login]:
    """Podman's first, and each only once. A helper is run only when the logins before it have been refused."""
    seen = set()
    # Docker reads its file even where podman is told to use only helpers.
    sources = settings.helpers if LOGIN_FILES in settings.helpers else [*settings.helpers, LOGIN_FILES]
    for source in sources:
        for login in _in_files(settings) if source == LOGIN_FILES else _from_helper(source, settings):
            if login not in seen:
                seen.add(login)
                yield login


def _files() -> list[Path]:
    named, runtime = os.environ.get("REGISTRY_AUTH_FILE"), os.environ.get("XDG_RUNTIME_DIR")
    paths = [
        *([Path(named)] if named else []),
        Path(f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json"),
        config_home() / "containers/auth.json",
        Path.home() / ".config/containers/auth.json",
        Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json"),
    ]
    return list(dict.fromkeys(paths))


def _in_files(settings: Settings) -> Iterator[Login]:
    for path in _files():
        if file := read(path, _LoginFile.model_validate_json, settings.problems):
            helpers = {_scope(key): helper for key, helper in (file.credHelpers or {}).items()}
            if helper := helpers.get(_scope(settings.registry), file.credsStore):
                yield from _from_helper(helper, settings)
            for scope in registry_scopes.namespaces(_scope(settings.name)):
                for key, entry in (file.auths or {}).items():
                    if _scope(key) == scope:
                        yield from _decoded(entry, path, settings)


def _scope(key: str) -> str:
    """A key that is a URL, or that ends in a slash, is about the whole registry, whatever its path."""
    bare = key.removeprefix("https://").removeprefix("http://")
    registry, slash, path = bare.partition("/")
    registry = "docker.io" if registry in _DOCKER_HUB_ALIASES else registry
    return registry + slash + path if bare == key and not key.endswith("/") else registry


def _decoded(entry: _Entry, path: Path, settings: Settings) -> Iterator[Login]:
    try:
        basic = base64.b64decode(entry.auth or "").rstrip(b"\0")
    except ValueError:
        settings.problems.append(f"The login for {settings.registry} in {path} is not base64.")
        return
    if entry.password and not basic:
        basic = f"{entry.username or ''}:{entry.password}".encode()
    # Docker leaves an empty entry where a helper has the login.
    if basic or entry.identitytoken:
        yield Login(str(path), basic, entry.identitytoken or "")


def _from_helper(helper: str, settings: Settings) -> Iterator[Login]:
    from docker import credentials

    program = f"docker-credential-{helper}"
    if not shutil.which(program):
        settings.problems.append(f"The credential helper {program} is not on the PATH.")
        return
    hub_names = ["docker.io", _DOCKER_HUB_URL] if _scope(settings.registry) == "docker.io" else []
    for server in dict.fromkeys([settings.registry, *hub_names]):
        try:
            answer = credentials.Store(helper).get(server)  # type: ignore[no-untyped-call]
            user, secret = str(answer["Username"]), str(answer["Secret"])
        except credentials.CredentialsNotFound:
            continue
        except (credentials.StoreError, ValueError, KeyError, TypeError):
            # What it printed may hold the secret.
            settings.problems.append(f"A credential helper failed; `echo {server} | {program} get` shows why.")
            continue
        if user == _TOKEN_USER:
            yield Login(program, identity_token=secret)
        else:
            yield Login(program, f"{user}:{secret}".encode())
