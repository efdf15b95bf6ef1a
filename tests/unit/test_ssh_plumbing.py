import os
import subprocess
import sys

import pytest

from hostler.remote.ssh import sockets

MACOS_LIMIT, SUFFIX_OF_SSH = 104, 17


@pytest.fixture(autouse=True)
def afresh():
    sockets._folder.cache_clear()
    yield
    sockets._folder.cache_clear()


def test_a_path_is_short_whatever_the_home_and_the_temporary_folder(monkeypatch):
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, "/long" * 30)
    assert len(sockets.path_for("f" * 18)) + len("4294967294") + SUFFIX_OF_SSH < MACOS_LIMIT


@pytest.mark.parametrize("plant", [lambda path: path.mkdir(0o755), lambda path: path.symlink_to(path.parent)])
def test_a_folder_that_others_could_reach_is_not_used(tmp_path, monkeypatch, plant):
    monkeypatch.setattr(sockets, "_TOP", str(tmp_path))
    plant(planted := tmp_path / f"hostler-ssh-{os.geteuid()}")
    folder = os.path.dirname(sockets.path_for("a"))
    assert folder != str(planted) and os.stat(folder).st_mode & 0o777 == 0o700


# As on a busy machine, the process has ended before the call that started it returns.
QUICK_FIRST_PROCESS = """
import os, time
spawn = os.posix_spawnp
os.posix_spawnp = lambda *words, **named: (spawn(*words, **named), time.sleep(0.2))[0]
from hostler.remote.ssh.process import Process
print(Process(["false"], os.devnull, os.devnull, {}).wait(20))
"""


def test_the_end_of_a_quick_first_process_is_not_missed():
    assert subprocess.check_output([sys.executable, "-c", QUICK_FIRST_PROCESS], text=True) == "1\n"
