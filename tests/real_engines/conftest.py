import secrets
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest
import requests

from driving import Project, container_id
from driving.servers import QUESTION
from driving.streams import openai_client
from lab.engines import VLLM_ARGS, VLLM_ENV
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


class Workbench:
    """A host that a module's tests share. Each applies the service `chat` that it wants, over whatever runs."""

    def __init__(self, lab, host, project):
        self.lab, self.host, self.project = lab, host, project

    def llamacpp(self, model, args, build="older", **keys):
        image = self.lab.engines.llamacpp_image(self.host, build)
        # Its threads spin while they wait for each other, which is slow beside other tests.
        return {"engine": "llamacpp", "image": image, "model": model.source, "args": {"threads": 1, **args}, **keys}

    def vllm(self, model, args, **keys):
        image, args = self.lab.engines.vllm_image(self.host), {**VLLM_ARGS, **args}
        return {"engine": "vllm", "image": image, "model": model.source, "args": args, "env": VLLM_ENV, **keys}

    def apply(self, service, code=0):
        """Gives what was printed, on one line."""
        self.project.services["chat"] = {"listen": "0.0.0.0", **service}
        text = self.project.apply(code=code, seconds=1800).text
        print(text)
        return " ".join(text.split())

    def taken_back(self, service):
        """The release starts and fails, and the one before it serves again."""
        before = self.project.services["chat"]
        text = self.apply(service, code=1)
        assert "] starting chat" in text and "Restored and answering" in text
        self.project.services["chat"] = before
        self.project.check()
        return text

    def refused(self, service):
        """The apply fails, and the server runs on."""
        before = container_id(self.host)
        text = self.apply(service, code=1)
        assert container_id(self.host) == before != ""
        return text

    def request(self, path, body=None, key=None, port=None, **options):
        """As a client on another machine, to the service unless a port is named."""
        url = f"http://{self.host.address}:{port or self.project.services['chat'].get('port', 8000)}{path}"
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            method = "POST" if body or options else "GET"
            return session.request(method, url, json=body, headers=headers, timeout=600, **options)

    def answer(self, path, body=None, **options):
        reply = self.request(path, body, **options)
        assert reply.ok, reply.text
        return reply.json()

    def chat(self, content=None, key=None, **more):
        """Gives the reply, whatever its status. By default it asks for the capital of France."""
        asked = {"messages": [{"role": "user", "content": content}]} if content else {}
        return self.request("/v1/chat/completions", {"model": "chat", **QUESTION, **asked, **more}, key)


@pytest.fixture(scope="module")
def gpus():
    """The stand-in GPUs of the workbench's host, for a module to override."""


@pytest.fixture(scope="module")
def workbench(lab, gpus, tmp_path_factory):
    with ExitStack() as cleanup:
        host = lab.host("bench", images=False, gpus=gpus)
        cleanup.callback(host.remove)
        project = Project(tmp_path_factory.mktemp("bench"), {**lab.env(), "CHAT_KEY": secrets.token_hex()})
        cleanup.callback(project.close)
        project.use(host)
        yield Workbench(lab, host, project)
