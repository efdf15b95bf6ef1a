"""llama.cpp's router as a custom engine. It closes each connection, and loads a model when a request names it."""

import pytest

from lab.engines import LLAMACPP_BUILDS

pytestmark = [pytest.mark.long, pytest.mark.parametrize("build", LLAMACPP_BUILDS)]


@pytest.fixture(scope="module")
def models(lab, workbench):
    for name, model in {"smol": lab.models.smollm2_gguf(), "a-notes": lab.models.gguf("embedder")}.items():
        url = f"{lab.hub.url}/{model.repo}/resolve/{model.revision}/{model.file}"
        workbench.host.run(f"curl -sSfL --create-dirs -o models/{name}.gguf {url}")


@pytest.fixture
def router(lab, workbench, models, build):
    return {
        "engine": "custom",
        "image": lab.engines.llamacpp_image(workbench.host, build),
        "command": ["/app/llama-server", "--models-dir", "/models", "--port", "{port}"],
        "env": {"HOME": "/tmp", "LLAMA_ARG_CTX_SIZE": 512, "LLAMA_ARG_THREADS": 1},
        "unit": {"Container": {"Volume": "%h/models:/models:ro"}},
    }


def test_with_a_served_name(workbench, router):
    assert "512 tokens a request" in workbench.apply({**router, "served_name": "smol"})
    assert "Paris" in workbench.chat(model="smol").text
    workbench.project.check("--deep")


def test_with_none_a_model_that_chats_is_found(workbench, router):
    workbench.apply(router)
    assert [each["id"] for each in workbench.answer("/v1/models")["data"]] == ["a-notes", "smol"]
    assert "asked as smol" in workbench.project.hostler("smoke").text
