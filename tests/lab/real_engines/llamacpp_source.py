"""llama.cpp's real source, and stand-ins for the two base images that its CPU build file names."""

from lab import base_images, upstream

UBUNTU, NODE = "docker.io/library/ubuntu:26.04", "docker.io/library/node:24"
# The server embeds its web page, and its build insists on these.
WEB_FILES = "index.html manifest.webmanifest sw.js service-worker.js build.json version.json bundle.js bundle.css"
NPM = f"#!/bin/sh\nmkdir -p dist\nfor name in {WEB_FILES}; do echo stand-in > dist/$name; done\n"
_SERVER, _LINE = "tools/server/server.cpp", '"model loaded\\n"'
NEW_WORDS = "model loaded, one line later"


def prepare(lab, host):
    """Returns the repo. Debian stands in for Ubuntu."""
    base_images.add_debian(lab, host, UBUNTU)
    base_images.add_python(lab, host, NODE, {"/usr/bin/npm": NPM})
    repo = lab.git.repo("ggml-org/llama.cpp-source")
    repo.commit_folder(upstream.source_tree("llamacpp"))
    return repo


def change_one_line(repo):
    """The server then logs NEW_WORDS."""
    text = (upstream.source_tree("llamacpp") / _SERVER).read_text()
    assert text.count(_LINE) == 1
    return repo.commit({_SERVER: text.replace(_LINE, f'"{NEW_WORDS}\\n"')})


def service(lab, repo):
    model = lab.models.smollm2_gguf()
    return {
        "engine": "llamacpp",
        "image": {"git": repo.url, "ref": "main"},
        "model": {"hub": model.repo, "revision": model.revision},
    }
