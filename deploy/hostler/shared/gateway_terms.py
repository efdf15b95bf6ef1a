"""What the controller, a host and the gateway all have to know about each other."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.gateways import ReplicaStatus

# The gateway's name as a service.
GATEWAY = "gateway"
# Its HAProxy reads its files from this folder under the runtime folder, which its container has at LIVE_INSIDE.
LIVE, LIVE_INSIDE = "hostler/gateway", "/hostler/live"
# A gateway uses a server only for this long after its host has last said that it is in rotation.
LEASE_SECONDS = 2.0
DRAIN_SECONDS = 300.0
# The states of a replica that say that something is wrong, and not only busy, loading or being switched.
UNUSABLE = ("unreachable", "loopback", "silent", "key-refused")
LAST_REPLICA = "last-replica"


def explain(replica: ReplicaStatus) -> str:
    """Why a gateway does not use a server that should be in rotation, and the fix."""
    host, address = replica["host"], replica["address"]
    return {
        "unreachable": (
            f"Nothing answers at {address} port {replica['rotation_port']}. Open that port to the gateway, apply to "
            f"{host} too, or set `address` there to one that the gateway reaches."
        ),
        "silent": f"Its port at {address} takes no request. If the server runs, open that port to the gateway.",
        "loopback": "It listens on its host's loopback. Give it `listen: 0.0.0.0`.",
        "key-refused": "It takes no key that the gateway has. Apply to the gateway too, with the same `api_key`.",
        "loading": "It does not list its models yet. See `hostler logs`.",
        "out": f"{host} does not have it in rotation. See `hostler status`.",
    }.get(replica["state"], "It has not answered the gateway yet.")
