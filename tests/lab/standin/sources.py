"""Repositories laid out like the engines' own, which build the stand-in in seconds."""

import json
from pathlib import Path

PYTHON_IMAGE = "localhost/lab-python:1"
CHECKOUT = "/opt/standin"
BINARIES = {
    "lucebox": "/opt/lucebox-hub/server/build/luce_server",
    "vllm": "/usr/local/bin/vllm",
    "sglang": "/usr/lib/python3/dist-packages/sglang/launch_server.py",
    "llamacpp": "/app/llama-server",
    "custom": "/usr/local/bin/standin",
}
# Each build file, and its arguments with their defaults.
BUILD_FILES = {
    "lucebox": {"Dockerfile": {"LUCE_CUDA_ARCHES": "86"}, "Dockerfile.rocm": {"LUCE_HIP_ARCHES": "gfx1151"}},
    "vllm": {
        "docker/Dockerfile": {"torch_cuda_arch_list": "7.5 8.0 9.0", "max_jobs": "2"},
        "docker/Dockerfile.rocm": {"ARCH": "gfx942", "PYTORCH_ROCM_ARCH": "gfx942"},
        "docker/Dockerfile.cpu": {"max_jobs": "32"},
    },
    "sglang": {
        "docker/Dockerfile": {"BRANCH_TYPE": "remote"},
        "docker/rocm.Dockerfile": {"BRANCH_TYPE": "remote", "GPU_ARCH": "gfx950"},
        "docker/xeon.Dockerfile": {"SGLANG_REPO": "upstream", "VER_SGLANG": "main"},
    },
    "llamacpp": {
        ".devops/cpu.Dockerfile": {},
        ".devops/cuda.Dockerfile": {"CUDA_DOCKER_ARCH": "default"},
        ".devops/rocm.Dockerfile": {"ROCM_DOCKER_ARCH": "gfx1100"},
        ".devops/vulkan.Dockerfile": {},
    },
    "custom": {"Containerfile": {"VARIANT": "plain"}},
}
TARGETS = {"vllm": "vllm-openai", "llamacpp": "server"}
ENTRYPOINTS = {
    "lucebox": ["/bin/sh", f"{CHECKOUT}/entrypoint.sh"],
    "vllm": ["vllm", "serve"],
    "llamacpp": [BINARIES["llamacpp"]],
}
LUCEBOX_ENTRYPOINT = f"# Like upstream's, this drops its arguments.\nexec {BINARIES['lucebox']} /models/model.gguf\n"


class Standin:
    def __init__(self, git):
        self._git = git

    def source(self, kind):
        """{path: text}. Tests change VERSION to tell commits apart, and build.sh to slow or break the build."""
        files = {name: build_file(kind, name, arguments) for name, arguments in BUILD_FILES[kind].items()}
        files |= {**engine_files(), "launcher": launcher(kind), "VERSION": "1\n", "build.sh": "true\n"}
        return {**files, "entrypoint.sh": LUCEBOX_ENTRYPOINT} if kind == "lucebox" else files

    def lucebox_repo(self):
        """Luce-Org/lucebox, with a new commit on main and on feat/ds41-engine. Both have a submodule."""
        dependency = self._git.repo("Luce-Org/ggml")
        submodules = {"server/deps/ggml": (dependency, dependency.commit({"ggml.h": "// A stand-in.\n"}))}
        repo = self._git.repo("Luce-Org/lucebox")
        for branch in ("main", "feat/ds41-engine"):
            repo.commit({**self.source("lucebox"), "VERSION": f"{branch}\n"}, branch, submodules=submodules)
        return repo


def engine_files():
    paths = sorted(Path(__file__).with_name("engine").iterdir())
    return {f"engine/{path.name}": path.read_text() for path in paths if path.suffix in (".py", ".txt")}


def launcher(kind):
    return f"#!/usr/bin/python3\nimport sys\nsys.path[0] = {CHECKOUT!r}\nfrom engine.main import main\nmain({kind!r})\n"


def build_file(kind, name, arguments):
    steps = [f"cd {CHECKOUT}", "sh build.sh", f"python3 engine/build.py {name} {' '.join(arguments)}"]
    steps.append(f"install -D launcher {BINARIES[kind]}")
    lines = [
        f"FROM {PYTHON_IMAGE} AS {TARGETS.get(kind, 'runtime')}",
        *(f'ARG {argument}="{default}"' for argument, default in arguments.items()),
        f"COPY . {CHECKOUT}",
        f"RUN {' && '.join(steps)}",
        f"ENTRYPOINT {json.dumps(ENTRYPOINTS[kind])}" if kind in ENTRYPOINTS else 'CMD ["standin"]',
    ]
    if kind in TARGETS:
        lines += [f"FROM {TARGETS[kind]} AS other", f"RUN echo 'The server is the target {TARGETS[kind]}.' && false"]
    return "\n".join(lines) + "\n"
