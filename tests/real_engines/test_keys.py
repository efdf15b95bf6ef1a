"""What `api_key` guards on each engine, and what Hostler says of it."""

import pytest

from lab.engines import LLAMACPP_BUILDS

pytestmark = pytest.mark.long

KEY = {"env": "CHAT_KEY"}


def assert_chat_needs_the_key(workbench):
    assert workbench.chat().status_code == 401
    assert "Paris" in workbench.chat(key=workbench.project.env["CHAT_KEY"]).text


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_custom_engine_passes_once_it_gets_the_key_under_its_own_name(lab, workbench, build):
    service = {
        **workbench.llamacpp(lab.models.smollm2_gguf(), {"ctx-size": 512}, build, api_key=KEY),
        "engine": "custom",
        "command": ["/app/llama-server", "--model", "{model}", "--alias", "{name}", "--port", "{port}"],
    }
    assert "key enforced: yes" in workbench.apply({**service, "secrets": {"LLAMA_API_KEY": KEY}})
    assert "proof-key" in workbench.taken_back(service)
    assert_chat_needs_the_key(workbench)


def test_vllms_open_route_is_named(lab, workbench):
    text = workbench.apply(workbench.vllm(lab.models.smollm2(), {}, api_key=KEY))
    assert "key enforced: yes" in text and "/invocations" in text
    assert_chat_needs_the_key(workbench)
    assert workbench.answer("/invocations", {"prompt": "1, 2,", "max_tokens": 2})["choices"][0]["text"]
