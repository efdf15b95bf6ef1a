"""`listen`, `port` and `network`, such that clients find the server where they found it before."""

import re
from collections.abc import Mapping

from ..config.yaml_loader import Plain
from . import unit_syntax
from .container import Container
from .images import Known
from .proposal import Proposal
from .words import Word

_PUBLISHED = re.compile(r"(?:(?:(?P<address>\[.*\]|[\d.]*):)?(?P<outer>\d{0,5}):)?(?P<inner>\d{1,5})(?:/tcp)?")
_DEFAULTS = {
    "vllm": ("0.0.0.0", "8000"),
    "sglang": ("127.0.0.1", "30000"),
    "llamacpp": ("127.0.0.1", "8080"),
    "lucebox": ("0.0.0.0", "8080"),
    "tgi": ("0.0.0.0", "80"),
    "ollama": ("127.0.0.1", "11434"),
}
PORT_VARIABLES = {"ollama": "OLLAMA_HOST", "llamacpp": "LLAMA_ARG_PORT", "tgi": "PORT"}
_FIREWALL = "Docker's firewall keeps other machines from the ports that root's podman publishes."
_OLLAMA_HOST = re.compile(r"(?:https?://)?(\[.*\]|[\d.]*|localhost)(?::(\d+))?/?")


def default_address(server: str, image: Known | None, env: Mapping[str, Word]) -> tuple[str, str] | None:
    """Where the server listens when no flag says."""
    if server not in _DEFAULTS:
        return None
    host, port = _DEFAULTS[server]
    if image and image.is_official and image.server == server and not image.selectors:
        host = "0.0.0.0"  # Official images set a variable that makes the server listen on every address.
    given = {name: word.text for name, word in env.items() if word.is_known}
    if server == "llamacpp":
        return given.get("LLAMA_ARG_HOST", host), given.get("LLAMA_ARG_PORT", port)
    if server == "tgi":
        return host, given.get("PORT", port)
    if server == "ollama" and given.get("OLLAMA_HOST") and (found := _OLLAMA_HOST.fullmatch(given["OLLAMA_HOST"])):
        return found[1] or "0.0.0.0", found[2] or port
    return host, port


def port_variable(server: str, proposal: Proposal) -> dict[str, Word]:
    """For a server that takes its port from a variable."""
    value = str(proposal.service["port"])
    if server == "ollama":
        address = proposal.service["listen"] if "network" in proposal.service else "0.0.0.0"
        value = f"[{address}]:{value}" if ":" in address else f"{address}:{value}"
    return {PORT_VARIABLES[server]: Word(value)}


def carry_over(
    container: Container, host: Word | None, port: Word | None, usual: tuple[str, str] | None, proposal: Proposal
) -> None:
    engine = proposal.service["engine"]
    default_host, default_port = usual or ("0.0.0.0", "8000")
    for name, word in (("--host", host), ("--port", port)):
        if word and not word.is_known:
            proposal.leave(word.places, name, word.why_unknown())
    host, port = (word if word and word.is_known else None for word in (host, port))
    for word in container.all("network"):
        if word.text == "host":
            proposal.put(("network",), "host", word.places)
        else:
            proposal.keep("Container", "Network", unit_syntax.as_line(word.text), word.places)
    published = [(word, _PUBLISHED.fullmatch(word.text)) for word in container.all("publish")]
    if "network" in proposal.service:
        for word, _ in published:
            proposal.leave(word.places, "PublishPort", "has no effect on the host's network.")
        _put(host or Word(default_host), port or Word(default_port), proposal)
        if not port and not usual:
            proposal.doubt(("port",), "The file does not say which port the server opens.")
        if not host and engine == "llamacpp" and default_host == "127.0.0.1":
            proposal.doubt(("listen",), "If the image sets LLAMA_ARG_HOST to open the port to others, write 0.0.0.0.")
        return
    inner_ports = [found["inner"] for _, found in published if found]
    if port:
        inner = port.text
    elif inner_ports and default_port not in inner_ports:
        inner = inner_ports[0]
    else:
        inner = default_port
    main = next(
        ((word, found) for word, found in published if found and found["inner"] == inner and found["outer"]), None
    )
    # Hostler uses the same port inside and outside the container. A custom server without --port cannot be moved.
    if main and main[1]["outer"] != inner and engine == "custom" and not port:
        proposal.doubt(
            ("port",), "This is the port inside the container. The PublishPort below keeps the old one open."
        )
        if _is_behind_dockers_firewall(container, main[1]["address"] or "0.0.0.0", proposal):
            why = f"Make the server listen on {main[1]['outer']} itself, and use `network: host` instead."
            proposal.doubt(("port",), f"{_FIREWALL} {why}")
        main = None
    elif not main:
        unknown = "".join(f" A published port {word.why_unknown()}" for word in container.all("unknown-port"))
        proposal.doubt(("port",), f"No fixed port was published for the server, so it is now on loopback.{unknown}")
    places = (*(main[0].places if main else ()), *(port.places if port else ()))
    outer = main[1]["outer"] if main else inner
    while not main and outer.isdecimal() and outer in proposal.taken_ports and (port or engine != "custom"):
        outer = str(int(outer) + 1)
    address = (main[1]["address"] or "0.0.0.0").strip("[]") if main else "127.0.0.1"
    _put(Word(address, host.places if host else ()), Word(outer, places), proposal)
    if outer != inner:
        old = re.compile(rf"(localhost|127\.0\.0\.1|0\.0\.0\.0):{re.escape(inner)}\b")
        for word in [*container.all("entrypoint"), *container.command, *container.all("env")]:
            if old.search(word.text) and word.places and not word.text.startswith("OLLAMA_HOST="):
                proposal.doubt(("port",), f"{word.places[0].name} names the port {inner}, which is now {outer}.")
    if main and _is_behind_dockers_firewall(container, address, proposal):
        if engine != "custom" or address == "0.0.0.0" or usual == ("0.0.0.0", _DEFAULTS["ollama"][1]):
            return _use_the_hosts_network([word for word, _ in published if word is not main[0]], proposal)
        proposal.doubt(("listen",), f"{_FIREWALL} Make the server listen here itself, and add `network: host`.")
    for word, found in published:
        if container.is_in_pod and not (found and found["inner"] == inner):
            proposal.leave(word.places, "PublishPort", "is for another container of the pod.")
        elif not main or word is not main[0]:
            text = word.text[: found.start("inner")] + outer if found and found["inner"] == inner else word.text
            proposal.keep("Container", "PublishPort", unit_syntax.as_line(text), word.places)
    for key, lines in proposal.service.get("unit", {}).get("Container", {}).items():
        # Other containers on a network use the inner port.
        names_it = key == "Network" or any(re.search(rf"\b{re.escape(inner)}\b", line) for line in lines)
        if outer != inner and key != "PublishPort" and names_it:
            proposal.doubt(("unit", "Container", key), f"Inside the container, the port is now {outer}, not {inner}.")


def _is_behind_dockers_firewall(container: Container, address: str, proposal: Proposal) -> bool:
    return container.runtime == "docker" and proposal.rootful and not address.startswith(("127.", "::1", "[::1"))


def _use_the_hosts_network(other_ports: list[Word], proposal: Proposal) -> None:
    proposal.put(("network",), "host")
    proposal.note(("network",), f"{_FIREWALL} On the host's network, any other port that the server opens is open too.")
    for word in other_ports:
        proposal.leave(
            word.places, "a further port", "On the host's network, a port has the number that it has inside."
        )
    options = proposal.service.get("unit", {}).get("Container", {}).get("PodmanArgs", [])
    for line in [line for line in options if line.lstrip('"').startswith(("--sysctl=net.", "--publish-all"))]:
        options.remove(line)
        proposal.leave(proposal.places_by_key["unit", "Container", "PodmanArgs"], line, "needs a network of its own.")


def _put(host: Word, port: Word, proposal: Proposal) -> None:
    proposal.put(("listen",), Plain(host.text), host.places)
    proposal.put(("port",), Plain(port.text), port.places)
