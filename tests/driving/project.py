"""A project folder, and the commands that are run in it."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
INVENTORY = "inventories/lab.py"
DOORS = ["hostler", "pyinfra"]
# An engine's own traceback is quoted with a bar before it.
CRASH = r"(?m)^(?!  \| ).*Traceback|Unexpected error|host-side code failed"


def wait_until(condition, seconds=240, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return value


class Result(subprocess.CompletedProcess):
    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)


class Running:
    """A command in the background, whose output can be waited for."""

    def __init__(self, argv, folder, env):
        self._log = folder / f"output-{time.monotonic_ns()}.log"
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def text(self):
        return self._log.read_text()

    def wait_for(self, words, seconds=300):
        wait_until(lambda: words in self.text or self.process.poll() is not None, seconds, repr(words))
        assert words in self.text, self.text

    def finish(self, code=None, seconds=600):
        returned = self.process.wait(seconds)
        assert code is None or returned == code, f"exit {returned}, not {code}:\n{self.text}"
        return self.text

    def kill(self):
        self.process.kill()
        self.process.wait()


class Project:
    """`services` and `settings` are written to group_data/all.yaml before each command."""

    def __init__(self, folder, env):
        self.folder = folder
        self.env = dict(env)
        self.services = {}
        self.settings = {}
        self._started = []
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("deploy.py", "config.py"):
            shutil.copy(REPOSITORY / name, folder)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def use(self, *hosts):
        self.write(INVENTORY, f"gpu = {[getattr(host, 'name', host) for host in hosts]!r}\n")

    def _argv(self, words):
        if self.services or self.settings:
            self.write(
                "group_data/all.yaml", yaml.safe_dump({**self.settings, "services": self.services}, sort_keys=False)
            )
        return [str(BIN / words[0]), *words[1:]]

    def run(self, *words, code=0, seconds=600):
        done = subprocess.run(
            self._argv(words),
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        result = Result(done.args, done.returncode, done.stdout, done.stderr)
        assert not re.search(CRASH, result.text), result.text
        assert code is None or done.returncode == code, f"exit {done.returncode}, not {code}:\n{result.text}"
        return result

    def hostler(self, command, *words, **expected):
        return self.run("hostler", command, INVENTORY, *words, **expected)

    def apply(self, *words, door="hostler", **expected):
        return self.run(*_words(door, "apply"), "-y", *words, **expected)

    def check(self, *words, door="hostler", **expected):
        return self.run(*_words(door, "check"), *words, **expected)

    def kinds(self, *words, **expected):
        """The kinds of all findings."""
        hosts = self.check("--json", *words, **expected).json["hosts"]
        return {finding["kind"] for host in hosts.values() for finding in host["findings"]}

    def start_apply(self, *words, door="hostler"):
        return self.start(*_words(door, "apply"), "-y", *words)

    def start(self, *words):
        self._started.append(Running(self._argv(words), self.folder, self.env))
        return self._started[-1]

    def close(self):
        for running in self._started:
            running.kill()


def _words(door, command):
    if door == "hostler":
        return ["hostler", command, INVENTORY]
    return ["pyinfra", INVENTORY, "deploy.py", *(["--dry"] if command == "check" else [])]
