"""Real llama.cpp and real vLLM behind one real HAProxy, with the `openai` client."""

import secrets
import time

import pytest

from driving import container_id, wait_until
from driving.gateways import CLIENT_KEY, declare, gateway
from driving.main_job import llamacpp_service
from driving.streams import Streams, from_real_engine, openai_client

pytestmark = pytest.mark.long


def vllm_service(lab, host):
    source, model = lab.engines.vllm_repo(host), lab.models.smollm2()
    return {
        "engine": "vllm",
        "image": {"git": source.url, "ref": source.ref},
        "model": {"hub": model.repo, "revision": model.revision},
        "args": source.args,
        "env": source.env,
    }


def test_the_openai_client_streams_through_a_rollout_of_both(lab, project, new_host):
    import openai

    front, back = new_host("front", images=False), new_host("back", user="root", images=False)
    project.use(front, back)
    project.env["CHAT_KEY"] = secrets.token_hex()
    shared = {"listen": "0.0.0.0", "api_key": {"env": "CHAT_KEY"}}
    llamacpp_service(lab, back)
    project.services = {"llama": {**llamacpp_service(lab, front), **shared, "args": {"ctx-size": 1024, "threads": 1}}}
    vllm = {**vllm_service(lab, back), **shared, "port": 8001}
    declare(project, front, gateway=gateway(project, front, hold="15m"))
    declare(project, back, services={"vllm": vllm})
    project.apply(door="pyinfra", seconds=1200)

    url = f"http://{front.address}:4000/v1"
    with openai_client(url, CLIENT_KEY) as client:
        assert [model.id for model in client.models.list()] == ["llama", "vllm"]
        for model in ("llama", "vllm"):
            asked = {"model": model, "temperature": 0}
            assert client.completions.create(**asked, prompt="One, two,", max_tokens=4).choices[0].text
            question = "What is the capital of France?"
            assert "Paris" in client.responses.create(**asked, input=question, max_output_tokens=16).output_text
            message = {**asked, "max_tokens": 16, "messages": [{"role": "user", "content": question}]}
            anthropic = {"headers": {"x-api-key": CLIENT_KEY, "Authorization": openai.omit}}
            reply = client.post("/messages", cast_to=object, body=message, options=anthropic)
            assert "Paris" in reply["content"][0]["text"]
        with pytest.raises(openai.NotFoundError, match="no such model"):
            client.completions.create(model="other", prompt="")
        with pytest.raises(openai.AuthenticationError) as refused:
            client.with_options(api_key=project.env["CHAT_KEY"]).models.list()
        assert refused.value.code == "invalid_api_key"

        # A client that leaves frees its engine.
        def running():
            metrics = back.run("curl -s 127.0.0.1:8001/metrics | grep ^vllm:num_requests_running").stdout
            return float(metrics.split()[-1])

        with pytest.raises(openai.APITimeoutError):
            endless = {"max_tokens": 480, "extra_body": {"ignore_eos": True}}
            client.with_options(timeout=2).completions.create(model="vllm", prompt="One", **endless)
        wait_until(lambda: running() == 0, 5, "vLLM to give the request up")

    before = [container_id(*each) for each in [(front, "llama"), (back, "llama"), (back, "vllm"), (front, "gateway")]]
    with (
        Streams(from_real_engine(url, CLIENT_KEY, "llama"), 2) as of_llama,
        Streams(from_real_engine(url, CLIENT_KEY, "vllm"), 2) as of_vllm,
    ):
        project.env["CHAT_KEY"] = secrets.token_hex()
        project.services["llama"]["args"]["ctx-size"] = 2048
        declare(project, back, services={"vllm": {**vllm, "args": {**vllm["args"], "max-model-len": 384}}})
        print(project.apply(door="pyinfra", seconds=1200).text)
        of_llama.await_more()
        of_vllm.await_more()
    for clients in (of_llama, of_vllm):
        print(clients.tally, f"the slowest took {clients.slowest:.0f} s")
        clients.assert_unharmed()
    after = [container_id(*each) for each in [(front, "llama"), (back, "llama"), (back, "vllm"), (front, "gateway")]]
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, False, False, True]
    assert project.kinds() == set()


def test_with_no_proxy_vllm_finishes_its_answers_when_it_is_stopped(lab, project, new_host):
    host = new_host(images=False)
    project.use(host)
    project.services = {"chat": {**vllm_service(lab, host), "listen": "0.0.0.0"}}
    project.apply(seconds=1200)
    with openai_client(f"http://{host.address}:8000/v1", "none") as client:
        stream = client.completions.create(
            model="chat", prompt="One", max_tokens=200, stream=True, extra_body={"ignore_eos": True}
        )
        next(stream)
        host.run("systemctl --user stop --no-block chat")
        stopped = time.monotonic()
        *_, last = stream
        assert last.choices[0].finish_reason == "length" and time.monotonic() - stopped > 2
    wait_until(lambda: not container_id(host), 30, "vLLM to end")
