"""What the walk can declare, and how a client tells which of these it is talking to."""

import hashlib
from dataclasses import dataclass

from driving import answer, standin, standin_service
from lab.standin import weights

NAMES = ("chat", "talk")
PORTS = (8000, 8001)


@dataclass(frozen=True)
class Version:
    name: str = NAMES[0]
    port: int = PORTS[0]
    edition: str = "0"
    key: str = "walk-key-0"
    # Empty for no model, for the preloaded image, and for a good release.
    model: str = ""
    build: str = ""
    fault: str = ""

    def __repr__(self):
        return "<" + " ".join(f"{name}={value}" for name, value in vars(self).items() if value) + ">"


class Catalogue:
    """Puts each version's model and source on the lab's origins."""

    def __init__(self, lab, name):
        self._lab = lab
        self._repo = lab.git.repo(f"lab/{name}")
        self._commits = {}
        self._models = {}

    def declare(self, project, version):
        """The name that is not in use is declared absent, so a change of name is a rename."""
        keys = {"env": {"EDITION": version.edition, "STANDIN_FAULT": version.fault}}
        if version.model:
            content = weights.gguf(name=version.model, size=1 << 20)
            digest = hashlib.sha256(content).hexdigest()
            self._models[digest] = version.model
            keys["model"] = {"url": self._lab.web.serve(f"walk-{version.model}.gguf", content), "sha256": digest}
        if version.build:
            if version.build not in self._commits:
                source = {**self._lab.standin.source("custom"), "VERSION": version.build}
                self._commits[version.build] = self._repo.commit(source)
            keys["image"] = {"git": self._repo.url, "ref": self._commits[version.build]}
        project.env["WALK_KEY"] = version.key
        project.services = {name: {"state": "absent"} for name in NAMES}
        project.services[version.name] = standin_service(
            port=version.port, api_key={"env": "WALK_KEY"}, stop_timeout=2, **keys
        )

    def serving(self, host):
        """{version: its environment} for each server that answers rightly, with its own key and not without."""
        found = {}
        for port in PORTS:
            if not (engine := standin(host, port)):
                continue
            env, argv = engine["env"], engine["argv"]
            key = env.get("API_KEY")
            if "Paris" in (answer(host, port, key) or "") and answer(host, port) is None:
                model = "".join(self._models.get(digest, "damaged") for digest in engine["files"].values())
                name, build = argv[argv.index("--alias") + 1], engine["source"].get("VERSION", "")
                found[Version(name, port, env["EDITION"], key, model, build, env["STANDIN_FAULT"])] = env
        return found
