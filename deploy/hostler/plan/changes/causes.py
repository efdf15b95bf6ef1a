"""What differs with no key of the config behind it: GPUs, templates, an upgrade, and whatever is left then."""

from ...release import rendering
from ...shared.types.releases import Gpu
from .comparison import Comparison, leaves
from .parts import Part

_FOLLOWS_THE_GPUS = r"unit (AddDevice=|Label=io\.hostler\.gpus=|ExecStartPre=.*(/dev/|nvidia)|PodmanArgs=--group-add=)"


def gpus(both: Comparison) -> bool:
    old, new = both.old["gpus"], both.new["gpus"]
    backends = [{gpu["backend"] for gpu in each} for each in (old, new)]
    cards = [
        [_card(gpu, with_backend=all(backends) and backends[0] != backends[1]) for gpu in each] for each in (old, new)
    ]
    if cards[0] == cards[1]:
        return False
    picks_others = [gpu["index"] for gpu in old] != [gpu["index"] for gpu in new]
    for key, has_effect in (("gpus", picks_others), ("backend", backends[0] != backends[1])):
        for path, was, now in both.reworded(key) if has_effect else ():
            both.say_values(path, was, now)
    before, after = (", ".join(each) or "none" for each in cards)
    both.say("GPUs", f"{before} -> {after}", before, after, "other")
    both.claim(_FOLLOWS_THE_GPUS)
    return True


def _card(gpu: Gpu, with_backend: bool) -> str:
    return f"{gpu['target']} at {gpu['pci']}" + (f" ({gpu['backend']})" if with_backend else "")


def templates(both: Comparison) -> bool:
    """An edit of a comment changes no release, so a template is named only if what it writes differs."""
    if not both.has_settings:
        return False
    old, new = both.old["settings"]["templates"], both.new["settings"]["templates"]
    has_effect = {
        rendering.UNIT: both.has_open("unit"),
        rendering.ENTRYPOINT: both.has_open("entrypoint", "flag", "variable", "command"),
    }
    of_gateway = both.is_gateway and both.old["entrypoint"] != both.new["entrypoint"]
    edited = [name for name in old | new if old.get(name) != new.get(name) and has_effect.get(name, of_gateway)]
    for name in edited:
        what = "added" if name not in old else "removed" if name not in new else "edited"
        both.say(f"templates/{name}", what, old.get(name), new.get(name), "other")
    return bool(edited)


def upgrade(both: Comparison) -> bool:
    # Before the third, a release may not say which dialect it is in.
    old, new = (max(each.get("dialect", 2), 2) for each in (both.old, both.new))
    is_reworded = both.has_open("unit", "entrypoint", "flag", "variable", "command") or both.is_gateway
    if old == new or not is_reworded:
        return False
    keys = dict.fromkeys(part.name for side in both.open_lines for part, _ in side if part.kind == "unit")
    what = f"written by {'a newer' if new > old else 'an earlier'} Hostler"
    both.say("upgrade", what + (f", and the unit differs in {', '.join(keys)}" if keys else ""), cause="other")
    both.claim("unit ")
    return True


def the_rest(both: Comparison) -> None:
    """As the unit and the entrypoint have it, such as a flag that Hostler derives."""
    for part, values in both.open_parts.items():
        for path, old, new in leaves((part.name,), *values):
            both.say_values(path, old, new, "other", ".".join([str(part), *path[1:]]))
    for part in dict.fromkeys(part for side in both.open_lines for part, _ in side):
        old, new = (_values(side, part) for side in both.open_lines)
        both.say_values((part.name,), old, new, "other", str(part))


def _values(lines: list[tuple[Part, str]], part: Part) -> str | list[str] | None:
    found = [value for each, value in lines if each == part]
    return found if len(found) > 1 else next(iter(found), None)
