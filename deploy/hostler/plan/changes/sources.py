"""What differs in where the image and the files come from: keys, pins, patches and content."""

import re

from ...release.assembly import UNKNOWN_ID
from ...shared.types.releases import Release
from .comparison import Comparison

# The line that gives the wanted paths is there once for all of them.
_AWAITED = r"unit (ExecStartPre=timeout \$\{HOSTLER_WAIT\}|Wants=|After=)"
_ORIGIN = re.compile(r"(?s)(?P<name>.*?)(?: at (?P<pin>\w{12}))?(?: \+ working tree (?P<tree>\w{12}))?")
_MOST_FILES = 3


def _origin(release: Release, label: str) -> re.Match[str]:
    found = _ORIGIN.fullmatch(release["origins"][label])
    assert found is not None
    return found


def image(both: Comparison) -> None:
    old, new = _origin(both.old, "image"), _origin(both.new, "image")
    is_other = both.old["image"] != both.new["image"]
    said = len(both.found)
    keys = [each for each in both.reworded("image") if each[0][1] not in ("patches", "builder")]
    for path, was, now in keys:
        names_it = path[1] in ("git", "ref", "path", "pull", "local")
        if old["name"] != new["name"] if names_it else is_other:
            both.say_values(path, was or _default_ref(both.old, path), now or _default_ref(both.new, path))
    if not both.has_settings and old["name"] != new["name"]:
        both.say("image", f"{old['name']} -> {new['name']}", old["name"], new["name"])
    _image_pin(both, old, new)
    if is_other:
        _patches(both)
        if len(both.found) == said and UNKNOWN_ID not in (both.old["image"], both.new["image"]):
            _other_image(both, new["name"])
        both.claim(r"unit (Image=|Volume=hostler-cache-)")


def _default_ref(release: Release, path: tuple[str, ...]) -> str | None:
    return "HEAD" if path[1] == "ref" and "git" in release["settings"]["config"]["image"] else None


def _image_pin(both: Comparison, old: re.Match[str], new: re.Match[str]) -> None:
    sources = both.old.get("source"), both.new.get("source")
    if old["pin"] and new["pin"] and old["pin"] != new["pin"]:
        kinds = ["commit" if each else "digest" for each in sources]
        if sources[0] and sources[1] and sources[0]["git"] == sources[1]["git"]:
            what = f"commits {old['pin']}..{new['pin']}"
        else:
            what = f"{kinds[0]} {old['pin']} -> {kinds[1]} {new['pin']}"
        both.say("image", what, old["pin"], new["pin"])
    if old["tree"] != new["tree"]:
        what = f"working tree {old['tree'] or '(no edits)'} -> {new['tree'] or '(no edits)'}"
        both.say("image", what, old["tree"], new["tree"])


def _patches(both: Comparison) -> None:
    if not both.has_settings:
        _patch_counts(both)
        return
    old, new = ({patch[0]: patch[1] for patch in each["settings"]["patches"]} for each in (both.old, both.new))
    if list(old.values()) == list(new.values()):
        return  # A patch's name is no part of the image.
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            what = "added" if name not in old else "removed" if name not in new else "edited"
            both.say("image.patches", f"{name} {what}", old.get(name), new.get(name))
    if [name for name in old if name in new] != [name for name in new if name in old]:
        both.say_values(("image", "patches"), list(old), list(new))


def _patch_counts(both: Comparison) -> None:
    """The first releases did not even count their patches."""
    counts = []
    for release in (both.old, both.new):
        source = release.get("source")
        found = re.search(r"\d+ patch(es)?", source.get("changes", "")) if source else None
        counts.append(found[0] if found else "none" if release.get("dialect", 1) > 3 else None)
    if None not in counts and counts[0] != counts[1]:
        both.say("image.patches", f"{counts[0]} -> {counts[1]}", counts[0], counts[1])


def _other_image(both: Comparison, name: str) -> None:
    if not both.new.get("source"):
        what = f"{name} names another image"
    elif both.has_settings:
        what = "the same source, built for other hardware or by another recipe"
    else:
        what = "the same source, built with other patches, options or hardware"
    both.say("image", what, both.old["image"], both.new["image"], "other")


def mounts(both: Comparison) -> None:
    """The model, the draft, the adapters and the other files."""
    for label in {**both.old["origins"], **both.new["origins"]}:
        said = len(both.found)
        old, new = both.old["origins"].get(label), both.new["origins"].get(label)
        if label == "image":
            continue
        if old and new:
            _mount(both, label)
        else:
            both.say(label, f"{new} added" if new else f"{old} removed", old, new)
        if len(both.found) > said:
            # A file that is used where it lies has a line of its own.
            both.claim(rf"unit (Volume|PodmanArgs)=.*({_mounted_at(label)}|/blobs/)|{_AWAITED}")


def _mounted_at(label: str) -> str:
    kind, _, name = label.partition(".")
    inside = name if kind == "files" else "/models/main" if kind == "model" else f"/models/{kind}/{name}".rstrip("/")
    return rf'[:=]{re.escape(inside)}[:/"]'


def _files(release: Release, label: str) -> dict[str, str]:
    lines = [line for line in release["unit"].split("\n") if re.search(_mounted_at(label), line)]
    return next((files for tree, files in release["trees"].items() if any(tree in line for line in lines)), {})


def _mount(both: Comparison, label: str) -> None:
    old, new = _origin(both.old, label), _origin(both.new, label)
    before, after = _files(both.old, label), _files(both.new, label)
    picks_others = before.keys() != after.keys() or both.old["paths"].keys() != both.new["paths"].keys()
    has_effect = {
        **dict.fromkeys(["url", "path", "upload"], old["name"] != new["name"]),
        "hub": old["name"] != new["name"] or picks_others,
        **dict.fromkeys(["include", "exclude", "file"], picks_others),
        "revision": old["pin"] != new["pin"],
        "sha256": before != after or both.old["paths"] != both.new["paths"],
    }
    said = len(both.found)
    for path, was, now in both.reworded(*label.split(".", 1)):
        if path[-1] == "revision" and all("hub" in each for each in both.configs(*path[:-1])):
            was, now = was or "main", now or "main"
        if path[-1] in has_effect and (both.claim_echoes(path, was, now) or has_effect[path[-1]]):
            both.say_values(path, was, now)
    if not both.has_settings and old["name"] != new["name"]:
        both.say(label, f"{old[0]} -> {new[0]}", old[0], new[0])
    elif old["name"] == new["name"] and old["pin"] != new["pin"]:
        both.say(label, f"revisions {old['pin']}..{new['pin']}", old["pin"], new["pin"])
    if before and after and before != after and len(both.found) == said:
        both.say(label, _file_words(before, after))


def _file_words(old: dict[str, str], new: dict[str, str]) -> str:
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    words = [f"{name} {'added' if name not in old else 'removed' if name not in new else 'edited'}" for name in names]
    more = f", and {len(words) - _MOST_FILES} more files" if words[_MOST_FILES:] else ""
    return ", ".join(words[:_MOST_FILES]) + more
