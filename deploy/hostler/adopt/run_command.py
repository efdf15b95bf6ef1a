"""What one command on a host starts: a container, or an engine that is installed there."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from ..errors import Invalid
from . import podman_options, uncontained
from .container import Candidate, Container
from .launch_file import absolute
from .proposal import Proposal
from .words import HOME, Word, left_to_the_shell, unmarked

# Programs that start the rest of their line, with their options that take a value.
_WRAPPERS = {
    "sudo": ("-u", "--user", "-g"),
    "doas": ("-u",),
    "env": ("-u",),
    "nice": ("-n",),
    **dict.fromkeys(["exec", "command", "nohup", "setsid", "time", "stdbuf"], ()),
}
_COMPOSE_VARIABLES = {
    "-p": "COMPOSE_PROJECT_NAME",
    "--project-name": "COMPOSE_PROJECT_NAME",
    "--profile": "COMPOSE_PROFILES",
}
_ELSEWHERE = ("DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST")
_REMOTE = ("-H", "--host", "--context", "--url", "--remote")
_TOOLS = {"docker", "nvidia-docker", "podman"}
_GLOBAL_WITH_VALUE = {
    "-H",
    "--host",
    "-c",
    "--context",
    "--config",
    "-l",
    "--log-level",
    "--root",
    "--runtime",
    "--url",
}


@dataclass
class Invocation:
    argv: list[Word]
    env: dict[str, Word] = field(default_factory=dict)
    folder: str = ""
    # The one that sudo changes to.
    account: str = ""

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0].text) if self.argv else ""

    @property
    def starts_compose(self) -> bool:
        texts = [self.program, *(word.text for word in self.argv[1:])]
        is_compose = texts[0].endswith("-compose") or (texts[0] in _TOOLS and "compose" in texts[1:4])
        return is_compose and bool({"up", "start", "run"} & set(texts))


def unwrapped(argv: list[Word], env: Mapping[str, Word], folder: str) -> Invocation:
    call = Invocation(list(argv), dict(env), folder)
    while (name := call.program) in _WRAPPERS or ([word.text for word in call.argv[1:2]] == ["run"] and name == "uv"):
        if name == "command" and call.argv[1:] and call.argv[1].text.startswith("-"):
            break
        if name in ("sudo", "doas"):
            own = " ".join(word.text for word in call.argv[1:4])
            call.account = found[1] if (found := re.match(r"(?:-\S+ )?(?:-u ?|--user[ =])(\S+)", own)) else "root"
            call.env = call.env if re.match(r"(-u \S+ )?(-\w*E|--preserve-env)", own) else {}
        del call.argv[: 2 if name == "uv" else 1]
        while call.argv and (found := re.fullmatch(r"(?s)-.*|(\w+)=(.*)", call.argv[0].text)):
            if found[1]:
                call.env[found[1]] = call.argv[0].saying(found[2])
            del call.argv[: 2 if found[0] in _WRAPPERS.get(name, ()) else 1]
    return call


def adopting_compose(call: Invocation) -> str:
    """The command that adopts what this call of Compose starts."""
    files, options = [], []
    for flag, value in pairwise(unmarked(word.text.replace(HOME, "~")) for word in call.argv):
        if flag in ("-f", "--file") and value.endswith((".yaml", ".yml")):
            files.append(value)
        elif flag in _COMPOSE_VARIABLES:
            options += ["--env", f"{_COMPOSE_VARIABLES[flag]}={value}"]
        elif flag == "--env-file":
            options += [flag, posixpath.basename(value)]
    folder = absolute(posixpath.dirname(files[0]) if files else "", call.folder).replace(HOME, "~")
    names = [posixpath.basename(name) for name in files] or ["compose.yaml"]
    return shlex.join(["hostler", "adopt", *names, "--folder", "FOLDER" if "\0" in folder else folder, *options])


def candidate(call: Invocation, whole: Proposal) -> Candidate | None:
    if call.program not in _TOOLS:
        return uncontained.candidate(call.argv, call.env, call.folder, whole)
    rest, own = call.argv[1:], []
    while rest and rest[0].text.startswith("-"):
        own.append(rest[0])
        rest = rest[2 if rest[0].text in _GLOBAL_WITH_VALUE else 1 :]
    rest = rest[1:] if rest and rest[0].text == "container" else rest
    if not rest or rest[0].text not in ("run", "create"):
        return None
    proposal = whole.fork()
    container = Container("server", call.folder, runtime="podman" if call.program == "podman" else "docker")
    for word in own:
        proposal.leave(word.places, word.text.partition("=")[0], f"is an option of {call.program} itself.")
    if any(name in call.env for name in _ELSEWHERE) or any(word.text.startswith(_REMOTE) for word in own):
        proposal.doubt((), f"{call.program} may be told to use another host. This group data is for that one.")
    if call.program == "nvidia-docker":
        container.add("runtime", call.argv[0])
    if after := podman_options.parse(rest[1:], container, proposal):
        if after[0].text == " ":
            raise Invalid(
                f"{after[0].places[0].name}: has a space after its backslash, which ends the command. Remove it."
            )
        container.image, container.command = after[0], after[1:]
        container.name = re.split("[:@\0]|-openai", posixpath.basename(after[0].text))[0] or container.name
    container.options["env"] = [_with_value(word, call.env) for word in container.all("env")]
    if (given := container.last("name")) and given.is_known:
        container.name = given.text
    proposal.rootful = container.runtime == "docker" or call.account == "root"
    if call.account and not proposal.rootful:
        proposal.doubt((), "sudo runs podman as another account. Name it in `run_as`, and check what ~ means.")
    proposal.places += dict.fromkeys(place for word in call.argv for place in word.places)
    mentions = [*container.command, *container.all("env")]
    return Candidate(container, proposal, call.argv[0].places[-1], mentions=mentions)


def _with_value(setting: Word, env: Mapping[str, Word]) -> Word:
    """`--env NAME` hands on the caller's own variable."""
    if not re.fullmatch(r"\w+", setting.text):
        return setting
    value = env.get(setting.text, Word(left_to_the_shell(f"${setting.text}")))
    return Word(f"{setting.text}={value.text}", setting.places + value.places)
