"""The newer llama.cpp's CPU build on hosts with stand-in GPUs, where it starts and answers as if all were well."""

import pytest

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", params=["frank", "two-nvidia"])
def gpus(request):
    return request.param


def test_it_fails_unless_waived_and_is_never_said_to_use_a_gpu(lab, workbench):
    service = workbench.llamacpp(lab.models.smollm2_gguf(), {"ctx-size": 512, "n-gpu-layers": 99}, "newer")
    text = workbench.apply(service, code=1)
    assert "It runs on the CPU" in text and "proof-gpu" in text
    workbench.project.check(code=3)

    text = workbench.apply({**service, "ignore": ["proof-gpu"]})
    assert "on the CPU" in text.rpartition("chat on bench:")[2]
    assert "no usable GPU found" in workbench.host.run("podman logs chat 2>&1").stdout
    assert "Paris" in workbench.chat().text
