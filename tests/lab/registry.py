"""A read-only stand-in for a container registry, over HTTPS."""

import base64
import re
import secrets
from urllib.parse import urlsplit

from lab.serving import Server
from lab.standin.images import Image, Index, standin_image


class Registry:
    # When set, clients must first fetch an anonymous token, as the public registries demand.
    demands_token = False
    # A user and password that every request needs.
    login = None
    corrupts_blobs = False

    def __init__(self, address, tls):
        self.requests = []
        self._images = {}
        self._token = secrets.token_hex(8)
        self._server = Server(address, self._answer, self.requests, tls)
        self.address = urlsplit(self._server.url).netloc

    def push_standin(self, name, env=None):
        """Move name:tag to a new stand-in image, with these variables baked in. Returns the full reference."""
        return self._push(name, standin_image(env, labels={"lab.push": secrets.token_hex(8)}))

    def push_layer(self, name, archive, env=None):
        return self._push(name, Image([archive.read_bytes()], ["sh"], {"PATH": "/bin", **(env or {})}))

    def _push(self, name, image):
        repository, tag = _split(name)
        self._images[repository, tag] = self._images[repository, image.digest] = image
        return f"{self.address}/{repository}:{tag}"

    def push_multi_platform(self, name, env=None):
        """As public images come: an index, another architecture first, Docker's media types and gzip."""
        repository, tag = _split(name)
        own, foreign = standin_image(env, compressed=True), standin_image({"PLATFORM": "wrong"})
        index = Index({"s390x": foreign, own.architecture: own})
        self._images.update({(repository, each.digest): each for each in (index, own, foreign)})
        self._images[repository, tag] = index
        return f"{self.address}/{repository}:{tag}"

    def digest(self, name):
        return self._images[_split(name.removeprefix(f"{self.address}/"))].digest

    def close(self):
        self._server.close()

    def _answer(self, exchange):
        path = urlsplit(exchange.path).path
        if path == "/token":
            exchange.send_json({"token": self._token})
        elif self.demands_token and exchange.headers.get("Authorization") != f"Bearer {self._token}":
            challenge = f'Bearer realm="{self._server.url}/token",service="lab"'
            _refuse(exchange, 401, "UNAUTHORIZED", {"WWW-Authenticate": challenge})
        elif self.login and exchange.headers.get("Authorization") != basic(*self.login):
            _refuse(exchange, 401, "UNAUTHORIZED", {"WWW-Authenticate": 'Basic realm="lab"'})
        elif path == "/v2/":
            exchange.send_json({})
        elif (match := re.fullmatch(r"/v2/(.+)/manifests/(.+)", path)) and (image := self._images.get(match.groups())):
            headers = {"Content-Type": image.descriptor["mediaType"], "Docker-Content-Digest": image.digest}
            exchange.send(200, image.blobs[image.digest], headers)
        elif (match := re.fullmatch(r"/v2/.+/blobs/(.+)", path)) and (blob := self._blob(match[1])):
            exchange.send_file(blob, corrupt=self.corrupts_blobs)
        else:
            _refuse(exchange, 404, "BLOB_UNKNOWN" if "/blobs/" in path else "MANIFEST_UNKNOWN")

    def _blob(self, digest):
        return next((image.blobs[digest] for image in list(self._images.values()) if digest in image.blobs), None)


def basic(user, password):
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def _split(name):
    repository, _, tag = name.partition(":")
    return repository, tag or "latest"


def _refuse(exchange, status, code, headers=None):
    exchange.send_json({"errors": [{"code": code, "message": code.lower().replace("_", " ")}]}, status, headers)
