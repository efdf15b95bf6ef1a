"""What the Docker containers in a service's `replaces` mean for its plan."""

import ipaddress
from collections.abc import Iterator

from ..config.schema import Service
from ..release.listening import has_own_network
from ..shared.docker_terms import describe_deletion, full_name, is_live
from ..shared.switch_terms import DOCKER, NO_WAY_BACK
from ..shared.types.docker import DockerContainer, DockerSurvey
from ..shared.types.hosts import Snapshot
from .findings import Finding, Kind


def to_stop(service: Service, snapshot: Snapshot) -> list[str]:
    containers = snapshot["docker"]["containers"] if snapshot["docker"] else {}
    return [each for each in service.replaces if each in containers and is_live(containers[each])]


def findings(name: str, service: Service, snapshot: Snapshot, starts: bool) -> Iterator[Finding]:
    survey = snapshot["docker"]
    if survey is None:
        return
    records = [each["record"] for each in snapshot["services"].values() if each["record"]]
    retired = {each for record in records if record["release"] for each in record.get("retired", {})}
    for each in (each for each in service.replaces if each.startswith(DOCKER)):
        container = survey["containers"].get(each)
        if container and is_live(container):
            yield _takeover(name, each, container, each in retired)
            yield from _obstacles(name, each, service, survey, snapshot)
            if each not in retired:
                yield from _neighbours(name, each, service, survey)
            if each not in retired and starts:
                yield from _narrowing(name, each, service, survey)
                yield from _other_image(name, each, service, survey)
        elif container is None and survey["problem"] and each in retired:
            yield Finding(name, Kind.DOCKER_UNCHECKED, f"{each} was not looked at. {survey['problem']}")
        elif container is None and survey["problem"]:
            detail = f"nothing is known of {each}. {survey['problem']} If it is gone, take it out of `replaces`."
            yield Finding(name, Kind.DOCKER_UNAVAILABLE, detail)
        elif container is None and starts and each not in retired:
            yield Finding(name, Kind.DOCKER_ABSENT, _absence(each, survey))
    if starts and to_stop(service, snapshot) and _is_cut_off(service, survey):
        yield Finding(name, Kind.DOCKER_FIREWALL, _FIREWALL)


def _takeover(name: str, replaced: str, container: DockerContainer, was_retired: bool) -> Finding:
    if not was_retired:
        return Finding(name, Kind.TAKEOVER, f"it takes over from {replaced}, which is stopped and kept")
    how = f"has the restart policy `{container['restart']}`" if container["state"] == "stopped" else "runs"
    return Finding(name, Kind.DOCKER_REVIVED, f"{replaced} {how} again; an apply leaves it stopped")


def _obstacles(
    name: str, replaced: str, service: Service, survey: DockerSurvey, snapshot: Snapshot
) -> Iterator[Finding]:
    runner = survey["runners"].get(replaced)
    # The unit of that name in the other scope, the system's or the account's, is not the one that would be stopped.
    status = (
        snapshot["services"][name]["unit"] if runner == f"{name}.service" else snapshot["replaced"].get(runner or "")
    )
    if status and status["active"] != "inactive" and runner in (f"{name}.service", *service.replaces):
        return
    if runner and str(Kind.DOCKER_UNIT) not in service.ignore:
        scope = "" if snapshot["rootful"] else " A unit of the system also needs `rootful: true`."
        yield Finding(
            name,
            Kind.DOCKER_UNIT,
            f"{runner} runs {replaced}, and may start it again. Name that unit in `replaces` too.{scope} "
            f"If it has other work, keep it from starting the container, and set `ignore: [{Kind.DOCKER_UNIT}]`.",
        )
    elif survey["containers"][replaced]["auto_remove"] and NO_WAY_BACK not in service.ignore:
        yield Finding(name, Kind.DOCKER_AUTO_REMOVE, describe_deletion(replaced))


def _neighbours(name: str, replaced: str, service: Service, survey: DockerSurvey) -> Iterator[Finding]:
    if others := [each for each in survey["neighbours"].get(replaced, []) if DOCKER + each not in service.replaces]:
        detail = f"{replaced} shares a Docker network with {', '.join(others)}, and its name there will lead nowhere."
        advice = f"Point any client of it to this host's address and port {service.port}, and have `listen` cover that."
        yield Finding(name, Kind.DOCKER_NEIGHBOURS, f"{detail} {advice}")


def _narrowing(name: str, replaced: str, service: Service, survey: DockerSurvey) -> Iterator[Finding]:
    """Docker's default is every address, and Hostler's is this host alone."""
    # In the host's network, an account cannot tell the container's ports from root's others.
    is_published = not survey["containers"][replaced]["host_network"]
    addresses = [
        each or "0.0.0.0" for port, each in survey["listening"][replaced] if is_published or port == service.port
    ]
    outward = [each for each in addresses if not ipaddress.ip_address(each).is_loopback]
    if outward and "listen" not in service.model_fields_set:
        yield Finding(
            name,
            Kind.DOCKER_LISTEN,
            f"{replaced} listens on {outward[0]}, and the new server would answer only this host. "
            f"Set `listen: {outward[0]}` to keep its clients, or `listen: {service.listen}` if that is meant.",
        )


def _other_image(name: str, replaced: str, service: Service, survey: DockerSurvey) -> Iterator[Finding]:
    """A name means one image on a host, and two containers may have got it at different times."""
    local, container = service.image.local if service.image else None, survey["containers"][replaced]
    if local and local in survey["images"] and full_name(local) == full_name(container["image_name"]):
        own = container["image_id"].removeprefix("sha256:")
        if survey["images"][local]["id"] != own:
            detail = f"{local} means another image on this host than the one that {replaced} runs."
            yield Finding(name, Kind.DOCKER_OTHER_IMAGE, f"{detail} Name that by its ID: `local: {own}`.")


def _absence(replaced: str, survey: DockerSurvey) -> str:
    if survey["has_daemon"]:
        return f"nothing is stopped for {replaced}: Docker has no container of that name. See `docker ps --all`."
    return f"nothing is stopped for {replaced}: the host has no Docker daemon, though podman may answer to `docker`."


_FIREWALL = (
    "Docker's firewall rules drop what is forwarded to podman's containers, so the server would answer only this "
    "host. Set `network: host`. Or run `iptables -I DOCKER-USER -o podman+ -j ACCEPT` and the same with `-i`, "
    f"now and at each boot. If your own rules let clients through, set `ignore: [{Kind.DOCKER_FIREWALL}]`."
)


def _is_cut_off(service: Service, survey: DockerSurvey) -> bool:
    """The smoke check would not notice, as it asks from the host itself."""
    is_forwarded = service.network == "private" and not has_own_network(service)
    is_for_others = not ipaddress.ip_address(service.listen).is_loopback
    is_waived = str(Kind.DOCKER_FIREWALL) in service.ignore
    return survey["drops_forwarding"] and is_forwarded and is_for_others and not is_waived
