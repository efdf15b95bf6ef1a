"""`image.path`: what a build gets of a working tree, and how much is sent for it. git is real."""

import os
import random
import shutil
from pathlib import Path

import pytest

from hostler.errors import HostlerError
from hostler.pins import tree_listing, working_trees
from hostler.shared.failure import Failure
from lab.git import Checkout
from unit_support.sources import LFS_ATTRIBUTES, Store, files_of, needs_lfs, own_home, read_tree

LONG_TEXT = "".join(f"line {random.Random(number).random()}\n" for number in range(10000))
NOISE = random.Random(1).randbytes(200_000)


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    return own_home(tmp_path / "home", monkeypatch)


@pytest.fixture
def store(tmp_path, monkeypatch):
    return Store(tmp_path / "store", monkeypatch)


@pytest.fixture
def repo(tmp_path):
    found = Checkout(tmp_path / "engine")
    found.commit({"a": "a\n", "src/b": "b\n", ".gitignore": "*.o\nbuild/\n"})
    return found


@pytest.fixture
def read(tmp_path):
    return lambda path="engine": read_tree(tmp_path, path)


def test_a_build_gets_what_is_on_disk_less_what_is_ignored(repo, store, read, user_config):
    repo.commit({"gone": "x", "old name": "x", "tool": "x", "was-folder/f": "x", "was-file": "x", "linked/b": "b\n"})
    repo.write({"forced.o": "x", "staged": "one"})
    repo.git("add", "--force", "forced.o", "staged")
    repo.git("mv", "old name", "new name")
    for name in ("was-folder", "linked"):
        shutil.rmtree(repo.folder / name)
    odd = ["-rf", "new\nline", 'q"uote\\', ":(glob)*", "é 漢", os.fsdecode(b"latin\xe9"), "trailing "]
    repo.write({"a": "edited", "staged": "two", "gone": None, "was-folder": "y", "was-file": None, "was-file/f": "y"})
    repo.write(dict.fromkeys([*odd, "promised"], "new"))
    repo.git("add", "--intent-to-add", "promised")
    (repo.folder / "tool").chmod(0o755)
    (repo.folder / "linked").symlink_to("src")
    (repo.folder / "outside").symlink_to("/nowhere")
    wanted = files_of(repo.folder)
    (user_config.parent / "ignore").write_text("*.swp\n")
    user_config.write_text("[core]\nexcludesFile = ~/ignore\n")
    (repo.folder / ".git/info/exclude").write_text(".env\n")
    repo.write(dict.fromkeys(["x.o", "build/y", "a.swp", ".env"], "ignored"))
    os.mkfifo(repo.folder / "pipe")

    built = store.receive(read())

    assert files_of(built) == wanted
    assert os.access(built / "tool", os.X_OK) and not os.access(built / "a", os.X_OK)


def test_the_users_repository_is_not_written_and_none_of_its_programs_runs(repo, store, read, tmp_path):
    repo.commit({".gitattributes": "a filter=own\n"})
    spy = tmp_path / "hooks/post-index-change"
    spy.parent.mkdir()
    spy.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    spy.chmod(0o755)
    config = {"filter.own.clean": spy, "filter.own.required": "true", "core.fsmonitor": spy, "core.splitIndex": "true"}
    for key, value in {**config, "core.hooksPath": spy.parent, "commit.gpgSign": "true"}.items():
        repo.git("config", key, value)
    repo.write({"a": "b\n", "new": "new"})
    before = {path: path.is_file() and path.read_bytes() for path in repo.folder.rglob("*")}

    assert files_of(store.receive(read()))["a"] == b"b\n"

    assert {path: path.is_file() and path.read_bytes() for path in repo.folder.rglob("*")} == before
    assert not (tmp_path / "ran").exists()


def test_the_same_content_is_the_same_commit_anywhere(repo, read, tmp_path, monkeypatch):
    assert read().commit == read().head == repo.git("rev-parse", "HEAD")
    other = Checkout(tmp_path / "home/elsewhere", origin=repo)
    for each in (repo, other):
        each.write({"a": "edited\n", "new": "new\n"})
    other.git("add", "--all")
    mine = read()
    for name, value in {"TZ": "Asia/Tokyo", "GIT_AUTHOR_NAME": "Other", "GIT_DEFAULT_HASH": "sha256"}.items():
        monkeypatch.setenv(name, value)
    assert read("~/elsewhere").commit == mine.commit != mine.head
    other.write({"new": "newer\n"})
    assert read("~/elsewhere").commit != mine.commit


def test_a_hooks_variables_do_not_lead_to_another_repository(repo, store, read, tmp_path, monkeypatch):
    other = Checkout(tmp_path / "other")
    other.commit({"other": "x"})
    for name, path in {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": "."}.items():
        monkeypatch.setenv(name, str(other.folder / path))
    assert files_of(store.receive(read())) == files_of(repo.folder)
    assert other.git("status", "--porcelain") == ""


def test_a_run_keeps_the_tree_that_it_began_with(repo, store, read, tmp_path):
    repo.write({"a": "first"})
    tree = read()
    repo.commit({"a": "second"})
    assert working_trees.of(tmp_path, "engine") is tree
    assert files_of(store.receive(tree))["a"] == b"first"


def test_only_what_changed_is_sent(repo, store, read):
    def sent():
        assert files_of(store.receive(read())) == files_of(repo.folder)
        return store.sent_bytes

    repo.commit({"long": LONG_TEXT})
    assert sent() > 50_000
    assert sent() == 0
    repo.write({"noise": NOISE})
    assert len(NOISE) < sent() < len(NOISE) + 1000
    repo.write({"long": LONG_TEXT.replace("line", "LINE", 1)})
    assert 0 < sent() < 1000
    repo.commit()
    assert 0 < sent() < 1000
    repo.git("commit", "--amend", "--message=Reworded")
    assert 0 < sent() < 1000


def test_a_build_can_ask_git_for_its_version_and_gets_no_other_branch(repo, store, read):
    repo.git("tag", "--annotate", "--message=One", "v1")
    repo.git("switch", "--create", "private")
    private = repo.commit({"secret": "x"})
    repo.git("tag", "v9")
    repo.git("switch", "main")
    repo.commit({"a": "later"})
    repo.write({"a": "edited"})
    built = Checkout(store.receive(read()))
    assert built.git("describe", "--dirty").startswith("v1-2-g") and built.git("status", "--porcelain") == ""
    assert private not in built.git("cat-file", "--batch-all-objects", "--batch-check")
    repo.git("tag", "--delete", "v1")
    repo.git("tag", "v1/final")
    assert Checkout(store.receive(read())).git("tag") == "v1/final"


def test_a_subfolder_is_built_alone_and_ignores_commits_elsewhere(repo, store, read):
    repo.write({"src/new": "new", "src/x.o": "ignored above"})
    tree = read("engine/src")
    assert files_of(store.receive(tree)) == {"b": b"b\n", "new": b"new"} and tree.head is None
    repo.commit({"a": "elsewhere"})
    assert read("engine/src").commit == tree.commit


@pytest.mark.parametrize("kind", ["no repository", "no commit", "ignored by the repository around it"])
def test_a_folder_with_no_history(repo, store, read, tmp_path, kind):
    folder = repo.folder / "build/own" if kind.startswith("ignored") else tmp_path / "own"
    folder.mkdir(parents=True)
    if kind == "no commit":
        Checkout(folder)
    for name, text in {".gitignore": "junk\n", "junk": "x", "kept": "x"}.items():
        (folder / name).write_text(text)
    (folder / "noise").write_bytes(NOISE)
    assert set(files_of(store.receive(read(str(folder))))) == {".gitignore", "kept", "noise"}
    (folder / "kept").write_text("edited")
    assert files_of(store.receive(read(str(folder))))["kept"] == b"edited" and store.sent_bytes < 1000


def test_a_shallow_clone_that_moves_on_and_is_then_completed(repo, store, read, tmp_path):
    repo.git("tag", "v1")
    repo.commit({"noise": NOISE})
    clone = Checkout(tmp_path / "clone", "--depth=1", origin=repo)
    clone.write({"new": "new"})
    assert files_of(store.receive(read("clone"))) == files_of(clone.folder)
    for text in "12":
        repo.commit({"a": text})
    clone.git("fetch", "--depth=1")
    clone.git("reset", "--hard", "origin/main")
    assert files_of(store.receive(read("clone"))) == files_of(clone.folder) and store.sent_bytes < 2000
    clone.git("fetch", "--unshallow", "--tags")
    assert Checkout(store.receive(read("clone"))).git("describe", "--tags").startswith("v1-4-g")


def test_a_partial_clone_goes_without_its_history(repo, store, read, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit({"a": "later"})
    clone = Checkout(tmp_path / "clone", "--filter=blob:none", origin=repo)
    shutil.rmtree(repo.folder)
    clone.write({"new": "new"})
    assert files_of(store.receive(read("clone"))) == files_of(clone.folder)


def test_a_linked_worktree_has_its_own_head(repo, store, read, tmp_path):
    repo.git("worktree", "add", "-b", "side", tmp_path / "side")
    side = Checkout(tmp_path / "side")
    head = side.commit({"a": "side"})
    side.write({"new": "new"})
    assert read("side").head == head and files_of(store.receive(read("side"))) == files_of(side.folder)


def test_a_sha256_repository(store, read, tmp_path):
    repo = Checkout(tmp_path / "engine", "--object-format=sha256")
    repo.commit({"a": "a"})
    repo.write({"new": "new"})
    assert len(read().commit) == 64 and files_of(store.receive(read())) == files_of(repo.folder)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_built(repo, store, read, flag):
    repo.git("update-index", flag, "a")
    repo.write({"a": "edited"})
    assert files_of(store.receive(read()))["a"] == b"edited"


def test_a_sparse_checkout_deletes_nothing(repo, read):
    repo.git("sparse-checkout", "set", "other")
    assert not (repo.folder / "src").exists() and read().commit == read().head


def test_what_a_sparse_checkout_lacks_is_refused(repo, read, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    Checkout(tmp_path / "clone", "--filter=blob:none", "--sparse", origin=repo)
    assert "`git sparse-checkout disable` fetches them" in read("clone").message
    repo.git("submodule", "add", repo.folder, "deps/lib")
    repo.commit()
    Checkout(tmp_path / "whole", origin=repo).git("sparse-checkout", "set", "src")
    assert "deps/lib is not checked out" in read("whole").message


def test_the_attributes_above_a_subfolder_count_whether_or_not_a_file_is_staged(repo, read):
    repo.commit({".gitattributes": "b eol=crlf\n"})
    repo.write({"src/b": "edited\r\n"})
    unstaged = read("engine/src").commit
    repo.git("add", "--all")
    assert read("engine/src").commit == unstaged


def test_a_repository_that_only_lies_in_the_tree_brings_nothing_ignored_and_no_other_branch(repo, store, read):
    repo.git("worktree", "add", "-b", "private", "trees/private")
    Checkout(repo.folder / "tool").write({"kept": "x", "x.o": "ignored above", "build/y": "ignored above"})
    assert set(files_of(store.receive(read()))) == {".gitignore", "a", "src/b", "tool/kept"}


def test_a_git_that_fails_is_not_taken_to_ignore_nothing(repo, tmp_path):
    outer = tree_listing.repository_of(repo.folder)
    assert outer.ignored([repo.folder / "kept"]) == outer.ignored([]) == set()
    with pytest.raises(Failure, match="check-ignore"):
        outer.ignored([tmp_path / "outside", repo.folder / "x.o"])


def test_a_folder_that_git_will_not_list_is_not_taken_for_an_empty_one(repo, read):
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    repo.write({"lib/server/Containerfile": "FROM scratch\n"})
    assert "is in submodule 'lib'" in read("engine/lib/server").message


def test_a_warning_of_git_is_no_failure(repo, store, read):
    Checkout(repo.folder / "src/tool").write({"kept": "x"})
    (repo.folder / "src/.gitignore").symlink_to("../.gitignore")  # git warns that it does not follow this.
    assert "src/tool/kept" in files_of(store.receive(read()))


def test_a_conflict_is_built_as_it_stands_on_disk(repo, store, read):
    repo.write({"a": "stashed\n"})
    repo.git("stash")
    repo.commit({"a": "committed\n"})
    with pytest.raises(Exception, match="CONFLICT"):
        repo.git("stash", "pop")
    repo.write({"a": "resolved\n"})
    assert files_of(store.receive(read())) == files_of(repo.folder)


def test_a_disk_with_other_line_endings_and_no_modes_is_no_change(repo, store, read):
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.fileMode", "false")
    repo.write({"a": "a\r\nmore\r\n"})
    (repo.folder / "a").chmod(0o777)
    built = store.receive(read())
    assert files_of(built)["a"] == b"a\nmore\n" and not os.access(built / "a", os.X_OK)


def test_submodules_go_as_they_are_on_disk(repo, store, read, tmp_path):
    library = Checkout(tmp_path / "library")
    library.commit({"lib.h": "one", "noise": NOISE})
    repo.git("submodule", "add", library.folder, "deps/lib")
    head = repo.commit()
    shutil.rmtree(library.folder)
    assert read().commit == head and files_of(store.receive(read())) == files_of(repo.folder)

    repo.write({"deps/lib/lib.h": "edited", "deps/lib/new.h": "new"})
    Checkout(repo.folder / "cloned").write({"file": "in a repository that is no submodule"})
    assert files_of(store.receive(read())) == files_of(repo.folder) and store.sent_bytes < 2000


def test_a_submodule_that_is_not_checked_out_is_refused_unless_git_is_to_leave_it_out(repo, store, read, tmp_path):
    repo.git("submodule", "add", repo.folder, "lib")
    repo.commit()
    clone = Checkout(tmp_path / "clone", origin=repo)
    assert "lib is not checked out" in read("clone").message
    assert f"`git -C {clone.folder} submodule update --init --recursive`" in read("clone").message
    clone.git("config", "submodule.lib.update", "none")
    assert files_of(store.receive(read("clone"))) == files_of(clone.folder)


@needs_lfs
def test_lfs_files_go_with_their_content_unless_they_are_too_large(repo, store, read, monkeypatch):
    monkeypatch.setattr(working_trees, "MOST_FILE_BYTES", 1000)
    repo.git("lfs", "install", "--local")
    repo.commit({**LFS_ATTRIBUTES, "small.bin": "content", "large.bin": NOISE})
    repo.write({"new.bin": "new content"})
    objects = set((repo.folder / ".git/lfs").rglob("*"))
    built = files_of(store.receive(read()))
    assert (built["small.bin"], built["new.bin"]) == (b"content", b"new content")
    assert built["large.bin"].startswith(b"version https://git-lfs") and "for large.bin of" in store.notes[0]
    assert set((repo.folder / ".git/lfs").rglob("*")) == objects
    repo.commit({"src/inner.bin": NOISE})
    store.receive(read("engine/src"))
    assert "for inner.bin of" in store.notes[1]


@pytest.mark.parametrize("attributes", [{}, {".gitattributes": "*.gguf filter=lfs\n"}])
def test_a_huge_new_file_is_refused_unread(repo, read, attributes):
    repo.write({**attributes, "m.gguf": ""})
    os.truncate(repo.folder / "m.gguf", 377 << 30)
    assert "m.gguf has 377.0 GiB, and the limit for a new or changed file is 100.0 MiB" in read().message
    repo.write({".gitignore": "*.gguf\n"})
    assert not isinstance(read(), HostlerError)


def test_many_large_files_are_refused_and_a_staged_one_is_not(repo, read, monkeypatch):
    monkeypatch.setattr(working_trees, "MOST_BYTES", 300_000)
    repo.write({"one": NOISE, "two": NOISE})
    assert "2 new and changed files have 390.6 KiB, and the limit is 293.0 KiB" in read().message
    repo.git("add", "one")
    assert not isinstance(read(), HostlerError)


def test_what_cannot_be_read_is_named(repo, read):
    assert read("missing").message.startswith("image.path: missing cannot be built. There is no such folder.")
    assert "no such folder" in read("engine/a").message
    (repo.folder / ".git/index").write_text("damaged" * 20)
    assert "index file corrupt" in read().message


def test_the_lock_file_of_a_project_inside_the_tree_is_no_change(repo):
    repo.commit({"fleet/deploy.py": ""})
    repo.write({"fleet/hostler.lock": "{}"})
    tree = read_tree(repo.folder / "fleet", "..")
    assert tree.commit == tree.head


def test_a_tree_that_the_host_has_lost_is_not_fetched_but_sent_again(repo, store, read):
    tree = read()
    store.receive(tree)
    shutil.rmtree(store.folder)
    with pytest.raises(Failure, match=r"no longer has what was sent of working-tree://engine\. Apply again"):
        store.check_out(tree.url, tree.commit)
    assert files_of(store.receive(tree)) == files_of(repo.folder)


def test_what_a_killed_run_left_is_removed_and_a_live_runs_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(working_trees.tempfile, "tempdir", str(tmp_path))
    live = Path(working_trees._scratch.__wrapped__())
    dead = live.with_name(f"{live.name}-dead")
    shutil.copytree(live, dead)
    for folder in (live, dead):
        os.utime(folder, (0, 0))
    working_trees._scratch.__wrapped__()
    assert live.exists() and not dead.exists()


def test_the_next_run_makes_the_same_pack_so_that_an_upload_resumes(repo, store, read):
    repo.commit({"long": LONG_TEXT})
    repo.write({"long": f"{LONG_TEXT}more\n", "noise": NOISE})
    store.receive(read())
    first = store.sent_digests
    shutil.rmtree(store.folder)
    store.receive(read())
    assert len(first) == 1 and store.sent_digests == first
