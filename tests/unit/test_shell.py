"""`hostler shell`: its arguments, its frames, and the variables that a command gets."""

import io
import subprocess
import sys

import pytest

from driving import wait_until
from hostler.agent.runtime import server_variables
from hostler.shared import shell_frames as frames
from unit_support import plans, write

HOSTLER = "from hostler.cli import main; main(prog_name='hostler')"
SERVICES = """
services:
  chat: {engine: custom, command: [serve], image: {local: "localhost/e:1"}}
  coder: {engine: custom, command: [serve], image: {local: "localhost/e:1"}, port: 8001}
"""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-- run.py", "Choose with --service: chat, coder."),
        ("--service chat -- ls --limit a", "Choose with --limit: a.invalid, b.invalid."),
        ("inventories/hosts.py --service chat ls", "Put `--` before the command"),
    ],
)
def test_it_names_the_fix_before_it_connects(tmp_path, words, message):
    write(tmp_path, {"inventories/hosts.py": "gpu = ['a.invalid', 'b.invalid']", "group_data/gpu.yaml": SERVICES})
    argv = [sys.executable, "-c", HOSTLER, "shell", *words.split()]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_frames_may_come_in_any_pieces():
    sent = [(frames.OUTPUT, b"\0\n" * 9), (frames.INPUT, b""), (frames.EXIT, b"\x07")]
    stream = io.BytesIO(b"".join(frames.packed(*each) for each in sent))
    assert list(frames.unpacked(lambda size: stream.read(3), stream.read(2))) == sent


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_values_stay_text(shell):
    value = b"it's $(false) `x` \\ \xff\n\n"
    script = server_variables.exports({b"UID": b"5", b"ODD": value})
    assert subprocess.check_output([shell, "-c", script + b"printenv ODD"]) == value + b"\n"


def test_the_variables_are_those_of_the_process_that_a_wrapper_starts():
    with subprocess.Popen(["sh", "-c", "export LATE='a=b'; cat; true"], stdin=subprocess.PIPE) as wrapper:
        script = wait_until(lambda: b"LATE" in (found := server_variables.as_script(wrapper.pid, "")) and found, 10)
    assert subprocess.check_output(["sh", "-c", script + b"printenv LATE"]) == b"a=b\n"


def test_the_entrypoint_tells_where_a_process_has_written_over_its_variables(tmp_path):
    chat = {"engine": "custom", "command": ["serve"], "image": {"pull": "docker.io/org/e:1"}, "env": {"SET": "it's"}}
    entrypoint = plans.Site(tmp_path, {"chat": chat}).status()["release"]["entrypoint"]
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={}) as server:
        script = server_variables.as_script(server.pid, entrypoint)
    assert subprocess.check_output(["sh", "-c", script + b"false; printenv SET"]) == b"it's\n"
