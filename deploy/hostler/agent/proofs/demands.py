"""What a server is held to, and which of that it does not meet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared.proof_terms import id_of

if TYPE_CHECKING:
    from ...shared.types.proofs import Abilities, Ability, Unmet
    from ...shared.types.releases import Proof
    from ...shared.types.switches import Server

# What the same model must not lose on a new engine.
_KEPT: tuple[Ability, ...] = ("draft", "vision", "tools")
_HAS = ("works", "offered")


def recorded(proof: Proof | None) -> Abilities | None:
    return proof["figures"].get("abilities") if proof and proof["figures"] else None


def asked(server: Server) -> list[Ability]:
    """By `smoke`, in so many words."""
    checks = server["checks"]
    context: list[Ability] = ["context"] if "context" in checks else []
    return _not_waived(server, [*checks.get("require", []), *context])


def owed(server: Server) -> list[Ability]:
    return _not_waived(server, [*_implied(server), *asked(server)])


def _implied(server: Server) -> list[Ability]:
    return server["implied"]["abilities"] if "implied" in server else []


def _not_waived(server: Server, abilities: list[Ability]) -> list[Ability]:
    return [each for each in dict.fromkeys(abilities) if id_of(each) not in server.get("waived", [])]


def _is_same_model(old: Server, new: Server) -> bool:
    """Where Hostler stages none, a model is known only by its name."""
    return (old.get("model") or old["checks"]["model"]) == (new.get("model") or new["checks"]["model"])


def is_new_engine(old: Server, new: Server) -> bool:
    """For the same model."""
    return _is_same_model(old, new) and old.get("image") != new.get("image")


def inherited(old: Server, new: Server) -> dict[Ability, str]:
    """The state of each ability that the model had before. One that the config no longer asks for may go."""
    before = recorded(old["proof"]) if _is_same_model(old, new) else None
    dropped = set(_implied(old)) - set(_implied(new))
    states = {key: each["state"] for key, each in before["found"].items()} if before else {}
    return {key: states[key] for key in _not_waived(new, list(_KEPT)) if states.get(key) in _HAS and key not in dropped}


def unmet(server: Server, found: Abilities, among: list[Ability], before: Abilities | None = None) -> list[Unmet]:
    """What is only implied gets the benefit of a doubt. `before` is what this same release was found to do."""
    fixes = server["implied"]["fixes"] if "implied" in server else {}
    return [
        {
            "id": id_of(ability),
            "evidence": standing["detail"],
            "fix": fixes.get(ability, ""),
            "had_passed": before is not None
            and ability in before["found"]
            and before["found"][ability]["state"] in _HAS,
        }
        for ability, standing in found["found"].items()
        if ability in among
        and (standing["state"] == "lacking" or (standing["state"] == "unknown" and ability in asked(server)))
    ]
