"""Several names and keys, llama.cpp's router and RunPod's further settings, on the real engines."""

import secrets

import pytest

from driving.gateways import CLIENT_KEY, declare, gateway
from driving.servers import QUESTION
from driving.streams import openai_client
from lab.engines import LLAMACPP_BUILDS, VLLM_ARGS, VLLM_ENV

pytestmark = pytest.mark.long


@pytest.fixture
def host(new_host, project):
    made = new_host(images=False)
    project.use(made)
    return made


@pytest.fixture
def keys(project):
    """An option's dashes and a list's comma must stay text."""
    made = [f"--{secrets.token_hex()}", secrets.token_hex()]
    project.env.update(KEY_1=made[0], KEY_2=made[1], BOTH=",".join(made))
    return made


def assert_answers(host, key, name, port=8000):
    with openai_client(f"http://{host.address}:{port}/v1", key) as client:
        assert "Paris" in client.chat.completions.create(model=name, **QUESTION).choices[0].message.content


def assert_takes_only(host, keys):
    from openai import AuthenticationError

    for key, name in zip(keys, ["new", "former"], strict=True):
        assert_answers(host, key, name)
    for wrong in ("wrong", ",".join(keys)):
        with pytest.raises(AuthenticationError):
            assert_answers(host, wrong, "new")
    seen = host.run("cat /proc/[0-9]*/cmdline; podman logs chat 2>&1; cat .config/containers/systemd/*", check=False)
    assert "--port" in seen.stdout and not any(key in seen.stdout for key in keys)


@pytest.mark.parametrize(
    ("build", "api_key"), [("older", {"env": "BOTH"}), ("newer", [{"env": "KEY_1"}, {"env": "KEY_2"}])]
)
def test_llamacpp_with_two_names_and_two_keys_behind_a_gateway(lab, project, host, keys, build, api_key):
    project.services["chat"] = {
        "engine": "llamacpp",
        "image": lab.engines.llamacpp_image(host, build),
        "model": lab.models.smollm2_gguf().source,
        "args": {"ctx-size": 512, "threads": 1},
        "listen": "0.0.0.0",
        "served_name": ["new", "former"],
        "api_key": api_key,
    }
    declare(project, host, gateway=gateway(project, host))
    assert "Model: new, former" in project.apply().text
    assert_takes_only(host, keys)
    for name in ("new", "former"):
        assert_answers(host, CLIENT_KEY, name, port=4000)
    project.check("--deep")


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_llamacpps_router(lab, project, host, build):
    project.services["chat"] = {
        "engine": "llamacpp",
        "image": lab.engines.llamacpp_image(host, build),
        "files": {
            "/models/all/smol.gguf": {**lab.models.smollm2_gguf().source, "file": "SmolLM2-135M-Instruct-F16.gguf"}
        },
        "args": {"models-dir": "/models/all", "ctx-size": 512, "threads": 1},
        "listen": "0.0.0.0",
        "served_name": "smol",
    }
    project.apply()
    assert_answers(host, "none", "smol")
    project.check()


def test_vllm_with_two_names_two_keys_and_runpods_settings(lab, project, host, keys):
    settings = {"ENABLE_AUTO_TOOL_CHOICE": "1", "TOOL_CALL_PARSER": "hermes", "REASONING_PARSER": "granite"}
    service = project.services["chat"] = {
        "engine": "vllm",
        "image": lab.engines.vllm_image(host),
        "model": lab.models.smollm2().source,
        "args": VLLM_ARGS,
        "env": VLLM_ENV,
        "settings": settings,
        # SmolLM2 has no tools in its template.
        "ignore": ["proof-tools"],
        "listen": "0.0.0.0",
        "served_name": ["new", "former"],
        "api_key": [{"env": "KEY_1"}, {"env": "KEY_2"}],
    }
    assert "[open-routes]" in project.apply(seconds=1200).text
    assert_takes_only(host, keys)
    log = host.run("podman logs chat 2>&1").stdout
    for taken in ("'enable_auto_tool_choice': True", "'tool_call_parser': 'hermes'", "'reasoning_parser': 'granite'"):
        assert taken in log
    # What the warning is about.
    ask = """curl -sf 127.0.0.1:8000/invocations --json '{"prompt": "1, 2,", "max_tokens": 2}'"""
    assert '"choices"' in host.run(ask).stdout

    service["settings"] = {**settings, "TOOL_PARSER_PLUGN": "/a.py"}
    assert "Did you mean TOOL_PARSER_PLUGIN?" in " ".join(project.apply(code=1).text.split())
