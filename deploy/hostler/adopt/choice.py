"""Which of a file's containers are adopted, and what that means for the others."""

import re
from collections.abc import Sequence

from ..config.problems import did_you_mean
from ..errors import Invalid
from .container import Candidate
from .launch_file import LaunchFile
from .proposal import Proposal

_SERVER = re.compile(
    r"vllm|sglang|llama|luce|text-(generation|embeddings)-inference|\btgi\b|local-?ai|tabby|kobold|lmdeploy|tensorrt"
    r"|aphrodite|infinity|xinference|mistral[.-]?rs|nvcr\.io/nim/|lemonade"
)
_COMPANION = re.compile(r"ui\b|exporter|proxy|gateway|router|dashboard|index|factory|bench|client|frontend|bot\b")
_SERVES = re.compile(
    r"vllm serve|vllm\.entrypoints|sglang[. ](launch_server|serve)|llama-server|luce_server|ollama serve"
)
_CHORE = re.compile(r"\b(pull|download|create|convert|quantize|bench|nvidia-smi|rocm-smi)\b(?!-)|--(version|help)\b")
_MOST_CONTAINERS = 200


def of(candidates: Sequence[Candidate], file: LaunchFile, whole: Proposal) -> list[Candidate]:
    if len(candidates) > _MOST_CONTAINERS:
        raise Invalid(
            f"{file.path}: has more than {_MOST_CONTAINERS} containers. Put the servers in a file of their own."
        )
    _number_namesakes(candidates)
    names = [each.container.name for each in candidates]
    for name in file.services:
        if name not in names:
            raise Invalid(f"{file.path}: has no {name}.{did_you_mean(name, names)} It has {', '.join(names)}.")
    if file.services:
        chosen = [each for each in candidates if each.container.name in file.services]
    else:
        servers = _servers(candidates, file)
        chosen = [each for each in servers if not each.condition] or servers[:1]
        for each in chosen:
            if each.condition:
                each.proposal.doubt((), f"{each.place.name}: this {each.condition}. It is taken to be what runs.")
    for other in candidates:
        if other not in chosen:
            name = other.container.name
            why = "was not asked for" if file.services else other.condition or "does not seem to be an LLM server"
            whole.leave((other.place,), name, f"{why}, so it is left as it is. --service {name} adopts it.")
    for each in chosen:
        _doubt_names(each, [other for other in candidates if other is not each])
    return chosen


def _number_namesakes(candidates: Sequence[Candidate]) -> None:
    taken: set[str] = set()
    for each in candidates:
        name, number = each.container.name, 1
        while each.container.name in taken:
            number += 1
            each.container.name = f"{name}-{number}"
        taken.add(each.container.name)


def _servers(candidates: Sequence[Candidate], file: LaunchFile) -> list[Candidate]:
    if servers := [each for each in candidates if _is_a_server(each)]:
        return servers
    if len(candidates) == 1 and candidates[0].container.runtime == "quadlet":
        return list(candidates)
    with_gpus = [each for each in candidates if any(map(each.container.all, ("gpus", "device", "runtime")))]
    likely = with_gpus or list(candidates)
    if len(likely := [each for each in likely if not each.condition] or likely) > 1:
        names = ", ".join(each.container.name for each in candidates)
        raise Invalid(f"{file.path}: none of {names} is known as an LLM server. Name yours with --service NAME.")
    likely[0].proposal.doubt((), "This is not known as an LLM server. If it has no OpenAI API, set `smoke.kind: http`.")
    return likely


def _is_a_server(candidate: Candidate) -> bool:
    container = candidate.container
    command = " ".join(word.text for word in [*container.all("entrypoint"), *container.command])
    command = re.sub(r'", "', " ", command)
    if _SERVES.search(command) and not re.search(r"--(version|help)\b", command):
        return True
    # Compose names an image that it builds after the whole project.
    name = container.name if container.is_built or not container.image else container.image.text
    name = re.sub(r"(?<=\w):[^/]*$", "", name.lower())
    is_a_chore = _CHORE.search(command) and not container.all("publish")
    is_named = _SERVER.search(name) or ("\0" in name and _SERVER.search(container.name.lower()))
    return bool(is_named and not _COMPANION.search(name.rpartition("/")[2]) and not is_a_chore)


def _doubt_names(server: Candidate, others: Sequence[Candidate]) -> None:
    """Containers find each other by name only on a network that they share."""
    if server.container.runtime != "docker" or not others:
        return
    proposal = server.proposal
    fix = "Use the host's address and this port, with a `listen` other than 127.0.0.1."
    callers = [(other, place) for other in others if (place := _mention(other, server))]
    for other, place in callers:
        proposal.doubt(("port",), f"{other.container.name} reaches this by a name that will be gone ({place}). {fix}")
    if not callers and not any(word.text == "host" for word in server.container.all("network")):
        proposal.doubt(("port",), f"Other containers can no longer reach this by its name. {fix}")
    for other in others:
        if place := _mention(server, other):
            proposal.doubt((), f"{place}: the name {other.container.name} will be gone. Use the host's address.")


def _mention(caller: Candidate, called: Candidate) -> str | None:
    names = [called.container.name, *called.aliases, *(word.text for word in called.container.all("name"))]
    name = "|".join(map(re.escape, names))
    pattern = re.compile(rf"(?://|@|^service:|^container:|_HOST=)({name})(?![\w.-])|(?<![\w./-])({name}):\d\d+(?!\w)")
    return next((word.places[0].name for word in caller.mentions if word.places and pattern.search(word.text)), None)
