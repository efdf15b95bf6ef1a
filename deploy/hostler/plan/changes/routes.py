"""What differs in what a gateway routes."""

from typing import Any

from ...shared.sizes import MIB
from ...shared.types.gateways import Replica, Routing
from .comparison import Comparison, leaves


def routes(both: Comparison) -> None:
    old, new = both.old["gateway"]["routing"], both.new["gateway"]["routing"]
    for path, was, now in leaves(("gateway",), _limits(old), _limits(new)):
        both.say_values(path, was, now)
    before, after = (
        {f"route to {each['service']} on {each['host']}": each for each in routing["replicas"]}
        for routing in (old, new)
    )
    for name in before | after:
        if name in before and name in after:
            for (what,), was, now in leaves((), _facts(before[name]), _facts(after[name])):
                both.say_values((what,), was, now, key=f"{name}, {what}")
        else:
            both.say(name, "added" if name in after else "removed")


def _limits(routing: Routing) -> dict[str, float]:
    return {"hold": routing["hold"], "max_body_mib": routing["most_bytes"] // MIB}


def _facts(replica: Replica) -> dict[str, Any]:
    return {
        "models": replica["models"],
        "address": replica["address"],
        "rotation_port": replica["rotation_port"],
        "former names": replica["former_names"],
        "expected to run": replica["is_expected"],
        "keys held": len(replica["keys"]),
    }
