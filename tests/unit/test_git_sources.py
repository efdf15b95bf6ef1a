"""`image.git`: a commit gives the same files whatever the origin's format and the user's git config. git is real."""

import hashlib
import os
import shutil
from contextlib import closing

import pytest

from hostler.pins import git
from hostler.pins.errors import Gone
from hostler.shared import git_lfs, git_mirrors
from lab.git import Checkout
from lab.serving import Server
from unit_support.sources import LFS_ATTRIBUTES, Store, files_of, needs_lfs, own_home

# An older git ignores the keys that it does not know, and takes the variables instead.
HABITS = {
    "sha256": ("[init]\ndefaultObjectFormat = sha256\n", {"GIT_DEFAULT_HASH": "sha256"}),
    "reftable": ("[init]\ndefaultRefFormat = reftable\n", {"GIT_DEFAULT_REF_FORMAT": "reftable"}),
    "explicit": ("[safe]\nbareRepository = explicit\n", {}),
    "files": ("[core]\nautocrlf = true\nsymlinks = false\nattributesFile = ~/attributes\n", {}),
    "hooks": ("[core]\nhooksPath = ~/template/hooks\n", {}),
    "template": ("[init]\ntemplateDir = ~/template\n", {}),
    "remote": ("[clone]\ndefaultRemoteName = upstream\n[submodule]\nrecurse = true\n", {}),
    "variables": ("", {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.autocrlf", "GIT_CONFIG_VALUE_0": "true"}),
}
PATCH = b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-two\n+patched\n"


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    return own_home(tmp_path / "home", monkeypatch)


@pytest.fixture
def store(tmp_path, monkeypatch):
    return Store(tmp_path / "store", monkeypatch)


@pytest.fixture
def origin(tmp_path):
    return Checkout(tmp_path / "origin")


def url_of(repo):
    return f"file://{repo.folder}"


@pytest.mark.parametrize(("habit", "object_format"), [*((each, "sha1") for each in HABITS), ("explicit", "sha256")])
def test_a_pin_a_fetch_and_a_relay_under_any_config(tmp_path, store, user_config, monkeypatch, habit, object_format):
    origin, library = (Checkout(tmp_path / name, f"--object-format={object_format}") for name in ("origin", "library"))
    library.commit({"lib.h": "one\n"})
    origin.git("submodule", "add", "../library", "lib")
    (origin.folder / "link").symlink_to("a")
    first = origin.commit({"a": "one\n"})
    origin.git("tag", "v1")
    second, url = origin.commit({"a": "two\n"}), url_of(origin)
    (user_config.parent / "attributes").write_text("* text eol=crlf\n")
    for name in ("post-checkout", "reference-transaction"):
        hook = user_config.parent / "template/hooks" / name
        hook.parent.mkdir(parents=True, exist_ok=True)
        hook.write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
    user_config.write_text(HABITS[habit][0])
    for name, value in HABITS[habit][1].items():
        monkeypatch.setenv(name, value)

    assert git.resolve(url, "main") == second and git.resolve(url, first[:9]) == first
    assert git.commits_between(url, first, second) == 1
    wanted, fetched = files_of(origin.folder), store.check_out(url, second)
    assert files_of(fetched) == wanted and not (fetched / ".git/reftable").exists()
    git_mirrors.apply_patch(str(fetched), "patch", PATCH)
    assert (fetched / "a").read_bytes() == b"patched\n"

    shutil.rmtree(store.folder)
    store.relay(url, second)
    for each in (origin, library):
        shutil.rmtree(each.folder)
    relayed = store.check_out(url, second)
    assert files_of(relayed) == wanted and Checkout(relayed).git("describe", "--tags").startswith("v1-1-g")


def test_a_fetch_still_follows_the_users_config(origin, store, user_config):
    commit = origin.commit({"a": "a"})
    user_config.write_text(f'[url "{url_of(origin)}"]\ninsteadOf = file:///elsewhere\n')
    assert git.resolve("file:///elsewhere", "main") == commit
    assert files_of(store.check_out("file:///elsewhere", commit)) == {"a": b"a"}


def test_a_mirror_that_the_users_default_spoilt_is_replaced(origin, store):
    commit = origin.commit({"a": "a"})
    mirror = store.folder / f"sources/{hashlib.sha256(url_of(origin).encode()).hexdigest()[:16]}.git"
    Checkout(mirror, "--bare", "--object-format=sha256")
    assert files_of(store.check_out(url_of(origin), commit)) == {"a": b"a"}
    assert list(mirror.parent.glob("*.git")) == [mirror]


@pytest.mark.parametrize("emptied", ["HEAD", "config"])
def test_a_mirror_keeps_its_commits_through_a_power_cut(origin, store, emptied):
    commit = origin.commit({"a": "a"})
    store.check_out(url_of(origin), commit)
    shutil.rmtree(origin.folder)
    [mirror] = store.folder.glob("sources/*.git")
    (mirror / emptied).write_text("")
    assert files_of(store.check_out(url_of(origin), commit)) == {"a": b"a"}


def test_a_pull_request_even_from_a_server_that_hands_out_only_tips(origin, store, user_config):
    base, url = origin.commit({"a": "base"}), url_of(origin)
    origin.git("switch", "--detach")
    pinned = origin.commit({"a": "proposed"})
    origin.git("update-ref", "refs/pull/1/head", pinned)
    assert git.resolve(url, "pull/1/head") == git.resolve(url, "refs/pull/1/head") == pinned
    with pytest.raises(Gone, match="no branch or tag pull/2/head"):
        git.resolve(url, "pull/2/head")

    origin.git("update-ref", "refs/pull/1/head", origin.commit({"a": "revised"}))
    origin.git("switch", "main")
    user_config.write_text("[protocol]\nversion = 0\n")
    assert files_of(store.check_out(url, pinned)) == {"a": b"proposed"}

    origin.git("branch", "pull/1/head")
    assert git.resolve(url, "pull/1/head") == base


def test_a_second_relay_sends_only_the_new_commit(origin, store):
    store.relay(url_of(origin), origin.commit({"noise": os.urandom(100_000)}))
    store.relay(url_of(origin), origin.commit({"a": "a"}))
    assert 0 < store.sent_bytes < 1000


@pytest.fixture
def with_lfs(origin):
    origin.git("lfs", "install", "--local")
    return url_of(origin), origin.commit({**LFS_ATTRIBUTES, "kernel.bin": "content", "empty.bin": ""})


@needs_lfs
def test_lfs_content_is_fetched_kept_and_verified(origin, store, with_lfs):
    assert (store.check_out(*with_lfs, with_lfs=False) / "kernel.bin").read_text().startswith("version ")
    built = store.check_out(*with_lfs)
    assert not store.notes
    assert files_of(built) == files_of(origin.folder) and Checkout(built).git("status", "--porcelain") == ""
    [kept] = store.folder.glob("sources/*.git/lfs/objects/*/*/*")
    kept.unlink()
    kept.write_bytes(b"\0" * len("content"))
    assert (store.check_out(*with_lfs) / "kernel.bin").read_text() == "content"
    shutil.rmtree(origin.folder)
    assert (store.check_out(*with_lfs) / "kernel.bin").read_text() == "content" and not store.notes


@needs_lfs
def test_lfs_content_comes_with_a_relay_to_a_host_without_git_lfs(origin, store, with_lfs, monkeypatch):
    store.relay(*with_lfs)
    monkeypatch.setattr(git_lfs.commands, "which", lambda name: None)
    assert files_of(store.check_out(*with_lfs)) == files_of(origin.folder) and not store.notes


@needs_lfs
def test_lfs_content_that_the_origin_lacks_is_a_note(origin, store, with_lfs):
    shutil.rmtree(origin.folder / ".git/lfs/objects")
    assert (store.check_out(*with_lfs) / "kernel.bin").read_text().startswith("version ")
    assert "for kernel.bin of" in store.notes[0] and "git-lfs could not fetch them: " in store.notes[0]


@needs_lfs
def test_a_token_from_the_users_settings_is_in_no_line_of_git_lfs(origin, store, with_lfs, user_config):
    store.check_out(*with_lfs, with_lfs=False)
    said = []
    store._progress = lambda step, line: said.append(line)
    with closing(Server("127.0.0.1", lambda exchange: exchange.send(403), [], None)) as server:
        user_config.write_text(f'[url "{server.url.replace("//", "//me:t0ken@")}/a"]\ninsteadOf = {with_lfs[0]}\n')
        store.check_out(*with_lfs)
    assert f"{server.url}/a" in said[-1] and not any("t0ken" in line for line in said)


def test_without_git_lfs_the_pointers_are_named(origin, store, monkeypatch):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 7\n"
    commit = origin.commit({**LFS_ATTRIBUTES, **{f"{number}.bin": pointer for number in range(5)}, "doc": pointer})
    monkeypatch.setattr(git_lfs.commands, "which", lambda name: None)
    store.check_out(url_of(origin), commit)
    [note] = store.notes
    assert "pointers, not the content, for 0.bin, 1.bin, 2.bin and 2 more of" in note and "install git-lfs" in note
