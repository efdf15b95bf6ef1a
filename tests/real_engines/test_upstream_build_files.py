"""Each recipe on upstream's own build file and source, under real podman, with the RUN steps hollowed."""

import json
import os
import shlex

import pytest

from driving.project import INVENTORY
from lab import hollowing, upstream
from lab.old_podman import old_podman_overlay
from lab.standin.sources import PYTHON_IMAGE

NODE = "node:24"
ROCM_STACK = "vllm/vllm-openai-rocm:v0.35.0-base"
LLAMA_SERVER, VLLM_SERVE = ["/app/llama-server"], ["vllm", "serve"]
# By engine and backend: the file, the base images that podman should ask for, and the command of the server's stage.
RECIPES = {
    ("llamacpp", "cpu"): (".devops/cpu.Dockerfile", [NODE, "ubuntu:26.04"], LLAMA_SERVER),
    ("llamacpp", "vulkan"): (".devops/vulkan.Dockerfile", [NODE, "ubuntu:26.04"], LLAMA_SERVER),
    ("llamacpp", "rocm"): (".devops/rocm.Dockerfile", [NODE, "rocm/dev-ubuntu-24.04:7.2.1-complete"], LLAMA_SERVER),
    ("llamacpp", "cuda"): (
        ".devops/cuda.Dockerfile",
        [NODE, "nvidia/cuda:12.9.1-devel-ubuntu24.04", "nvidia/cuda:12.9.1-runtime-ubuntu24.04"],
        LLAMA_SERVER,
    ),
    ("vllm", "cpu"): ("docker/Dockerfile.cpu", ["ubuntu:22.04"], VLLM_SERVE),
    ("vllm", "cuda"): (
        "docker/Dockerfile",
        [
            "pytorch/manylinux2_28-builder:cuda13.2-9f3983c9d680f3cc243dfa0524efcb881be7869e",
            "nvidia/cuda:13.2.1-base-ubuntu24.04",
        ],
        VLLM_SERVE,
    ),
    ("vllm", "rocm"): ("docker/Dockerfile.rocm", [ROCM_STACK], VLLM_SERVE),
}
# What the host's GPU has to come to in the image's history. llama.cpp's own CUDA is too old for this card.
TARGETS = {"cuda": ("12.1", "121"), "rocm": ("gfx1201",)}
GPUS = {"cpu": None, "vulkan": "frank", "rocm": "frank", "cuda": "two-nvidia"}
PODMANS = {"old": lambda: {"overlay": old_podman_overlay()}, "present": dict, "next": lambda: {"base": "forky"}}
# That file needs podman 5.6, and preflight says so.
CASES = [
    (*recipe, podman) for recipe in RECIPES for podman in PODMANS if recipe != ("vllm", "rocm") or podman == "next"
]


@pytest.mark.long
@pytest.mark.parametrize(("engine", "backend", "podman"), CASES)
def test_a_recipe_builds_the_servers_stage(lab, project, new_host, engine, backend, podman):
    file, bases, command = RECIPES[engine, backend]
    host = new_host(gpus=GPUS[backend], **PODMANS[podman]())
    if backend == "cuda":
        host.run("""sed -i 's/"8.9"/"12.1"/' $(grep -rl compute_cap /var/lib/lab)""", "root")
    tree = upstream.source_tree(engine)
    text = (tree / file).read_text()
    repo = lab.git.repo(f"upstream/{engine}-{backend}-{podman}")
    repo.commit_folder(tree, {file: hollowing.hollowed(text)})
    stand_in_for(host, bases, hollowing.products(text))

    keys = {"engine": engine, "backend": backend, "git": repo.url, "ref": "main"}
    if ROCM_STACK in bases:
        keys["contexts"] = dict.fromkeys(["stack", "runtime"], f"docker-image://docker.io/{ROCM_STACK}")
    project.use(host)
    project.write("deploy.py", f"from hostler import operations\noperations.image(tag='made:1', **{keys!r})\n")
    project.run("pyinfra", INVENTORY, "deploy.py", "-y", seconds=3600)

    [image] = json.loads(host.run("podman image inspect made:1").stdout)
    assert image["Config"]["Entrypoint"] == command
    steps = host.run("podman image inspect --format '{{.History}}' $(podman images -q)", timeout=600).stdout
    assert backend not in TARGETS or any(f"={target}" in steps for target in TARGETS[backend])
    if (engine, backend) == ("vllm", "cuda"):
        assert "nvcc_threads=1 " in steps and "nvcc_threads=8" not in steps


def stand_in_for(host, bases, products):
    files = [path for path in products if path.endswith(".txt")]
    folders = [os.path.dirname(path) if path in files else path for path in products]
    make = f"mkdir -p {shlex.join(folders)} && touch /tmp {shlex.join(files)}"
    host.write("base/Containerfile", f"FROM {PYTHON_IMAGE}\nRUN {make}\n")
    names = (f"docker.io/{base}" if "/" in base else f"docker.io/library/{base}" for base in bases)
    host.run(f"podman build --format=docker {' '.join(f'--tag={name}' for name in names)} base")
