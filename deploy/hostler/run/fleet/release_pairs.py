"""Which two releases of a service `hostler diff` compares on each host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...config.problems import did_you_mean
from ...errors import HostlerError, Invalid
from ...plan.findings import Effect, Kind
from ...shared import actions
from ...shared.types.releases import Release
from ...shared.types.switches import Past
from .host import Host

_SECONDS = 30
# What a plan knows that bears on a comparison with the config.
_WORTH_A_NOTE = (Kind.PIN_MISSING, Kind.STATE_CHANGED, Kind.SECRET_UNVERIFIED, Kind.UPGRADE_WAITING)


@dataclass(frozen=True)
class Pair:
    """With a side missing, the notes say why there is nothing to compare."""

    old: Release | None = None
    new: Release | None = None
    notes: list[str] = field(default_factory=list)
    # To conceal, should the config hold one in the open.
    secret_values: list[str] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Stored:
    """What one host has of a service."""

    past: Past
    secret_values: list[str] = field(repr=False)


def with_config(host: Host, name: str) -> Pair:
    """The installed release, and the one that the config gives. The host has been surveyed."""
    plan = host.plan.services[name]
    stoppers = (Kind.STORE_MISSING, Kind.CANNOT_RUN, Kind.LOCAL_IMAGE_MISSING, Kind.OTHER_ACCOUNT)
    for finding in host.plan.findings:
        if finding.kind in stoppers and finding.service in (name, None):
            raise HostlerError(finding.detail)
    installed, wanted = plan.present["release"], plan.wanted
    notes = [f"{each.kind}: {each.detail}" for each in plan.findings if each.kind in _WORTH_A_NOTE]
    if installed is None:
        return Pair(None, wanted.release if wanted else None, ["It is not deployed."])
    if any(each.kind.cause == "host" and each.effect is not Effect.NOTE for each in plan.findings):
        notes.append("The host has drifted from its release too. See `hostler check`.")
    hidden = [*(wanted.secret_values if wanted else []), *_secret_values(host, [installed])]
    return Pair(installed, wanted.release if wanted else None, notes, hidden)


def _secret_values(host: Host, releases: Sequence[Release]) -> list[str]:
    """The host has them, so the controller needs none."""
    has_any = any(each["secrets"] for each in releases)
    return host.link.call(actions.REVEAL_ALL_SECRETS, None, limit=_SECONDS) if has_any else []


def read(host: Host, name: str) -> Stored:
    names = [name, *host.declared.former_names(name)]
    pasts = host.link.call(actions.READ_HISTORY, names, limit=_SECONDS)
    found = min((pasts[each] for each in names), key=lambda past: (not past["installed"], not past["releases"]))
    return Stored(found, _secret_values(host, list(found["releases"].values())))


def of_stored(name: str, hosts: Mapping[str, Stored], asked: Sequence[str]) -> dict[str, Pair]:
    """One release is compared with the installed one. A host that lacks one takes its own of the same edition."""
    named = [_find(name, hosts, each) for each in asked]
    pairs = {}
    for host, stored in hosts.items():
        sides = [_own(stored, hosts, each, word) for each, word in zip(named, asked, strict=True)]
        sides += (
            [] if sides[1:] else [stored.past["releases"].get(stored.past["installed"] or "", "It is not deployed.")]
        )
        old, new = (None if isinstance(each, str) else each for each in sides)
        pairs[host] = Pair(old, new, [each for each in sides if isinstance(each, str)], stored.secret_values)
    return pairs


def _find(name: str, hosts: Mapping[str, Stored], word: str) -> list[Release]:
    """Each host's copy of the release that starts so, or else all releases of the edition that does."""
    known = [release for stored in hosts.values() for release in stored.past["releases"].values()]
    for key in ("id", "edition"):
        matches = [each for each in known if each[key].startswith(word)]
        if len(names := sorted({each[key] for each in matches})) > 1:
            raise Invalid(f"{word} could be any of {', '.join(names)}. Give more of it.")
        if matches:
            return matches
    entries = [entry for stored in hosts.values() for entry in stored.past["entries"]]
    made = [
        each for each in entries if any((own or "").startswith(word) for own in (each["release"], each.get("edition")))
    ]
    if not made:
        similar = did_you_mean(word, {each["id"] for each in known})
        raise Invalid(f"No selected host has a release {word} of {name}.{similar} See `hostler history`.")
    why = "has been pruned" if any(each["outcome"] == "committed" for each in made) else "failed, and was not kept"
    raise Invalid(
        f"Release {made[0]['release']} of {name} {why}, so it cannot be compared. "
        f"`hostler history` still has what it changed: {'; '.join(made[0]['reasons'])}"
    )


def _own(stored: Stored, hosts: Mapping[str, Stored], named: list[Release], word: str) -> Release | str:
    """Or else a sentence on why there is none."""
    own = stored.past["releases"]
    alike = [own[each] for each in dict.fromkeys(release["id"] for release in named) if each in own]
    if not alike:
        editions = {(each["service"], each["edition"]) for each in named}
        alike = [each for each in own.values() if (each["service"], each["edition"]) in editions]
        # A new secret or other hardware makes another release of the same edition.
        is_installed = any(other.past["installed"] == each["id"] for other in hosts.values() for each in named)
        alike = [each for each in alike if (each["id"] == stored.past["installed"]) == is_installed] or alike
    if alike[1:]:
        return f"It has several releases of that edition: {', '.join(each['id'] for each in alike)}. Name one."
    return alike[0] if alike else f"It has no release {word}, and none of the same edition."
