"""What a gateway routes: its config, with the addresses and the earlier keys that only a run knows."""

import ipaddress
from collections.abc import Collection, Mapping

from ..config import gateway_service
from ..config.gateway_service import GatewayService, Served
from ..errors import HostlerError
from ..shared.sizes import MIB
from ..shared.types.gateways import Replica, Routing
from ..shared.types.releases import Release

# An engine keeps an earlier key until its turn in a rollout comes, after that fails, and after a rollback.
_KEYS_KEPT = 4


def of(
    service: GatewayService,
    addresses: Mapping[str, str | None],
    secrets: Mapping[str, str],
    installed: Release | None,
    intact: Collection[str],
) -> tuple[Routing, dict[str, str]]:
    """Also gives the earlier keys. They, like `secrets`, are the names of podman secrets by their variables.

    `addresses` has those at which SSH reaches the hosts, and `intact` the secrets that the gateway's host still has.
    """
    before = installed["gateway"]["routing"]["replicas"] if installed and "gateway" in installed else []
    held = installed["secrets"] if installed else {}
    replicas: list[Replica] = []
    earlier: dict[str, str] = {}
    for each in service.served:
        names = (each.service, *each.former_names)
        was = next((old for old in before if old["host"] == each.host and old["service"] in names), None)
        if not (each.is_expected or was):
            continue
        keys = {secrets[each.key_variable]: each.key_variable} if each.key_variable else {}
        for secret in (held[variable] for variable in was["keys"]) if was else ():
            if secret in intact and secret not in keys and len(keys) < _KEYS_KEPT:
                keys[secret] = f"EARLIER_KEY_{secret.rpartition('.')[2]}"
                earlier[keys[secret]] = secret
        replicas.append(
            {
                "host": each.host,
                "service": each.service,
                "former_names": list(each.former_names),
                "address": _address(each, addresses, was),
                "rotation_port": each.rotation_port,
                "is_local": each.is_local,
                "models": list(each.models),
                "keys": list(keys.values()),
                "is_expected": each.is_expected,
            }
        )
    gateway = service.gateway
    routing: Routing = {
        "replicas": replicas,
        "clients": gateway_service.client_variables(gateway),
        "hold": gateway.hold,
        "most_bytes": gateway.max_body_mib * MIB,
    }
    return routing, earlier


def _address(served: Served, addresses: Mapping[str, str | None], was: Replica | None) -> str:
    if served.address:
        return served.address
    found = addresses.get(served.host)
    if found and not ipaddress.ip_address(found).is_loopback:
        return found
    # A name may stop resolving while its host is down, which must not keep the gateway from changing.
    if was and (found is None or not served.is_expected):
        return was["address"]
    why = f"SSH reaches it at {found}" if found else "its name does not resolve here"
    raise HostlerError(f"The gateway needs the address of {served.host}, and {why}. Set `address` for that host.")


def in_words(routing: Routing) -> str:
    """For a plan, in the place of HAProxy's files."""
    lines = [f"hold {routing['hold']:g} s", f"requests of up to {routing['most_bytes'] // MIB} MiB"]
    lines += [f"key {name}" for name in routing["clients"]]
    for each in routing["replicas"]:
        what = ", ".join(each["models"]) if each["is_expected"] else "while it still runs"
        where = f"{each['address']}, rotation port {each['rotation_port']}"
        lines.append(f"{each['service']} on {each['host']} ({where}): {what}")
    return "\n".join(lines) + "\n"
