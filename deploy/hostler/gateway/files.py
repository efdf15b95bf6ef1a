"""HAProxy's config and its Lua, which a gateway's entrypoint carries and writes out."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..config.gateway_service import OWN_KEY, TLS_VARIABLES
from ..config.schema import Gateway
from ..shared.gateway_terms import LEASE_SECONDS, LIVE_INSIDE
from ..shared.sizes import MIB
from ..shared.types.gateways import Replica, Routing

CONFIG, ENTRYPOINT = "gateway/haproxy.cfg.j2", "gateway/entrypoint.sh.j2"
# For a request's headers, and HAProxy's own account of its parts.
_BUFFER_MARGIN = MIB
# Those that HAProxy itself answers with.
_ERRORS = {
    400: "The request cannot be read.",
    408: "The request did not arrive in time.",
    500: "The gateway has failed. Its log says why.",
    502: "The replica broke off before it had answered.",
    503: "No replica of this model can take the request now. Try again shortly.",
    504: "The replica did not answer in time.",
}


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def config_values(gateway: Gateway, routing: Routing, is_rootful: bool) -> dict[str, object]:
    return {
        # A rootless container's root is only its user, and another ID would hide the port from that user.
        "drops_root": is_rootful,
        "buffer_bytes": routing["most_bytes"] + _BUFFER_MARGIN,
        "errors": {status: _error(status, message) for status, message in _ERRORS.items()},
        "bind": endpoint(gateway.listen, gateway.port),
        "again": f"abns@hostler-gateway-{gateway.port}",
        "has_tls": gateway.tls is not None,
        # Lua sets the port that the host names.
        "servers": [{"id": _id(each), "address": endpoint(each["address"], 1)} for each in routing["replicas"]],
    }


def entrypoint_values(config: str, routing: Routing, has_tls: bool) -> dict[str, object]:
    keys = dict.fromkeys(variable for replica in routing["replicas"] for variable in replica["keys"])
    return {
        "live": LIVE_INSIDE,
        "files": {"haproxy.cfg": config, "routing.lua": _routing_module(routing), **_modules()},
        "variables": ["HOSTLER_RELEASE", OWN_KEY, *routing["clients"].values(), *keys],
        "tls_variables": list(TLS_VARIABLES.values()) if has_tls else [],
    }


def _error(status: int, message: str) -> str:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return json.dumps({"error": {"message": message, "type": kind, "param": None, "code": None}})


def _id(replica: Replica) -> str:
    """The same in every release and on every gateway, since conversations are hashed with it."""
    return hashlib.sha256(f"{replica['host']} {replica['service']}".encode()).hexdigest()[:15]


def _routing_module(routing: Routing) -> str:
    replicas = [{**each, "id": _id(each), "seed": int(_id(each), 16)} for each in routing["replicas"]]
    return f"return {_lua({**routing, 'replicas': replicas, 'lease': LEASE_SECONDS})}\n"


def _lua(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"[{_lua(key)}] = {_lua(item)}" for key, item in value.items()) + "}\n"
    if isinstance(value, list):
        return "{" + ", ".join(map(_lua, value)) + "}"
    if isinstance(value, str):
        letters = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03}" for byte in value.encode())
        return f'"{"".join(letters)}"'
    return json.dumps(value)


@cache
def _modules() -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted(Path(__file__).with_name("lua").glob("*.lua"))}
