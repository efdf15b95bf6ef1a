"""Holds a server that answers to its proofs: before a commit, and for `smoke`, `doctor` and a deep check."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ...shared.proof_terms import in_words
from ...shared.smoke.patience import Busy
from ..observe import local_http
from ..proofs import demands, survey
from ..state import deployed
from . import records, way_back

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.proofs import Abilities, Unmet
    from ...shared.types.releases import Figures, ProofReport, ProofRequest
    from ...shared.types.switches import Server, Switch


def has_proofs(server: Server) -> bool:
    return bool(server["release"]) and server["standard"] == "generates" and server["checks"].get("kind") != "gateway"


def predecessor(switch: Switch, new: Server) -> Server | None:
    name = new["container"] or ""
    former = switch.get("renamed_services", {}).get(name)
    return next((old for old in switch["stop"] if old["container"] in (name, former) and has_proofs(old)), None)


def take_baseline(switch: Switch, new: Server, progress: Progress) -> None:
    """What an old server can do has to be known before its stop. Earlier Hostlers did not record it."""
    old = predecessor(switch, new)
    is_needed = old and old["serving"] and new.get("binding") == "all" and demands.is_new_engine(old, new)
    if old and is_needed and not demands.recorded(old["proof"]) and (figures := _figures(old, progress)):
        with suppress(Failure):  # A broken server must not stand in the way of its successor.
            figures = {**figures, "abilities": survey.of(old, figures, [], [], progress)}
            old["proof"] = {**(old["proof"] or records.blank_proof()), "figures": figures}


def _figures(server: Server, progress: Progress) -> Figures | None:
    """Those of its last smoke check, if they say which model to ask."""
    known = server["proof"]["figures"] if server["proof"] else None
    return known if known and server["checks"]["model"] else _smoke_check(server, progress)


def _smoke_check(server: Server, progress: Progress) -> Figures | None:
    with suppress(Failure, Busy):
        return local_http.SmokeClient(server["checks"], server["container"] or "", progress).smoke_check()
    return None


def hold(new: Server, old: Server | None, figures: Figures | None, progress: Progress) -> None:
    """Adds what it can do to `figures`. Raises for an unmet proof that binds it, and notes any other."""
    owed, binding = demands.owed(new), new.get("binding")
    had = demands.inherited(old, new) if old else {}
    must_keep = had if old and binding == "all" and demands.is_new_engine(old, new) else {}
    # Like is compared with like: a try with a try, and the engine's word with its word.
    tried, said = ([key for key in must_keep if had[key] == state] for state in ("works", "offered"))
    found = survey.of(new, figures, [*owed, *tried], said, progress)
    if figures:
        figures["abilities"] = found
    bound = {"all": [*owed, *must_keep], "asked": demands.asked(new), None: []}[binding]
    fatal = []
    for ability in dict.fromkeys([*owed, *had]):
        for unmet in demands.unmet(new, found, [ability]):
            if ability not in owed:
                where = "on the previous engine" if ability in must_keep else "in the previous release"
                unmet["evidence"] = f"The same model had `{ability}` {where}. {unmet['evidence']}"
            # A server that is too busy to be asked is kept, as it is by the smoke check.
            if ability in bound and found["found"][ability]["detail"] != survey.BUSY:
                fatal.append(unmet)
            else:
                progress("note", f"{new['container']}: {in_words(unmet)}")
    _note_doubts(new, old, found, progress)
    if fatal:
        raise Failure(_failure(fatal))


def _note_doubts(new: Server, old: Server | None, found: Abilities, progress: Progress) -> None:
    name = new["container"]
    for ability in demands.owed(new):
        if found["found"][ability]["state"] == "unknown" and ability not in demands.asked(new):
            progress("note", f"{name}: not proved: {ability}. {found['found'][ability]['detail']}")
    before = demands.recorded(old["proof"]) if old and demands.is_new_engine(old, new) else None
    if before and before["context"] and found["context"] and found["context"] < before["context"]:
        progress("note", f"{name}: a request gets {found['context']} tokens, and got {before['context']} before.")


def _failure(fatal: list[Unmet]) -> str:
    waiver = f"To accept that, set `ignore: [{', '.join(each['id'] for each in fatal)}]`."
    return " ".join([*map(in_words, fatal), waiver])


@actions.PROVE_RUNNING.handler
def prove_running(request: ProofRequest, progress: Progress) -> ProofReport:
    """Nothing is recorded."""
    record = deployed.record(request["service"])
    release = deployed.current_release(request["service"], record) if record else None
    if not (record and release):
        raise Failure(f"{request['service']} is no longer deployed.")
    server: Server = {**way_back.server_of(record["store"], release, None), "waived": request["waived"]}
    if implied := request["implied"]:
        # Only the release knows whether it was given GPUs.
        implied["abilities"] = [each for each in implied["abilities"] if each != "gpu" or server["gpus"]]
        server.setdefault("implied", implied)
    owed, before = demands.owed(server), demands.recorded(record["proof"])
    # A server that loads on demand holds no GPU until it has been asked something.
    figures = request["figures"] or _smoke_check(server, progress)
    found = survey.of(server, figures, owed, [], progress)
    return {"abilities": found, "unmet": demands.unmet(server, found, owed, before)}
