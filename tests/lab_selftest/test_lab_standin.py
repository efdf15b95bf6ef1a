"""The stand-in engine builds, runs under podman, sees the stand-in GPUs and fails on demand."""

import hashlib
import json
import time

import pytest
import requests

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "What is the capital of France?"}]}


def call(host, path, body=None, **options):
    with requests.Session() as session:
        session.trust_env = False
        url = f"http://{host.address}:7770{path}"
        return session.request("POST" if body else "GET", url, json=body, **{"timeout": 5, **options})


def start(host, arguments):
    host.run(f"sudo loginctl enable-linger op; podman run --detach --name=engine --publish=7770:7770 {arguments}")
    deadline = time.monotonic() + 120
    while True:
        try:
            return call(host, "/standin").json()
        except requests.ConnectionError:
            assert time.monotonic() < deadline, host.run("podman logs engine")
            time.sleep(0.05)


@pytest.mark.long
def test_lucebox_builds_from_git_and_sees_its_model_and_gpus(lab, new_host):
    host = new_host(gpus="frank")
    host.write("models/m.gguf", "weights")
    host.run(f"git clone --recursive --branch=feat/ds41-engine {lab.standin.lucebox_repo().url} source")
    host.run("podman build --layers --tag=built --build-arg=LUCE_HIP_ARCHES=gfx1201 -f source/Dockerfile.rocm source")
    argv = ["/opt/lucebox-hub/server/build/luce_server", "/models/m.gguf", "--port", "7770", "--model-name", "m"]
    options = "-v ./models:/models:ro --device=/dev/kfd --device=/dev/dri/renderD129 --group-add=keep-groups"
    seen = start(host, f"{options} --entrypoint={argv[0]} built {' '.join(argv[1:])}")
    assert seen["argv"] == argv
    assert seen["build_args"] == {"LUCE_HIP_ARCHES": "gfx1201"}
    assert "server/deps/ggml/ggml.h" in seen["source"]
    assert seen["files"] == {"/models/m.gguf": hashlib.sha256(b"weights").hexdigest()}
    assert seen["read_only"] == {"/models": True}
    assert seen["devices"] == ["/dev/dri/renderD129", "/dev/kfd"]
    *events, end = call(host, "/v1/chat/completions", {**QUESTION, "stream": True}).text.strip().split("\n\n")
    assert (end, json.loads(events[-1].removeprefix("data:"))["usage"]["completion_tokens"]) == ("data: [DONE]", 6)


@pytest.mark.long
def test_keys_adapters_and_faults_under_rootful_podman_with_cdi(new_host):
    host = new_host(user="root", gpus="two-nvidia")
    assert host.run("nvidia-ctk cdi generate --format=yaml").stdout == host.read("/etc/cdi/nvidia.yaml")
    host.write("/faults/mode", "")
    options = "-v /faults:/faults -e API_KEY=k --device=nvidia.com/gpu=1"
    seen = start(host, f"{options} localhost/standin:1 standin --port=7770 --alias m --lora-modules a=/tmp --lora /tmp")
    assert seen["devices"] == ["/dev/nvidia1", "/dev/nvidiactl"]
    key = {"Authorization": "Bearer k"}
    assert call(host, "/v1/models").status_code == 401
    assert [model["id"] for model in call(host, "/v1/models", headers=key).json()["data"]] == ["m", "a"]
    assert call(host, "/lora-adapters", headers=key).json() == [{"id": 0, "path": "/tmp", "scale": 1.0}]

    def ask(fault, **options):
        host.write("/faults/mode", fault)
        return call(host, "/v1/chat/completions", QUESTION, headers=key, **options)

    assert "Paris" in ask("").text
    assert "!!!!" in ask("garbage").text
    assert "reasoning_content" in ask("reasoning").text
    assert ask("error500").status_code == 500
    with pytest.raises(requests.Timeout):
        ask("hang", timeout=0.3)
    with pytest.raises(requests.ConnectionError):
        ask("die-on-completion")
    assert host.run("podman wait engine").stdout == "1\n"


@pytest.mark.parametrize(
    ("kind", "build", "run"),
    [
        ("vllm", "-f docker/Dockerfile.cpu --target=vllm-openai", "/tmp --served-model-name m"),
        ("llamacpp", "-f .devops/cuda.Dockerfile --target=server", "-m /tmp --alias m --host 0.0.0.0"),
        ("custom", "", "standin --model-name m"),
    ],
)
@pytest.mark.long
def test_the_other_layouts_build_and_serve(lab, new_host, kind, build, run):
    repo = lab.git.repo(f"engines/{kind}")
    repo.commit(lab.standin.source(kind))
    host = new_host(user="root")
    host.run(f"git clone {repo.url} source && cd source && podman build --tag=built {build} .")
    assert start(host, f"built {run} --port 7770")["kind"] == kind
    assert "Paris" in call(host, "/v1/chat/completions", QUESTION).text
