"""Real engines as images on a host, and llama.cpp and vLLM also behind git repos in upstream's layout.

Each repo's Dockerfile only dresses a base image that already holds the engine, so a host builds it in seconds.
"""

import os
import secrets
import shlex
import shutil
import threading
from dataclasses import dataclass, field

from lab.real_engines import llamacpp, llamacpp_newer, node_exporter, ollama, sglang, vllm

LLAMACPP_BASE = f"localhost/lab/llamacpp:{llamacpp.BUILD}"
# As upstream's does, the health check asks port 8080 whichever port the server is given.
LLAMACPP_DOCKERFILE = f"""\
FROM {LLAMACPP_BASE} AS server
ENV PATH=/usr/bin LLAMA_ARG_HOST=0.0.0.0
WORKDIR /app
HEALTHCHECK CMD ["curl", "-f", "http://localhost:8080/health"]
ENTRYPOINT ["/app/llama-server"]
"""

LLAMACPP_BUILDS = ["older", "newer"]
LLAMACPP_SETTINGS = ["ENV PATH=/usr/bin", "ENV LLAMA_ARG_HOST=0.0.0.0", 'ENTRYPOINT ["/app/llama-server"]']

VLLM_BASE = f"localhost/lab/vllm:{vllm.VERSION}"
VLLM_DOCKERFILE = f"""\
FROM {VLLM_BASE} AS vllm-openai
ARG max_jobs=32
ENV PATH=/usr/local/bin:/usr/bin MAX_JOBS=${{max_jobs}}
ENTRYPOINT ["vllm", "serve"]
"""
VLLM_ENV = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    # With no default route, vLLM cannot find an address of its own.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
}
VLLM_ARGS = {"max-model-len": 512, "enforce-eager": True, "dtype": "float32"}


@dataclass(frozen=True)
class Source:
    url: str
    ref: str
    commit: str
    env: dict = field(default_factory=dict)
    args: dict = field(default_factory=dict)


class Engines:
    def __init__(self, lab):
        self._lab = lab
        self._commits = {}
        self._mutex = threading.Lock()

    def prefetch_llamacpp(self):
        """Fill the cache, which needs no host and can run beside other slow steps."""
        llamacpp.archive()

    def prefetch_vllm(self):
        vllm.archive()

    def llamacpp_image(self, host, build="older"):
        """Like each *_image, gives the value of `image:`. The server is /app/llama-server in both builds."""
        archive = {"older": llamacpp.archive, "newer": llamacpp_newer.archive}[build]()
        return _local(host, f"localhost/lab/llamacpp:{build}", archive, LLAMACPP_SETTINGS)

    def vllm_image(self, host):
        """A service needs VLLM_ENV with it."""
        settings = ["ENV PATH=/usr/local/bin:/usr/bin", 'ENTRYPOINT ["vllm", "serve"]']
        return _local(host, "localhost/lab/vllm-openai:1", vllm.archive(), settings)

    def sglang_image(self, host):
        """Its real parser and checks, and then an error about the GPU."""
        return _local(host, "localhost/lab/sglang:1", sglang.archive(), ["ENV PATH=/usr/bin:/bin"])

    def ollama_image(self, host):
        settings = [
            "ENV PATH=/usr/bin",
            "ENV HOME=/root",
            f"ENV OLLAMA_HOST=0.0.0.0:{ollama.PORT}",
            'ENTRYPOINT ["ollama"]',
            'CMD ["serve"]',
        ]
        return _local(host, "localhost/lab/ollama:1", ollama.archive(), settings)

    def node_exporter_image(self, host):
        return _local(host, "localhost/lab/node-exporter:1", node_exporter.archive(), ["ENV PATH=/usr/bin"])

    def llamacpp_repo(self, host):
        import_image(host, LLAMACPP_BASE, llamacpp.archive())
        files = {".devops/cpu.Dockerfile": LLAMACPP_DOCKERFILE}
        return Source(*self._release("ggml-org/llama.cpp", f"b{llamacpp.BUILD}", files))

    def vllm_repo(self, host):
        """With the variables and flags for one host. Across hosts, drop enforce-eager and the two loopback settings."""
        import_image(host, VLLM_BASE, vllm.archive())
        files = {"docker/Dockerfile.cpu": VLLM_DOCKERFILE}
        return Source(*self._release("vllm-project/vllm", f"v{vllm.VERSION}", files), dict(VLLM_ENV), dict(VLLM_ARGS))

    def _release(self, name, tag, files):
        """Tags once, so that preparing a second host does not move the tag under the first."""
        with self._mutex:
            repo = self._lab.git.repo(name)
            if name not in self._commits:
                # On a branch of its own, as tests put stand-ins on main under the same names.
                self._commits[name] = repo.commit(files, branch=f"releases/{tag}")
                repo.tag(tag, self._commits[name])
            return repo.url, tag, self._commits[name]


def _local(host, image, archive, settings):
    import_image(host, image, archive, settings)
    return {"local": image}


def import_image(host, image, archive, settings=()):
    """Into the storage of the host's user. `settings` are lines of a Dockerfile, such as ENV."""
    if host.run(f"podman image exists {shlex.quote(image)}", check=False).returncode == 0:
        return
    # The host's /home is a folder in the cache, so a hard link hands the archive over without a copy.
    link = host.folder / "home" / f"{secrets.token_hex(4)}.tar"
    try:
        os.link(archive, link)
    except OSError:  # The host has a disk of its own.
        shutil.copy(archive, link)
    try:
        changes = [f"--change={line}" for line in settings]
        host.run(shlex.join(["podman", "import", *changes, f"/home/{link.name}", image]), timeout=600)
    finally:
        link.unlink()
