"""What the controller and a host both have to know about proofs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.proofs import Ability, Unmet

# The findings table's words for each.
MEANINGS: dict[Ability, str] = {
    "gpu": "The started server uses none of its GPUs.",
    "key": "The started server answers a request that has no key.",
    "draft": "The started server's draft gives no token that the model accepts.",
    "vision": "The started server does not take an image.",
    "tools": "The started server does not give a tool call.",
    "context": "The started server does not take a text as long as its context, or as `smoke.context`.",
}


def id_of(ability: Ability) -> str:
    """As it is written in `ignore`."""
    return f"proof-{ability}"


def in_words(unmet: Unmet) -> str:
    return f"{unmet['evidence']} {unmet['fix']} [{unmet['id']}]"


def lost(unmet: list[Unmet]) -> str:
    """What a server has passed and now fails, as after a boot with a broken driver."""
    return " ".join(in_words(each) for each in unmet if each["had_passed"])
