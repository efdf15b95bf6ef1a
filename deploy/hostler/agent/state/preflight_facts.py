"""Keeps what preflight has learnt, so that a snapshot can bring it along."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...shared import actions
from . import ledgers

if TYPE_CHECKING:
    from ...shared.types.progress import Progress


@actions.KEEP_PREFLIGHT_FACTS.handler
def keep(found: dict[str, Any], progress: Progress) -> None:
    with ledgers.editing("evidence") as facts:
        facts.update(found)
