"""Sending to the real host-side code, over a local channel."""

import hashlib
import os
import subprocess
import sys

import pytest

from hostler.agent.state import layout
from hostler.agent.store import fetching
from hostler.shared import disk, store_paths
from hostler.shared.failure import Failure

CONTENT = bytes(8 << 20)
FILE = {"digest": f"sha256:{hashlib.sha256(CONTENT).hexdigest()}", "size": len(CONTENT), "url": None}
# In a process of its own, which gevent patches as it does the command's.
START = f"""
import hostler.bridge, gevent, sys, types
from hostler.errors import HostlerError, Unreachable
from hostler.agent.store import blobs
from hostler.remote import commands, link
from hostler.remote.channels import LocalChannel
from hostler.run.supply import relaying
from hostler.shared import store_paths

link.SILENCE_SECONDS = 6
store, file = sys.argv[1], {FILE!r}
plan = types.SimpleNamespace(snapshot={{"store": store}})

def host(open=LocalChannel):
    return types.SimpleNamespace(name="holder", plan=plan, link=link.Link(types.SimpleNamespace(open=open), False))

def deliver(read):
    try:
        relaying.deliver(host(), "it", {{store + "/source": file}}, read, commands.unheard)
    except HostlerError as error:
        print(error.message)
"""


def run(store, script):
    (store / "source").write_bytes(CONTENT)
    # As a user with a home of its own, so that the host-side code keeps its state there.
    python = store / "python3"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S -c "import os; os.geteuid = lambda: 1; $4"\n')
    python.chmod(0o755)
    env = {**os.environ, "HOME": str(store), "PATH": f"{store}:{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", START + script, store], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.stderr == ""
    return done.stdout


def test_a_host_may_stop_reading_for_longer_than_it_may_be_silent(tmp_path):
    script = """
with blobs.locked(store_paths.blob_file(store, file["digest"])):
    sending = gevent.spawn(deliver, relaying.from_disk)
    gevent.sleep(9)
sending.get()
"""
    assert run(tmp_path, script) == ""
    assert os.path.getsize(store_paths.blob_file(str(tmp_path), FILE["digest"])) == len(CONTENT)


def test_a_holder_that_is_lost_ends_the_upload_and_is_named(tmp_path):
    script = """
def refuse(command):
    raise Unreachable("no session")
deliver(lambda wanted: relaying.from_host(host(refuse), wanted))
"""
    assert run(tmp_path, script) == "holder stopped sending. Apply again to carry on.\n"


def test_what_an_upload_has_left_needs_no_room_again(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(tmp_path / "state"))
    monkeypatch.setattr(disk, "free_space", lambda path: (64 + 3) << 20)
    fetcher = fetching.Fetcher(str(tmp_path), None, None, lambda *_: None)
    with pytest.raises(Failure, match="Make room"):
        fetcher.fetch("it", [FILE])
    disk.write(f"{store_paths.blob_file(str(tmp_path), FILE['digest'])}.upload", os.urandom(6 << 20))
    assert fetcher.fetch("it", [FILE]) == {FILE["digest"]: "It is on the controller."}
