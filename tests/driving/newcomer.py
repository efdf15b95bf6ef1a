"""Somebody who has just installed Hostler, and types commands into a terminal as the manual gives them."""

import re

from driving.project import BIN
from driving.terminals import Terminal
from lab import models
from lab.real_engines import haproxy, llamacpp

COLUMNS = 100
# What `hostler init` names.
STARTER_IMAGE = "ghcr.io/ggml-org/llama.cpp:server"
STARTER_REPO, STARTER_FILE = "bartowski/SmolLM2-135M-Instruct-GGUF", "SmolLM2-135M-Instruct-Q8_0.gguf"


class Newcomer:
    """The lab stands in for the public registries and the Hub, with real llama.cpp, HAProxy and SmolLM2."""

    def __init__(self, lab, hosts, home):
        self.folder = self.home = home
        (home / ".venvs").mkdir(parents=True)
        (home / ".venvs/hostler").symlink_to(BIN.parent)
        (home / ".gitconfig").write_text("[user]\nname = Alice\nemail = alice@example.org\n")
        (home / ".curlrc").write_text("".join(f"connect-to = {each.name}::{each.address}:\n" for each in hosts))
        self.env = lab.env()
        self.env.update(HOME=str(home), PATH=f"{BIN}:{self.env['PATH']}")

        lab.hub.publish(STARTER_REPO, {STARTER_FILE: models.gguf_path()})
        # Its threads spin while they wait for each other, which is slow beside other tests.
        self._image = lab.registry.push_layer("llama.cpp:server", llamacpp.archive(), {"LLAMA_ARG_THREADS": "1"})
        self._gateway = f'gateway:\n  image: {{pull: "{lab.registry.push_layer("haproxy:3", haproxy.archive())}"}}\n'

    def type(self, command, code=0):
        """Gives what the terminal was sent. The question of an apply is answered with yes."""
        if re.fullmatch(r"cd \S+", command):
            self.folder /= command.removeprefix("cd ").replace("~", str(self.home))
            return ""
        self._point_at_the_lab()
        with Terminal(["sh", "-c", command], self.folder, self.env) as terminal:
            terminal.resize(COLUMNS, 50)
            if command == "hostler apply":
                terminal.answer("[y/N]", "y\n")
            return terminal.finish(code).replace("\r\n", "\n")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert text.count(old) == 1, f"{name} does not have this once:\n{old}"
        self.write(name, text.replace(old, new))

    def _point_at_the_lab(self):
        """The only change to the newcomer's files: both images come from the lab's registry."""
        for path in self.folder.glob("group_data/*.yaml"):
            text = path.read_text().replace(STARTER_IMAGE, self._image)
            path.write_text(text if self._gateway in text else text.replace("gateway:\n", self._gateway))
