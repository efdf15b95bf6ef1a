"""A stand-in for the Hugging Face Hub, in the public Hub's shape."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from lab.serving import Server, as_bytes, open_content

LFS_SUFFIXES = (".gguf", ".safetensors", ".bin", ".pt", ".pth", ".onnx", ".model")
LFS_SIZE = 10_000_000

ROUTES = {
    "_info": r"/api/models/(?P<repo_id>[^/]+/[^/]+)(?:/revision/(?P<revision>.+))?",
    "_tree": r"/api/models/(?P<repo_id>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)/?(?P<path>.*)",
    "_resolve": r"/(?P<repo_id>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.+)",
}


class File:
    def __init__(self, path, content):
        self.content = content
        digest = hashlib.sha256()
        with open_content(content) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            self.size = file.tell()
        self.sha256 = digest.hexdigest()
        self.lfs = path.endswith(LFS_SUFFIXES) or self.size >= LFS_SIZE
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{self.sha256}\nsize {self.size}\n"
        blob = as_bytes(pointer if self.lfs else content)
        self.oid = hashlib.sha1(b"blob %d\0%b" % (len(blob), blob)).hexdigest()
        self.entry = {"type": "file", "oid": self.oid, "size": self.size, "path": path}
        if self.lfs:
            self.entry["lfs"] = {"oid": self.sha256, "size": self.size, "pointerSize": len(pointer)}


@dataclass
class Model:
    branches: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)
    token: str | None = None


class Hub:
    page_size = 3  # Small, so that every client has to follow the pages.

    def __init__(self, address):
        self.requests = []
        self._models = {}
        self._corrupt = set()
        self._api = Server(address, self._answer, self.requests)
        self._storage = Server(address, self._answer_from_storage, self.requests)
        self.url = self._api.url
        self.storage_url = self._storage.url

    def publish(self, repo_id, files, branch="main", commit=None, token=None):
        """Move the branch to a new commit that holds exactly these files. With a token, the repo is gated."""
        commit = commit or secrets.token_hex(20)
        model = self._models.setdefault(repo_id, Model())
        model.commits[commit] = {path: File(path, content) for path, content in files.items()}
        model.branches[branch] = commit
        model.token = token
        self._corrupt -= {(repo_id, path) for path in files}
        return commit

    def corrupt(self, repo_id, path, on=True):
        """Serve the file with the right size and one wrong byte; listings keep the true hash."""
        (self._corrupt.add if on else self._corrupt.discard)((repo_id, path))

    def close(self):
        self._api.close()
        self._storage.close()

    def _answer(self, exchange):
        for handler, pattern in ROUTES.items():
            if match := re.fullmatch(pattern, urlsplit(exchange.path).path):
                parts = {name: unquote(value or "") for name, value in match.groupdict().items()}
                self._dispatch(exchange, getattr(self, handler), **parts)
                return
        exchange.send(404)

    def _dispatch(self, exchange, handler, repo_id, revision, **rest):
        model = self._models.get(repo_id)
        if model is None:
            # The public Hub does not tell strangers whether a repo is private or missing.
            refuse(exchange, 404 if "Authorization" in exchange.headers else 401, "RepoNotFound")
        elif (commit := model.branches.get(revision or "main", revision)) not in model.commits:
            refuse(exchange, 404, "RevisionNotFound")
        else:
            handler(exchange, repo_id, commit, **rest)

    def _info(self, exchange, repo_id, commit):
        model = self._models[repo_id]
        siblings = [{"rfilename": path} for path in sorted(model.commits[commit])]
        gated = "manual" if model.token else False
        exchange.send_json({"id": repo_id, "sha": commit, "private": False, "gated": gated, "siblings": siblings})

    def _tree(self, exchange, repo_id, commit, path):
        url = urlsplit(exchange.path)
        query = dict(parse_qsl(url.query))
        files = self._models[repo_id].commits[commit]
        entries = list_folder(files, PurePosixPath(path), query.get("recursive", "").lower() in ("true", "1"))
        start = int(query.get("cursor", 0))
        stop = start + self.page_size
        following = f'<{self.url}{url.path}?{urlencode({**query, "cursor": stop})}>; rel="next"'
        exchange.send_json(entries[start:stop], headers={"Link": following} if stop < len(entries) else None)

    def _resolve(self, exchange, repo_id, commit, path):
        model = self._models[repo_id]
        file = model.commits[commit].get(path)
        headers = {"X-Repo-Commit": commit}
        if model.token and exchange.headers.get("Authorization") != f"Bearer {model.token}":
            refuse(exchange, 401, "GatedRepo")
        elif file is None:
            refuse(exchange, 404, "EntryNotFound")
        elif file.lfs:
            signed = {"repo": repo_id, "at": commit, "path": path, "range": exchange.headers.get("Range", "")}
            location = f"{self.storage_url}/{file.sha256}?{urlencode(signed)}"
            headers |= {"Location": location, "X-Linked-Etag": f'"{file.sha256}"', "X-Linked-Size": file.size}
            exchange.send(302, headers=headers)
        else:
            exchange.send_file(file.content, {**headers, "ETag": f'"{file.oid}"'}, (repo_id, path) in self._corrupt)

    def _answer_from_storage(self, exchange):
        query = dict(parse_qsl(urlsplit(exchange.path).query))
        try:
            file = self._models[query["repo"]].commits[query["at"]][query["path"]]
        except KeyError:
            file = None
        # A link is good only for the range that it was asked for with, if there was one.
        if file is None or query.get("range") not in (None, exchange.headers.get("Range")):
            exchange.send(403)
        else:
            exchange.send_file(file.content, corrupt=(query["repo"], query["path"]) in self._corrupt)


def list_folder(files, folder, recursive):
    entries = {
        str(parent): {"type": "directory", "oid": "0" * 40, "size": 0, "path": str(parent)}
        for path in files
        for parent in PurePosixPath(path).parents
    }
    entries |= {path: file.entry for path, file in files.items()}
    depth = None if recursive else 1
    return [entries[path] for path in sorted(entries) if folder in PurePosixPath(path).parents[:depth]]


def refuse(exchange, status, code):
    exchange.send_json({"error": code}, status, {"X-Error-Code": code, "X-Error-Message": code})
