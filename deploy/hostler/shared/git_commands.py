"""Runs git, with the user's config where it reaches out or reads their repository, and with none anywhere else."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from typing import IO, Any, Callable

from . import commands
from .failure import Failure

# Each would point git at another repository, or change what a name means. A hook that runs Hostler sets several.
_INHERITED = (
    "DIR", "WORK_TREE", "COMMON_DIR", "INDEX_FILE", "INDEX_VERSION", "OBJECT_DIRECTORY", "QUARANTINE_PATH", "CONFIG",
    "ALTERNATE_OBJECT_DIRECTORIES", "NAMESPACE", "SHALLOW_FILE", "GRAFT_FILE", "TEMPLATE_DIR", "ATTR_SOURCE",
    "DEFAULT_HASH", "LITERAL_PATHSPECS", "GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS",
)  # fmt: skip
# For logins, proxies, `insteadOf` and ignored files.
AS_USER: dict[str, str | None] = {
    **{f"GIT_{name}": None for name in _INHERITED},
    "GIT_TERMINAL_PROMPT": "0",
    # The kind of a failure is read from git's English words.
    "LC_ALL": "C",
    # No transport through which a submodule's URL could run a command.
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    # The git inside a build may be too old for reftable.
    "GIT_DEFAULT_REF_FORMAT": "files",
}
# A commit must give the same files on every host, whatever its line endings, filters and templates are set to.
UNCONFIGURED: dict[str, str | None] = {
    **AS_USER,
    **dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"]),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}
_SECONDS = 3600


def settings(values: Mapping[str, str]) -> list[str]:
    return [word for name, value in values.items() for word in ("-c", f"{name}={value}")]


# By default git syncs neither a ref nor the loose objects of a small fetch. Before 2.36 it can only sync packs.
PROGRAM = ["git", *settings({"core.hooksPath": os.devnull, "core.fsync": "all", "fetch.unpackLimit": "1"})]


class Git:
    """git, with the options that go before its verb. Names that are not UTF-8 pass through unchanged."""

    def __init__(self, *options: str, env: Mapping[str, str | None] = UNCONFIGURED) -> None:
        self._options, self._env = options, env

    def having(self, *options: str, **variables: str) -> Git:
        return Git(*self._options, *options, env={**self._env, **variables})

    def run(
        self,
        *words: str,
        stdin: str | bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
        ok: tuple[int, ...] = (0,),
    ) -> str:
        argv = [*PROGRAM, *self._options, *words]
        given: dict[str, Any] = {"input": os.fsencode(stdin)} if isinstance(stdin, (str, bytes)) else {"stdin": stdin}
        try:
            done = subprocess.run(
                argv,
                **given,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=commands.environment(self._env),
                timeout=_SECONDS,
                check=False,
            )
        except FileNotFoundError:
            raise Failure("git is not installed. Install it.") from None
        except subprocess.TimeoutExpired:
            raise Failure(f"`git {words[0]}` did not finish within {_SECONDS} s.") from None
        if done.returncode not in ok:
            raise commands.failed(["git", *words], done.returncode, done.stderr.decode(errors="replace").splitlines())
        return os.fsdecode(done.stdout or b"")

    def line(self, *words: str, stdin: str = "") -> str:
        return self.run(*words, stdin=stdin).removesuffix("\n")

    def records(self, *words: str, stdin: str = "", ok: tuple[int, ...] = (0,)) -> list[str]:
        """For a verb that was given -z."""
        return self.run(*words, stdin=stdin, ok=ok).split("\0")[:-1]

    def answer(self, *words: str) -> str | None:
        """For a verb that fails to say no."""
        try:
            return self.line(*words)
        except Failure:
            return None

    def stream(self, *words: str, on_line: Callable[[str], None]) -> None:
        commands.stream([*PROGRAM, *self._options, *words], on_line, self._env)

    def config(self, *source: str) -> dict[str, str]:
        """A key with no value is true."""
        entries = (entry.partition("\n") for entry in self.records("config", *source, "--list", "-z"))
        return {key: value if has_value else "true" for key, has_value, value in entries}

    def present(self, objects: list[str]) -> list[str]:
        """Those of the objects that the repository has."""
        listing = self.run("cat-file", "--batch-check=%(objectname)", stdin="".join(f"{each}\n" for each in objects))
        return [line for line in listing.splitlines() if not line.endswith(" missing")]


def bare(folder: str, env: Mapping[str, str | None] = UNCONFIGURED) -> Git:
    """`safe.bareRepository=explicit` refuses a bare repository that git is only started in."""
    return Git("-C", "/", f"--git-dir={folder}", env=env)


def in_checkout(folder: str) -> Git:
    """For one that Hostler made. On a network mount it may seem to be another user's."""
    return Git("-C", folder, *settings({"safe.directory": "*"}))


def format_of(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def init_bare(folder: str, object_format: str) -> None:
    Git("-C", "/").having(GIT_DEFAULT_HASH=object_format).run("init", "--quiet", "--bare", "--template=", "--", folder)
