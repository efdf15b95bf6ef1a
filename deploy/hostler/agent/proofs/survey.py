"""Finds out what a server can do. The engine is asked first, and a request is spent only where it is owed or cheap."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Callable

from ...shared.concealing import conceal
from ...shared.failure import Failure
from ...shared.sizes import amount
from ...shared.smoke.exchanges import NotReady
from ...shared.smoke.patience import Busy
from ..observe import local_http
from ..runtime import podman
from ..system import gpu_use, processes
from . import long_texts, statements, tries
from .subject import Subject, lacking, unknown, works

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.proofs import Abilities, Ability, Standing
    from ...shared.types.releases import Figures
    from ...shared.types.switches import Server

# At this speed a tool call takes some 20 s, even if its prompt is read a token at a time.
_QUICK_TOKENS_PER_SECOND = 10
BUSY = "It was too busy with other clients to be asked."


def of(
    server: Server, figures: Figures | None, owed: Collection[Ability], spared: Collection[Ability], progress: Progress
) -> Abilities:
    """What is `owed` is tried whatever it costs, and what is only `spared` is left at the engine's word.

    `figures` are None for a server that had no time for its smoke check.
    """
    name, checks = server["container"] or "", server["checks"]
    abilities: Abilities = {"context": None, "slots": None, "found": dict.fromkeys(owed, unknown(BUSY))}
    client = local_http.SmokeClient(checks, name, progress)
    # First, as a server that loads on demand has its model in memory now.
    on_gpus = _on_gpus(server) if server["gpus"] or "gpu" in owed else None
    if figures:
        model = checks["model"] or figures.get("model", "")
        subject = Subject(client, checks, model, figures["tokens_per_second"])
        with suppress(Busy):
            said = _statements(subject, server)
            abilities = {**said, "found": {**abilities["found"], **said["found"]}}
            for ability, way in _worth_trying(subject, said, owed, spared).items():
                if ability in owed:
                    progress("prove", f"{name}: {ability}")
                tried = _try(subject, ability, way)
                abilities["found"][ability] = (
                    said["found"].get(ability, tried) if tried["state"] == "unknown" else tried
                )
    if on_gpus:
        abilities["found"]["gpu"] = on_gpus
    for standing in abilities["found"].values():
        standing["detail"] = conceal(standing["detail"], [client.key or ""])
    return abilities


def _statements(subject: Subject, server: Server) -> Abilities:
    said: Abilities = {"context": None, "slots": None, "found": {}}
    if subject.kind != "http":
        with suppress(Failure):
            said = statements.of(subject)
    limit = server["implied"]["slots"] if "implied" in server else None
    return {**said, "slots": min(filter(None, [said["slots"], limit]), default=None)}


def _worth_trying(
    subject: Subject, said: Abilities, owed: Collection[Ability], spared: Collection[Ability]
) -> dict[Ability, Callable[[], Standing]]:
    ways: dict[Ability, Callable[[], Standing]] = {
        "key": partial(tries.key, subject),
        "draft": partial(tries.draft, subject),
        "vision": partial(tries.vision, subject),
        "tools": partial(tries.tools, subject, said["context"]),
        "context": partial(_context, subject, said["context"]),
    }
    settled = {ability for ability, word in said["found"].items() if word["state"] != "offered"}
    # Few engines say whether they have tools, and any can be asked for a call with no harm.
    likely = {*said["found"], *(["tools"] if subject.kind == "chat" else [])} - set(spared)
    wanted = {*owed, *(likely if (subject.speed or 0) >= _QUICK_TOKENS_PER_SECOND else [])}
    return {ability: way for ability, way in ways.items() if ability in wanted - settled}


def _try(subject: Subject, ability: Ability, way: Callable[[], Standing]) -> Standing:
    sent = subject.requests
    try:
        standing = way()
    except NotReady as failure:
        standing = unknown(failure.message)
    except Failure as failure:
        standing = lacking(f"A request that needs it fails. {failure.message}")
    if standing["state"] in ("unknown", "lacking") and subject.requests > sent:
        _require_answer(subject, f"It no longer answers since it was tried for `{ability}`. {standing['detail']}")
    return standing


def _require_answer(subject: Subject, complaint: str) -> None:
    """A try may have broken the server. Or it is still at work on one that was given up, as on an image on the CPU."""
    deadline = time.monotonic() + subject.checks["load_timeout"]
    while True:
        began = time.monotonic()
        try:
            subject.infer("Hello")
            return
        except Failure as failure:
            has_waited = isinstance(failure, NotReady) and time.monotonic() - began >= subject.timeout
            if not has_waited or time.monotonic() > deadline:
                raise Failure(conceal(f"{complaint} Then: {failure.message}", [subject.client.key or ""])) from None


def _context(subject: Subject, stated: int | None) -> Standing:
    wanted = subject.checks.get("context")
    if subject.kind in ("embedding", "rerank") and wanted is None:
        wanted = stated
    return long_texts.takes(subject, wanted, stated) if wanted else unknown("It does not say what its context is.")


def _on_gpus(server: Server) -> Standing:
    cards = server["gpus"]
    if not cards:
        return lacking("It has been given no GPU.")
    container = podman.container(server["container"] or "")
    used = gpu_use.in_use(cards, processes.family(container["pid"])) if container and container["running"] else None
    if used is None:
        return unknown("The driver does not say which GPUs its processes use.")
    if not used:
        named = " or ".join(f"the GPU at {gpu['pci']} ({gpu['target']})" for gpu in cards)
        return lacking(f"It runs on the CPU: none of its processes uses {named}.")
    share = f"{len(used)} of {len(cards)} GPUs" if len(cards) > 1 else "its GPU"
    sizes = [size for size in used.values() if size]
    return works(f"{amount(sum(sizes))} on {share}" if len(sizes) == len(used) else f"on {share}")
