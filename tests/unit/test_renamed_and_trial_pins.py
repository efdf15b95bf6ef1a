"""What `hostler.lock` keeps through a rename, and what it does not keep of a trial with `--data`."""

import json

import pytest

from hostler.config.project import Member
from hostler.errors import Invalid
from hostler.pins import outdated, pinning
from hostler.pins.lockfile import Lockfile, Ref
from hostler.run.fleet.fleet import Fleet
from hostler.run.fleet.selection import Selection
from hostler.run.standalone.site import Site
from unit_support import load, write

URL = "https://git.invalid/engine"
TRIAL = "services.chat.image.ref=next"


class Origins:
    """A stand-in for every origin. All refs are at one commit, which is a digit repeated."""

    def __init__(self):
        self.at, self.asked = "1", []

    def ask(self, ref):
        self.asked.append(ref.name)
        files = {"model.bin": {"size": 9, "digest": "sha256:" + self.at * 64}}
        return {"id": self.at * 40, **({"files": files} if ref.kind == "hub" else {})}


@pytest.fixture
def origins(monkeypatch):
    monkeypatch.setattr(pinning, "ask_origin", (origins := Origins()).ask)
    return origins


def service(**keys):
    return {"engine": "custom", "command": ["serve"], "image": {"git": URL, "ref": "main"}, **keys}


def fleet(root, services, *data, only=(), hosts=("alpha",), **how):
    write(root, {"group_data/all.yaml": json.dumps({"services": services})})
    members = {name: Member(name) for name in hosts}
    return Fleet(Selection(root, list(members.values()), data, only, members), lambda name: None, **how)


def apply(root, services, *data, **how):
    found = fleet(root, services, *data, applying=True, **how)
    found.lockfile.save()
    return found


def update(root, services, *data):
    lockfile = Lockfile(root)
    pinning.pin(load(root, json.dumps({"services": services}), overrides=data), lockfile, ["*"])
    lockfile.save()


def used(found, name):
    pin = found.hosts["alpha"].inputs[name].image_pin
    return pin and pin["id"][0]


def kept(root):
    pins = json.loads((root / "hostler.lock").read_text())["pins"] if (root / "hostler.lock").exists() else {}
    return {f"{name} {key.split()[-1]}": pin["id"][0] for name, each in pins.items() for key, pin in each.items()}


def test_the_new_name_takes_the_pins_and_asks_no_origin(tmp_path, origins):
    model = {"hub": "org/model", "revision": "v1"}
    before = apply(tmp_path, {"old": service(model=model)}).hosts["alpha"].inputs["old"]
    origins.at, origins.asked = "2", []
    services, text = {"new": service(model=model, renamed_from="old")}, (tmp_path / "hostler.lock").read_text()
    assert not fleet(tmp_path, services, checking=True).hosts["alpha"].inputs["new"].unpinned
    assert (tmp_path / "hostler.lock").read_text() == text
    found = apply(tmp_path, services)
    assert found.pin_news[0] == f"new.image: keeps the pin of old, git {URL} main at 111111111111"
    assert found.pin_warnings == []
    # The old name keeps its pins, for hosts that still declare it.
    assert kept(tmp_path) == dict.fromkeys(["old main", "old v1", "new main", "new v1"], "1")
    for declared in (services, {"new": service(model=model)}):
        again = apply(tmp_path, declared)
        assert (again.pin_news, again.hosts["alpha"].inputs["new"].edition) == ([], before.edition)
    assert origins.asked == []


def test_pins_move_on_while_the_key_stays_and_come_along_when_renaming_back(tmp_path, origins):
    apply(tmp_path, {"a": service()})
    for digit, (old, new) in zip("234", ["ab", "ba", "ab"], strict=True):
        services = {new: service(renamed_from=old)}
        assert used(apply(tmp_path, services), new) == origins.at
        origins.at = digit
        update(tmp_path, services)
        assert used(apply(tmp_path, services), new) == digit


def test_moving_the_old_names_pins_for_other_hosts_leaves_the_new_names_alone(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    apply(tmp_path, {"new": service(renamed_from="old")})
    origins.at = "2"
    update(tmp_path, {"old": service()})
    assert used(apply(tmp_path, {"new": service(renamed_from="old")}), "new") == "1"


def test_pins_follow_a_chain(tmp_path, origins):
    apply(tmp_path, {"a": service()})
    origins.at = "2"
    found = apply(tmp_path, {"b": {"state": "absent", "renamed_from": "a"}, "c": service(renamed_from="b")})
    assert (used(found, "c"), origins.asked) == ("1", ["main"])


def test_a_ref_that_changes_with_the_name_is_pinned_afresh(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    origins.at = "2"
    assert used(apply(tmp_path, {"new": service(renamed_from="old", image={"git": URL, "ref": "next"})}), "new") == "2"


def test_an_unselected_rename_is_not_saved_and_still_counts_for_a_prune(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    found = apply(tmp_path, {"new": service(renamed_from="old"), "other": service(port=1)}, only=["other"])
    assert "new main" not in kept(tmp_path)
    found.widen()
    assert used(found, "new") == "1"


@pytest.mark.parametrize("besides", [{}, {"old": {"state": "absent"}}])
def test_a_rename_without_the_key_is_pointed_out_and_can_be_put_right(tmp_path, origins, besides):
    apply(tmp_path, {"old": service()})
    origins.at = "2"
    services = {**besides, "new": service()}
    for found in (fleet(tmp_path, services, checking=True), apply(tmp_path, services)):
        (warning,) = found.pin_warnings
        assert "at 111111111111 for old" in warning and "`renamed_from: old`" in warning
    assert kept(tmp_path)["new main"] == "2"
    found = apply(tmp_path, {"new": service(renamed_from="old")})
    assert found.pin_news[0].endswith("at 111111111111, in the place of its own 222222222222")
    assert kept(tmp_path)["new main"] == "1"


def test_a_second_service_on_the_same_ref_is_no_rename(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    Site("operations.image", tmp_path, "alpha", None).pin("image mine:1", Ref("git", URL, "main"), may_resolve=True)
    services = {"new": service(renamed_from="old")}
    apply(tmp_path, services)
    assert apply(tmp_path, {"new": service(), "other": service(port=1)}, only=["other"]).pin_warnings == []


@pytest.mark.parametrize("renamed", ['["a"]', '{"a": "b"}', '{"a": [1]}'])
def test_damaged_renames_are_refused(tmp_path, renamed):
    write(tmp_path, {"hostler.lock": f'{{"format": 1, "pins": {{}}, "renamed": {renamed}}}'})
    with pytest.raises(Invalid, match="is damaged"):
        Lockfile(tmp_path)


@pytest.mark.parametrize(
    "data",
    [
        TRIAL,
        f"services.chat.image={{git: '{URL}', ref: next}}",
        "services={chat: {image: {ref: next}}}",
    ],
)
def test_a_trial_is_used_and_not_kept(tmp_path, origins, data):
    found = apply(tmp_path, {"chat": service(model={"hub": "org/model", "revision": "v1"})}, data)
    assert (used(found, "chat"), kept(tmp_path)) == ("1", {"chat v1": "1"})
    assert ["trial" in line for line in found.pin_news] == [True, False]


@pytest.mark.parametrize(
    ("services", "data"),
    [
        ({"chat": service(image={"local": "x"}, model={"hub": "org/model"})}, "services.chat.model.revision=v2"),
        ({"chat": service(image={"local": "x"})}, "services.chat.files={/data: {hub: org/data}}"),
        ({"chat": service(image={"ref": "main"})}, f"services.chat.image.git={URL}"),
        ({}, f"services.chat={json.dumps(service(renamed_from='old'))}"),
    ],
)
def test_a_trial_alone_makes_no_lock_file(tmp_path, origins, services, data):
    project, lockfile = load(tmp_path, json.dumps({"services": services}), overrides=[data]), Lockfile(tmp_path)
    pinning.inherit(project, lockfile)
    assert [move.use.is_trial for move in pinning.pin(project, lockfile)] == [True]
    lockfile.save()
    assert not lockfile.unsaved and not (tmp_path / "hostler.lock").exists()


@pytest.mark.parametrize("data", ["services.chat.image.ref=main", "services.chat.port=1"])
def test_an_override_that_names_no_other_ref_is_no_trial(tmp_path, origins, data):
    apply(tmp_path, {"chat": service()}, data)
    assert kept(tmp_path) == {"chat main": "1"}


def test_a_ref_that_one_hosts_files_name_is_kept(tmp_path, origins):
    write(tmp_path, {"group_data/beta.yaml": "services: {chat: {image: {ref: next}}}"})
    apply(tmp_path, {"chat": service()}, TRIAL, hosts=("alpha", "beta"))
    assert kept(tmp_path) == {"chat next": "1"}


def test_a_trial_uses_an_existing_pin_and_never_moves_it(tmp_path, origins):
    apply(tmp_path, {"chat": service(image={"git": URL, "ref": "next"})})
    origins.at = "2"
    assert (used(apply(tmp_path, {"chat": service()}, TRIAL), "chat"), origins.asked) == ("1", ["next"])
    update(tmp_path, {"chat": service()}, TRIAL)
    assert kept(tmp_path) == {"chat next": "1"}


def test_a_rename_on_trial_is_not_kept(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    origins.at = "2"
    assert used(apply(tmp_path, {"new": service()}, "services.new.renamed_from=old"), "new") == "1"
    assert kept(tmp_path) == {"old main": "1"}


def test_a_check_resolves_only_trials_and_a_rollback_nothing(tmp_path, origins):
    services = {"chat": service(model={"hub": "org/model"})}
    assert (used(fleet(tmp_path, services, TRIAL), "chat"), origins.asked) == (None, [])
    found = fleet(tmp_path, services, TRIAL, checking=True)
    assert (list(found.hosts["alpha"].inputs["chat"].unpinned), origins.asked) == ([("model",)], ["next"])


def test_outdated_knows_of_renames_and_trials(tmp_path, origins):
    apply(tmp_path, {"old": service()})
    text = json.dumps({"services": {"new": service(renamed_from="old"), "chat": service(port=1)}})
    reviews = outdated.review(load(tmp_path, text, overrides=[TRIAL]), Lockfile(tmp_path))
    assert [each.detail for each in reviews] == ["up to date", "a trial, which is not pinned"]


def test_an_operation_keeps_no_ref_that_came_from_data(tmp_path, origins, capsys):
    site = Site("operations.image", tmp_path, "alpha", None, {"next"})
    for name in ("next", "next", "main"):
        assert site.pin("image mine:1", Ref("git", URL, name), may_resolve=True) == {"id": "1" * 40}
    assert (kept(tmp_path), origins.asked) == ({"image mine:1 main": "1"}, ["next", "main"])
    assert capsys.readouterr().err.count("This is a trial") == 1
