"""Real vLLM on the CPU, serving SmolLM2-135M-Instruct."""

import re

import pytest

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def deployed(lab, deploy):
    return deploy("vllm", lab.engines.vllm_repo, lab.models.smollm2())


def test_the_openai_client_gets_an_answer_from_what_was_pinned(deployed):
    deployed.assert_serves_as_declared()


def test_its_own_parser_refuses_bad_flags_while_the_server_runs_on(deployed):
    bad = {"max-model-length": 256, "dtype": "float31", "max-num-seqs": "many", "enforce-eager": "yes"}
    with deployed.changed(args=bad) as project:
        text = " ".join(project.apply(code=1).text.split())
    assert "has no flag --max-model-length. Did you mean --max-model-len?" in text
    assert "does not take 'float31' for --dtype" in text
    assert "--max-num-seqs takes a whole number, not 'many'" in text
    assert "--enforce-eager takes no value" in text


def test_its_own_parser_takes_prefixes_dotted_keys_and_settings(deployed):
    args = {"max-num-batched": "1k", "--max_num_seqs": 4, "compilation-config.mode": 0, "-O0": True}
    settings = {"SEED": "1", "ENABLE_PREFIX_CACHING": "0", "KV_CACHE_DTYPE": "auto", "DISABLE_LOG_REQUESTS": "true"}
    with deployed.changed(args=args, settings=settings) as project:
        assert "flag-" not in project.hostler("doctor", "--json").stdout


def test_the_memory_estimate_is_what_it_takes(deployed):
    """With -s, prints the errors."""
    log = deployed.host.run("podman logs chat 2>&1").stdout
    stat = deployed.host.run("podman exec chat sh -c 'cat /proc/[0-9]*/smaps_rollup'").stdout
    taken = sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+) kB", stat))) / 1024**2
    print(*re.findall(r".*(?:GiB|KV cache size).*", log), f"{taken:.2f} GiB taken", sep="\n")
    (host,) = deployed.project.hostler("doctor", "--json").json["hosts"].values()
    sums = " ".join(each["evidence"] for each in host["findings"] if each["id"] == "memory-ram")
    print(sums)
    tokens = int(re.search(r"KV cache size: ([\d,]+) tokens", log)[1].replace(",", ""))
    request = 1024 / tokens * deployed.source.args["max-model-len"]
    assert float(re.search(r"([\d.]+) MiB for one request", sums)[1]) == pytest.approx(request, rel=0.02)
    assert float(re.search(r"headroom = ([\d.]+) GiB", sums)[1]) == pytest.approx(taken, rel=0.25)
