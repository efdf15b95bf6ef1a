"""`renamed_from`: the names that a service has had."""

from collections.abc import Iterator, Mapping

from .schema import Service
from .validation import KeyProblem


def former_names(services: Mapping[str, Service], name: str) -> list[str]:
    """Latest first. A former name that is declared absent may have a `renamed_from` of its own."""
    names = [name]
    while (service := services.get(names[-1])) and service.renamed_from and service.renamed_from not in names:
        names.append(service.renamed_from)
    return names[1:]


def problems(services: Mapping[str, Service]) -> Iterator[KeyProblem]:
    heirs: dict[str, str] = {}
    for name, service in services.items():
        if not (old := service.renamed_from):
            continue
        path = ("services", name, "renamed_from")
        if old == name:
            yield path, "is the service's own name. Give the name that it had before, or remove the key."
        elif old in services and services[old].state != "absent":
            yield path, f"{old} is still declared. Remove {old}, or remove this key if they are two services now."
        elif old in heirs:
            yield path, f"{heirs[old]} is renamed from {old} too, and only one can take its place. Remove one key."
        elif name in former_names(services, old):
            yield path, f"{old} is in turn renamed from {name}. Remove the key of the earlier rename."
        heirs.setdefault(old, name)
