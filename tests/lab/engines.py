"""Real llama.cpp and vLLM behind git repos in upstream's layout.

Each repo's Dockerfile only dresses a base image that already holds the engine, so a host builds it in seconds.
"""

import os
import secrets
import shlex
import shutil
import threading
from dataclasses import dataclass, field

from lab.real_engines import llamacpp, vllm

LLAMACPP_BASE = f"localhost/lab/llamacpp:{llamacpp.BUILD}"
# As upstream's does, the health check asks port 8080 whichever port the server is given.
LLAMACPP_DOCKERFILE = f"""\
FROM {LLAMACPP_BASE} AS server
ENV PATH=/usr/bin LLAMA_ARG_HOST=0.0.0.0
WORKDIR /app
RUN ln -s {llamacpp.PREFIX}/{llamacpp.SERVER} /app/llama-server
HEALTHCHECK CMD ["curl", "-f", "http://localhost:8080/health"]
ENTRYPOINT ["/app/llama-server"]
"""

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


def import_image(host, image, archive):
    """Into the storage of the host's user."""
    if host.run(f"podman image exists {shlex.quote(image)}", check=False).returncode == 0:
        return
    # The host's /home is a folder in the cache, so a hard link hands the archive over without a copy.
    link = host.folder / "home" / f"{secrets.token_hex(4)}.tar"
    try:
        os.link(archive, link)
    except OSError:  # The host has a disk of its own.
        shutil.copy(archive, link)
    try:
        host.run(f"podman import /home/{link.name} {shlex.quote(image)}", timeout=600)
    finally:
        link.unlink()
