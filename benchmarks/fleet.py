"""Lab hosts that serve one realistic service, deployed by Hostler."""

import compileall
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from driving import REPOSITORY, Project
from driving.project import INVENTORY
from lab import Lab, released
from lab.standin import weights

from .timing import Command, WrongAnswer, note

API_KEY = "the-benchmark-key"


class Fleet:
    def __init__(self, lab, folder):
        self.lab = lab
        self.folder = folder
        self.hosts = []
        self.env = {**lab.env(), "CHAT_KEY": API_KEY}
        # pip compiles what it installs, but not an editable install, and the pyinfra command writes no bytecode.
        compileall.compile_dir(REPOSITORY / "deploy", quiet=1)
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.project = Project(folder / "hostler", self.env)
        repo = lab.git.repo("lab/llama.cpp")
        repo.commit(lab.standin.source("llamacpp"))
        lab.hub.publish("lab/chat", {"chat.gguf": weights.gguf()})
        self.project.services = {
            "chat": {
                "engine": "llamacpp",
                "image": {"git": repo.url, "ref": "main"},
                "model": {"hub": "lab/chat"},
                "args": {"ctx-size": 4096},
                "api_key": {"env": "CHAT_KEY"},
            }
        }

    def grow_to(self, count, commit=None):
        """With a commit, it is that release of Hostler that deploys."""
        note(f"booting and deploying to {count} hosts")
        for host in self.lab.hosts([f"gpu{number:02}" for number in range(len(self.hosts), count)]):
            # All lab hosts share one user's quota of 200 kernel keys, and a container that gets none does not start.
            host.write("/etc/containers/containers.conf.d/keys.conf", "[containers]\nkeyring = false\n", user="root")
            self.hosts.append(host)
        self.project.use(*self.hosts)
        self.project.settings = {"rollout": {"batch": 10}}
        self.project.env = self._env_of(commit)
        self.project.apply(seconds=900)

    def _env_of(self, commit):
        return {**self.env, "PYTHONPATH": str(released.installed(commit))} if commit else self.env

    def end_connections(self):
        """Hostler's, and not those that a rival keeps."""
        for host in self.hosts:
            host.end_kept_connections(with_argument=b"/hostler-ssh-")

    @contextmanager
    def expecting_logins(self, count):
        """On each host. It shows that connections were new, or kept, as a figure says."""
        before = [host.ssh_logins() for host in self.hosts]
        yield
        logins = [host.ssh_logins() - earlier for host, earlier in zip(self.hosts, before, strict=True)]
        if set(logins) != {count}:
            raise WrongAnswer(f"The hosts saw {logins} logins, not {count} each.")

    def command(self, program, *words, **how):
        """A program of this virtual environment, run in Hostler's project."""
        return Command([Path(sys.executable).with_name(program), *words], self.project.folder, self.env, **how)

    def check(self, inventory=INVENTORY, commit=None):
        return replace(self.command("hostler", "check", inventory), env=self._env_of(commit))

    def check_of(self, host):
        return self.command("hostler", "check", INVENTORY, "--limit", host.name)


@contextmanager
def deployed(count, commit=None):
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        fleet = Fleet(lab, Path(folder))
        fleet.grow_to(count, commit)
        yield fleet
