import secrets
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from driving import Project, container_id
from driving.servers import QUESTION
from driving.streams import openai_client
from lab.host import Host


@dataclass(frozen=True)
class Deployment:
    """The service `chat` on a host that a module's tests share, so each must leave it as it was."""

    host: Host
    project: Project
    source: Any
    model: Any

    @contextmanager
    def changed(self, **sections):
        """Adds to mappings of the service for a while. The server must not be restarted meanwhile."""
        service, before = self.project.services["chat"], container_id(self.host)
        additions = {name: {**service.get(name, {}), **keys} for name, keys in sections.items()}
        self.project.services["chat"] = {**service, **additions}
        try:
            yield self.project
        finally:
            self.project.services["chat"] = service
        assert container_id(self.host) == before != ""

    def assert_serves_as_declared(self):
        from openai import AuthenticationError

        with self.client() as client:
            assert [model.id for model in client.models.list()] == ["chat"]
            assert "Paris" in client.chat.completions.create(model="chat", **QUESTION).choices[0].message.content
        with self.client("wrong") as client, pytest.raises(AuthenticationError):
            client.chat.completions.create(model="chat", **QUESTION)
        lock = (self.project.folder / "hostler.lock").read_text()
        assert self.source.commit in lock and self.model.revision in lock
        with self.changed() as project:
            assert project.check().stdout == "No drift: 1 service on 1 host.\n"

    def client(self, key=None):
        return openai_client(f"http://{self.host.address}:8000/v1", key or self.project.env["CHAT_KEY"])


@pytest.fixture(scope="module")
def deploy(lab, tmp_path_factory):
    """deploy(engine, repo, model): repo(host) gives the engine's source, and model is on the lab's hub.

    Further keywords are flags.
    """
    with ExitStack() as cleanup:

        def deploy(engine, repo, model, **args):
            host = lab.host(f"real-{engine}", images=False)
            cleanup.callback(host.remove)
            source = repo(host)
            project = Project(tmp_path_factory.mktemp(engine), {**lab.env(), "CHAT_KEY": secrets.token_hex()})
            cleanup.callback(project.close)
            project.use(host)
            project.services["chat"] = {
                "engine": engine,
                "image": {"git": source.url, "ref": source.ref},
                "model": {"hub": model.repo, "revision": model.revision},
                "listen": "0.0.0.0",
                "api_key": {"env": "CHAT_KEY"},
                "args": {**source.args, **args},
                "env": source.env,
            }
            print(project.apply(door="pyinfra", seconds=900).stdout)  # With -s, shows the engine's figures.
            return Deployment(host, project, source, model)

        yield deploy
