"""Builds from a working tree on the controller, and from git under the defaults that Git 3 has announced."""

import os
import shutil

import pytest

from driving import standin, standin_service
from driving.project import INVENTORY
from lab.git import Checkout

STORE = ".local/share/hostler"
GIT_3 = "init.defaultObjectFormat=sha256 init.defaultRefFormat=reftable safe.bareRepository=explicit core.autocrlf=true"
PATCH = "--- /dev/null\n+++ b/MARK\n@@ -0,0 +1 @@\n+patched\n"


@pytest.fixture
def tree(lab, project):
    found = Checkout(project.folder.parent / "engine")
    found.head = found.commit({**lab.standin.source("custom"), ".gitignore": "*.o\n"})[:12]
    return found


def configure(host):
    for setting in GIT_3.split():
        host.run(f"git config --global {setting.replace('=', ' ')}")


def shown(project, command):
    return project.hostler(command, "--json").json["hosts"]["alpha"]["services"]["chat"]


def pack_sizes(host):
    return dict(
        line.split() for line in host.run(f"stat -c '%n %s' {STORE}/sources/*/objects/pack/*.pack").stdout.splitlines()
    )


def test_a_working_tree_is_built_shown_rolled_back_and_pruned(project, new_host, tree):
    host = new_host()
    configure(host)
    project.use(host)
    tree.write({"VERSION": "edited\n", "noise": os.urandom(300_000), "left.o": "ignored"})
    project.services = {"chat": standin_service(image={"path": "../engine"})}
    project.apply()
    assert standin(host)["source"]["VERSION"] == "edited\n"
    host.run("podman exec chat sh -c 'cd /opt/standin && test -f noise && test ! -e left.o'")
    assert not (project.folder / "hostler.lock").exists()
    project.check()

    before = pack_sizes(host)
    tree.write({"VERSION": "again\n"})
    project.write("mark.diff", PATCH)
    project.services["chat"]["image"]["patches"] = ["mark.diff"]
    project.apply(door="pyinfra")
    assert [standin(host)["source"][name] for name in ("VERSION", "MARK")] == ["again\n", "patched\n"]
    [added] = pack_sizes(host).items() - before.items()
    assert int(added[1]) < 2000
    row = shown(project, "status")
    assert (row["commit"], row["changes"]) == (tree.head, "working tree + 1 patch")

    shutil.rmtree(tree.folder)
    project.hostler("rollback", "-y")
    assert standin(host)["source"]["VERSION"] == "edited\n"
    project.services = {"chat": standin_service()}
    project.hostler("prune", "-y", "--keep", "0")
    assert pack_sizes(host)
    changes = [entry["source"]["changes"] for entry in shown(project, "history")]
    assert changes == ["working tree", "working tree + 1 patch", "working tree"]
    project.apply()
    project.hostler("prune", "-y", "--keep", "0")
    assert host.run(f"find {STORE} -path '*/sources/*' -o -path '*/blobs/sha256-*'").stdout == ""


@pytest.mark.long
def test_preflight_reads_a_working_tree_and_doctor_sends_none(project, new_host, tree):
    host = new_host()
    project.use(host)
    build_file = (tree.folder / "Containerfile").read_text()
    tree.write({"Containerfile": f"{build_file}ARG UNCOMMITTED\n"})
    project.services = {"chat": standin_service(image={"path": "../engine", "build_args": {"UNCOMMITED": "1"}})}
    assert "Did you mean UNCOMMITTED?" in project.hostler("doctor", code=1).text
    assert "not-installed" in project.kinds(code=None)
    assert "path: ../engine" in project.hostler("show").stdout
    assert project.hostler("lock").stdout == "Everything is pinned.\n"
    host.run(f"test ! -e {STORE}")
    assert "Did you mean UNCOMMITTED?" in project.apply(code=1).text

    tree.write({"m.gguf": ""})
    os.truncate(tree.folder / "m.gguf", 1 << 36)
    assert "m.gguf has 64.0 GiB" in project.apply(code=1).text
    project.hostler("status")


@pytest.mark.long
def test_only_the_host_that_builds_gets_the_tree(project, new_host, tree):
    hosts = alpha, beta, forge = [new_host(name) for name in ("alpha", "beta", "forge")]
    project.use(*hosts)

    def holders(version, **image):
        tree.write({"VERSION": version})
        project.services = {"chat": standin_service(image={"path": "../engine", **image})}
        project.apply("--limit", "alpha", "--limit", "beta")
        assert [standin(host)["source"]["VERSION"] for host in (alpha, beta)] == [version] * 2
        return [host for host in hosts if host.run(f"ls {STORE}/sources", check=False).stdout]

    assert holders("by the builder", builder="forge") == [forge]
    assert holders("by one of them") in ([alpha, forge], [beta, forge])
    project.settings = {"sharing": False}
    assert holders("by each") == hosts


@pytest.mark.long
def test_the_image_operation_builds_a_working_tree(project, new_host, tree):
    host = new_host()
    project.use(host)
    call = "done = operations.image(tag='mine:1', path='../engine')\npython.call(lambda: print(done.did_change()))"
    project.write("deploy.py", f"from pyinfra.operations import python\nfrom hostler import operations\n{call}")
    for version, changes in [("one", True), ("one", False), ("two", True)]:
        tree.write({"VERSION": version})
        assert project.run("pyinfra", INVENTORY, "deploy.py", "-y").stdout == f"{changes}\n"
        assert host.run("podman run --rm --network none mine:1 cat /opt/standin/VERSION").stdout == version
    shutil.rmtree(tree.folder)
    assert "There is no such folder" in project.run("pyinfra", INVENTORY, "deploy.py", "-y", code=None).text


@pytest.mark.long
def test_a_pull_request_with_lfs_pointers_on_a_host_with_the_new_defaults(lab, project, new_host):
    host = new_host()
    configure(host)
    project.use(host)
    repo = lab.git.repo("lab/proposals")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 7\n"
    files = {**lab.standin.source("custom"), ".gitattributes": "*.bin filter=lfs\n", "demo.bin": pointer}
    repo.propose(1, {**files, "VERSION": "proposed\n"})
    project.services = {"chat": standin_service(image={"git": repo.url, "ref": "pull/1/head"})}
    said = project.apply().stderr
    assert said.count("Git LFS pointers") == 1 and said.index("install git-lfs") < said.index("building: ")
    assert standin(host)["source"]["VERSION"] == "proposed\n"
