"""Tool calls on llama.cpp and vLLM. Granite calls tools, and SmolLM2's template has none."""

import json

import pytest

from lab.engines import LLAMACPP_BUILDS

pytestmark = pytest.mark.long

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "description": "The weather", "parameters": CITY}}]
REQUIRED = {"require": ["tools"]}
ARGS = {"ctx-size": 2048}


def ask(workbench):
    return workbench.chat("What is the weather in Paris?", tools=TOOLS, max_tokens=48)


def assert_calls(workbench):
    [call] = ask(workbench).json()["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] == "get_weather" and "Paris" in json.loads(call["function"]["arguments"])["city"]


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_without_jinja_the_summary_says_no_and_requiring_tools_names_the_flag(lab, workbench, build):
    service = workbench.llamacpp(lab.models.smollm2_gguf(), {**ARGS, "jinja": False}, build)
    assert "tools: no" in workbench.apply(service)
    assert not ask(workbench).ok
    text = workbench.refused({**service, "smoke": REQUIRED})
    assert "refuses a request with tools" in text and "`jinja`" in text


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_template_that_drops_tools_is_not_taken_for_one_that_has_them(lab, workbench, build):
    service = workbench.llamacpp(lab.models.smollm2_gguf(), ARGS, build)
    assert "tools: no" in workbench.apply(service)
    assert "tool_calls" not in ask(workbench).json()["choices"][0]["message"]
    assert "template leaves tools out" in workbench.refused({**service, "smoke": REQUIRED})


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_model_that_calls_tools_passes_and_is_held_to_it(lab, workbench, build):
    service = workbench.llamacpp(lab.models.gguf("tool-caller"), ARGS, build, smoke=REQUIRED)
    assert "tools: yes," in workbench.apply(service)
    assert "proof-tools" in workbench.taken_back({**service, "args": {**service["args"], "jinja": False}})
    assert_calls(workbench)


def test_a_new_engine_that_loses_tools_is_taken_back_though_nothing_requires_them(lab, workbench):
    service = workbench.llamacpp(lab.models.gguf("tool-caller"), ARGS)
    workbench.apply(service)
    # Stands in for a release whose default has changed.
    base = lab.engines.llamacpp_image(workbench.host, "newer")["local"]
    workbench.host.write("lossy/Containerfile", f"FROM {base}\nENV LLAMA_ARG_JINJA=0\n")
    workbench.host.run("podman build --tag localhost/lossy:1 lossy", timeout=600)
    lossy = {**service, "image": {"local": "localhost/lossy:1"}}
    assert "proof-tools" in workbench.taken_back(lossy)
    assert_calls(workbench)

    assert "tools: no" in workbench.apply({**lossy, "ignore": ["proof-tools"]})
    assert not ask(workbench).ok


def test_vllms_tool_flags_pass_with_the_models_parser_and_fail_with_another(lab, workbench):
    def with_parser(parser):
        args = {"max-model-len": 1024, "enable-auto-tool-choice": True, "tool-call-parser": parser}
        return workbench.vllm(lab.models.checkpoint("tool-caller"), args)

    text = workbench.apply(with_parser("hermes"))
    assert "1024 tokens a request" in text and "tools: yes," in text
    text = workbench.taken_back(with_parser("pythonic"))
    assert "proof-tools" in text and "tool-call-parser" in text
    assert_calls(workbench)
