"""Real vLLM across two lab hosts."""

import pytest

from driving import answer

LOOPBACK_ONLY = ("VLLM_HOST_IP", "GLOO_SOCKET_IFNAME")


@pytest.mark.long
def test_a_release_that_dies_on_its_first_completion_is_restored_on_both_nodes(lab, project, new_host):
    head, worker = new_host("head", images=False), new_host("worker", images=False)
    # Both have the base image, so each builds the thin layer on top rather than sending 3.5 GB.
    source, _ = (lab.engines.vllm_repo(host) for host in (head, worker))
    model = lab.models.smollm2()
    project.use(head, worker)
    project.settings = {"sharing": False}
    project.services = {
        "chat": {
            "engine": "vllm",
            "image": {"git": source.url, "ref": source.ref},
            "model": {"hub": model.repo, "revision": model.revision},
            "nodes": ["head", "worker"],
            "env": {name: value for name, value in source.env.items() if name not in LOOPBACK_ONLY},
            "args": {"max-model-len": 512, "dtype": "float32", "max-num-batched-tokens": 512, "max-num-seqs": 4},
        }
    }
    print(project.apply(seconds=1500).stdout[-400:])
    assert "Paris" in answer(head, seconds=100)

    project.services["chat"]["args"]["enforce-eager"] = True
    failed = project.apply(code=1, seconds=1500)

    print(failed.text[-6000:])
    assert "[head] testing chat" in failed.stderr and failed.stdout.count("failed, restored") == 2
    assert "Paris" in answer(head, seconds=100)
    del project.services["chat"]["args"]["enforce-eager"]
    project.check()
