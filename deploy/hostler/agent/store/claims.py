"""What applies that are under way need, so that a prune beside them leaves it alone."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ...shared import actions
from ..state import layout, ledgers
from . import stores

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import Claim, Needs


# The claim of a run that was cut off keeps its half-done downloads for this long.
_LIFETIME_SECONDS = 3 * 24 * 3600


@actions.STAKE_CLAIM.handler
def stake(claim: Claim, progress: Progress) -> None:
    if claim["needs"]:
        stores.register(layout.store(claim["store"]))
    with ledgers.editing("claims") as claims:
        # A run that ends also drops the claims of cut-off runs that needed the same things.
        own = claims.pop(claim["run"], {"needs": None})["needs"]
        for run in [run for run, each in claims.items() if run not in standing(claims) or each["needs"] == own]:
            del claims[run]
        if claim["needs"]:
            claims[claim["run"]] = {"needs": claim["needs"], "time": time.time()}


def standing(claims: dict[str, Any]) -> dict[str, Needs]:
    return {run: claim["needs"] for run, claim in claims.items() if time.time() - claim["time"] < _LIFETIME_SECONDS}
