import pytest

from hostler.agent.state import identity, layout
from hostler.shared import disk
from hostler.shared.failure import Failure

MOUNTS = "/dev/sda1 / ext4 rw 0 0\nfiler:/home /people nfs4 rw 0 0\n/dev/sdb /people/local xfs rw 0 0\n"


@pytest.fixture(autouse=True)
def files(monkeypatch):
    monkeypatch.setattr(disk, "peek", {"/proc/mounts": MOUNTS, "/etc/machine-id": "one\n"}.get)


def test_a_shared_home_belongs_to_the_first_host_that_used_it(monkeypatch):
    monkeypatch.setattr(layout, "STATE", "/people/op/.local/state/hostler")
    identity.require_own({})
    identity.require_own({"machine": identity.own()})
    with pytest.raises(Failure, match=r"belongs to another host.*`rootful: true`"):
        identity.require_own({"machine": "another"})


@pytest.mark.parametrize("home", ["/people/local", "/people-too/op", "/root"])
def test_a_cloned_host_keeps_its_local_state(monkeypatch, home):
    monkeypatch.setattr(layout, "STATE", f"{home}/.local/state/hostler")
    assert identity.require_own({"machine": "another"}) is None
