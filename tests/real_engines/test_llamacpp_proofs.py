"""The quick proofs: llama.cpp's CPU build with SmolLM2, on a host with stand-in GPUs."""

import pytest

SPLIT = {"ctx-size": 1024, "parallel": 4, "n-gpu-layers": 0}


@pytest.fixture(scope="module")
def gpus():
    return "frank"


@pytest.fixture(scope="module")
def split(lab, workbench):
    """The service, and what its first apply printed."""
    service = workbench.llamacpp(lab.models.smollm2_gguf(), SPLIT)
    return service, workbench.apply(service)


@pytest.fixture
def service(workbench, split):
    declared = workbench.project.services["chat"]
    yield split[0]
    workbench.project.services["chat"] = declared


def test_the_summary_gives_the_context_that_one_request_gets(workbench, split):
    assert "256 tokens a request, 4 slots" in split[1]
    assert workbench.chat("a " * 200, max_tokens=1).ok
    assert workbench.chat("a " * 300, max_tokens=1).json()["error"]["n_ctx"] == 256


def test_asking_for_the_whole_context_and_for_tools_is_refused_with_no_restart(workbench, service):
    text = workbench.refused({**service, "smoke": {"context": 1024, "require": ["tools"]}})
    assert "One request gets 256 tokens" in text and "lower `parallel`" in text
    assert "template leaves tools out" in text


def test_a_fall_back_to_the_cpu_is_taken_back(workbench, service):
    text = workbench.taken_back({**service, "args": {"threads": 1, "ctx-size": 512, "n-gpu-layers": 99}})
    assert "It runs on the CPU" in text and "gfx1201" in text and "proof-gpu" in text
    assert "Paris" in workbench.chat().text
