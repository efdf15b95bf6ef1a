"""What a server was found to do, in a line."""

from ...console import terminal
from ...shared.types.proofs import Ability
from ...shared.types.releases import Figures

_NAMES: dict[Ability, str] = {"tools": "tools", "vision": "images", "draft": "draft", "key": "key enforced"}
_STATES = {"works": "yes", "offered": "yes (not tried)", "lacking": "no", "unknown": "not known"}


def in_words(figures: Figures | None) -> str:
    """Empty if nothing is known."""
    abilities = figures.get("abilities") if figures else None
    if figures is None or abilities is None:
        return ""
    found, context, slots = abilities["found"], abilities["context"], abilities["slots"]
    gpu = found.get("gpu")
    parts = [
        f"asked as {figures['model']}" if "model" in figures else "",
        f"{context} tokens a request" if context else "",
        terminal.count(slots, "slot") if slots else "",
        *(f"{name}: {_STATES[found[key]['state']]}" for key, name in _NAMES.items() if key in found),
        {"works": gpu["detail"], "lacking": "on the CPU"}.get(gpu["state"], "GPU use not known") if gpu else "",
    ]
    return terminal.one_line(", ".join(filter(None, parts)))


def show(rows: list[tuple[str, str, Figures | None]]) -> None:
    """Takes hosts, services and their figures. Hosts that agree share a line."""
    hosts: dict[tuple[str, str], list[str]] = {}
    for host, service, figures in rows:
        if words := in_words(figures):
            hosts.setdefault((service, words), []).append(host)
    for (service, words), names in hosts.items():
        terminal.say(f"{service} on {', '.join(names)}: {words}")
