"""Goes through two releases, from the keys of the config to what none of them accounts for."""

from collections.abc import Iterable, Sequence

from ...release.assembly import UNKNOWN_ID
from ...shared.types.releases import Release
from . import causes, launches, routes, secrets, sources
from .comparison import Comparison
from .difference import Difference

# In a plan's line and a history entry. `hostler diff` has them all.
_MOST_IN_A_LINE = 20


def between(old: Release, new: Release, secret_values: Sequence[str] = ()) -> list[Difference]:
    """`secret_values` are concealed, should the config hold one in the open."""
    both = Comparison(old, new, secret_values)
    launches.flags(both)
    launches.variables(both)
    launches.unit_keys(both)
    sources.image(both)
    sources.mounts(both)
    launches.names(both)
    launches.checks(both)
    secrets.secrets(both)
    if both.is_gateway:
        routes.routes(both)
    launches.other_keys(both)
    has_other_cause = any([causes.gpus(both), causes.templates(both), causes.upgrade(both)])
    launches.engine_keys(both, has_other_cause)
    # What Hostler derives for a preview is a guess, until the image has been asked and the files are there.
    if new["id"] != UNKNOWN_ID or not both.found:
        causes.the_rest(both)
    if not both.found and new["id"] not in (old["id"], UNKNOWN_ID):
        both.say("release", _last_resort(both), old["id"], new["id"], "other")
    return both.found


def _last_resort(both: Comparison) -> str:
    if both.old["paths"] != both.new["paths"]:
        return "a `path` has another `sha256`"
    if both.is_gateway:
        return "HAProxy's files differ"
    if list(both.commands[0]) != list(both.commands[1]):
        return "the same flags, in another order"
    return "the same settings, written differently in its unit or entrypoint"


def in_a_line(found: Iterable[Difference]) -> str:
    words = [each.words for each in found]
    more = [f"and {len(words) - _MOST_IN_A_LINE} more"] if words[_MOST_IN_A_LINE:] else []
    return "; ".join([*words[:_MOST_IN_A_LINE], *more])
