"""Real git on both ends of a build's source, with a folder for the host's store and no SSH between."""

import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from hostler.pins import working_trees
from hostler.run.supply import source_relaying
from hostler.shared import git_mirrors, git_shipments

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
LFS_ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def own_home(folder, monkeypatch):
    """Returns the user's git config, which is empty."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    folder.mkdir()
    (folder / ".gitconfig").touch()
    return folder / ".gitconfig"


def read_tree(root, path):
    """As a new run would."""
    working_trees.of.cache_clear()
    return working_trees.of(root, path)


def files_of(folder):
    """The content of each file, or where it links to."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


class Store:
    """A stand-in for the way to a host: what the controller sends is taken straight from its own disk."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.notes = []
        self.sent_bytes = 0
        self._numbers = itertools.count()
        self._host = SimpleNamespace(
            name="alpha",
            plan=SimpleNamespace(snapshot={"store": str(folder)}),
            link=SimpleNamespace(call=lambda _, asked: git_shipments.holdings(asked["mirror"], asked["objects"])),
            relayed_commits=set(),
        )
        monkeypatch.setattr(source_relaying.relaying, "deliver_parts", self._deliver)
        monkeypatch.setattr(source_relaying.jobs, "run_resumable", self._take)

    def check_out(self, url, commit, **how):
        folder = Path(f"{self.folder}-checkout-{next(self._numbers)}")
        git_mirrors.check_out(str(self.folder), url, commit, str(folder), self._progress, url, **how)
        return folder

    def receive(self, tree):
        """Returns the checkout that a build would get."""
        self.sent_bytes = 0
        source_relaying.send_working_tree(self._host, {"git": tree.url, "commit": tree.commit}, self._progress)
        return self.check_out(tree.url, tree.commit)

    def relay(self, url, commit):
        self.sent_bytes = 0
        source_relaying.send_source(self._host, {"git": url, "commit": commit}, self._progress)

    def _progress(self, step, detail):
        if step == "note":
            self.notes.append(detail)

    def _deliver(self, host, tag, label, places, read, progress):
        self._paths = {file["digest"]: path for path, file in places.items()}
        self.sent_digests = set(self._paths)
        self.sent_bytes += sum(file["size"] for file in places.values())
        return {}

    def _take(self, link, name, action, job, progress):
        lfs = job["lfs"] and self._paths[job["lfs"]["digest"]]
        git_shipments.take(job["shipment"], self._paths[job["pack"]["digest"]], lfs)
