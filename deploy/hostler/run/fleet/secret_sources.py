"""Reads secrets on the controller, each once. Values are never printed or stored."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import gevent.lock

from ... import engines
from ...config.api_keys import AllKeys, MadeOfKeys
from ...config.gateway_service import ENGINE_KEY, ClientKey, GatewayService
from ...config.rules import local_path
from ...config.schema import HostConfig, SecretRef, Service
from ...config.validation import KeyProblem
from ...release.secret_values import Secrets, Unresolved, references
from ...shared import key_lists

_MOST_BYTES = 100_000  # Linux refuses a longer variable.
_COMMAND_SECONDS = 120


class Resolver:
    def __init__(self, root: Path) -> None:
        self._root = root
        # A command may ask for a passphrase, which is too much for a view.
        self.runs_commands = True
        self._results: dict[str, str | Unresolved] = {}
        # Hosts are planned side by side, and a command may ask for a passphrase.
        self._turn = gevent.lock.RLock()
        # Off for a command that needs no secret, so that no password manager asks anything.
        self.may_read = True

    def of(self, service: Service) -> Secrets:
        return {variable: self._result(reference) for variable, (_, reference) in references(service).items()}

    def of_hook(self, config: HostConfig) -> str | Unresolved | None:
        """The URL of `notify`."""
        result = self._result(config.notify) if config.notify else None
        if isinstance(result, str) and not _is_web_address(result := result.strip()):
            return Unresolved("its value is no URL. Set it to one that starts with https:// or http://, in ASCII.")
        return result

    def value(self, reference: SecretRef) -> str:
        result = self._result(reference)
        if isinstance(result, Unresolved):
            raise result
        return result

    def _result(self, reference: SecretRef) -> str | Unresolved:
        key = repr(reference)
        with self._turn:
            if key not in self._results:
                try:
                    value = (
                        self._made(reference) if isinstance(reference, MadeOfKeys) else _checked(self._read(reference))
                    )
                    self._results[key] = _hashed(value) if isinstance(reference, ClientKey) else value
                except Unresolved as error:
                    self._results[key] = error
        return self._results[key]

    def _made(self, reference: MadeOfKeys) -> str:
        keys = [key for part in reference.parts for key in self._keys(part, reference.has_lists)]
        return _checked(key_lists.join(keys).encode()) if isinstance(reference, AllKeys) else keys[0]

    def _keys(self, reference: SecretRef, is_list: bool) -> list[str]:
        value = self.value(reference)
        keys = key_lists.split(value) if is_list else [value]
        if not keys:
            raise Unresolved("its value is a list with no key in it, which would leave the server open. Set a key.")
        for key in keys:
            _require_sendable(key)
        return keys

    def problems(self, service: Service) -> Iterator[KeyProblem]:
        client_keys: dict[str, tuple[str, ...]] = {}
        for key, reference in references(service).values():
            if key == ("api_key",):
                yield from self._key_problems(service)
                continue
            try:
                value = self.value(reference)
                if isinstance(service, GatewayService) and key[1].startswith(ENGINE_KEY):
                    _require_sendable(value)
                if isinstance(reference, ClientKey) and client_keys.setdefault(value, key) != key:
                    raise Unresolved("its value is that of another key, so the two could not be told apart.")
            except Unresolved as error:
                yield key, str(error)

    def _key_problems(self, service: Service) -> Iterator[KeyProblem]:
        for index, part in enumerate(service.api_keys):
            try:
                self._keys(part, engines.named(service.engine).splits_key)
            except Unresolved as error:
                yield ("api_key", index) if service.api_keys[1:] else ("api_key",), str(error)

    def _read(self, reference: SecretRef) -> bytes:
        if not self.may_read:
            raise Unresolved("this command reads no secret.")
        if reference.env:
            if reference.env not in os.environ:
                raise Unresolved(f"the variable {reference.env} is not set. Export it before running Hostler.")
            return os.fsencode(os.environ[reference.env])
        raw = self._file(reference.file) if reference.file else self._output(reference.command or [])
        return raw.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n").removesuffix(b"\r")

    def _file(self, name: str) -> bytes:
        try:
            with open(local_path(self._root, name), "rb") as file:
                return file.read(_MOST_BYTES + 6)  # Still too long without a BOM and a CRLF.
        except OSError as error:
            raise Unresolved(f"{name} cannot be read: {error.strerror}. Check the path.") from None

    def _output(self, words: list[str]) -> bytes:
        if not self.runs_commands:
            raise Unresolved("it comes from a command, and none is run here. `hostler check` runs it.")
        argv = ["sh", "-c", *words] if len(words) == 1 else words
        advice = "Run it by hand to see why; its output is not shown here."
        try:
            done = subprocess.run(argv, cwd=self._root, capture_output=True, timeout=_COMMAND_SECONDS, check=False)
        except (OSError, IndexError):
            raise Unresolved(f"its command cannot be started. {advice}") from None
        except subprocess.TimeoutExpired:
            raise Unresolved(f"its command did not end within {_COMMAND_SECONDS} s. {advice}") from None
        if done.returncode:
            raise Unresolved(f"its command ended with exit code {done.returncode}. {advice}")
        return done.stdout


def _checked(raw: bytes) -> str:
    if not raw:
        raise Unresolved("its value is empty. Set it, or remove the key.")
    if len(raw) > _MOST_BYTES or b"\0" in raw:
        raise Unresolved(f"its value holds a NUL or over {_MOST_BYTES:,} bytes. Save it as UTF-8 text, or encode it.")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise Unresolved("its value is not UTF-8 text. Encode it, for example with base64.") from None


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_whole and text.isascii() and text.isprintable() and " " not in text


def _require_sendable(key: str) -> None:
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise Unresolved("its value cannot be sent in an HTTP header. Use printable ASCII with no space at its ends.")


def _hashed(key: str) -> str:
    _require_sendable(key)
    return hashlib.sha256(key.encode()).hexdigest()
