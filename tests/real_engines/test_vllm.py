"""Real vLLM on the CPU, serving SmolLM2-135M-Instruct."""

import re

import pytest

from driving.refusals import assert_refused, doubts

pytestmark = pytest.mark.long
DRAFT_ON_THE_HUB = {"speculative-config": {"method": "eagle3", "model": "acme/small", "num_speculative_tokens": 3}}


@pytest.fixture(scope="module")
def deployed(lab, deploy):
    return deploy("vllm", lab.engines.vllm_repo, lab.models.smollm2())


def test_the_openai_client_gets_an_answer_from_what_was_pinned(deployed):
    deployed.assert_serves_as_declared()


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"max-model-length": 256}, ("flag-unknown", "args.--max-model-length", "Did you mean --max-model-len?")),
        ({"dtype": "float31"}, ("launch-rejected", "args.--dtype", "invalid choice: 'float31'")),
        ({"enforce-eager": "yes"}, ("launch-rejected", "args.--enforce-eager", "--enforce-eager takes no value")),
        (DRAFT_ON_THE_HUB, ("download-at-start", "args.--speculative-config", "Write `draft: {hub: acme/small}`")),
    ],
)
def test_a_bad_flag_is_refused_while_the_server_runs_on(deployed, args, expected):
    with deployed.changed(args=args) as project:
        assert_refused(project, *expected)


def test_it_says_itself_that_a_cache_of_the_users_lacks_a_draft(deployed):
    with deployed.changed(args=DRAFT_ON_THE_HUB, env={"HF_HOME": "/tmp"}) as project:
        assert_refused(project, "download-at-start", "args.--speculative-config", "acme/small")


def test_a_download_that_the_user_allows_is_only_a_warning(deployed):
    with deployed.changed(args=DRAFT_ON_THE_HUB, env={"HF_HUB_OFFLINE": "0"}) as project:
        assert not any(said.startswith("refuse") for said in doubts(project).values())


def test_its_own_parser_takes_prefixes_dotted_keys_and_settings(deployed):
    args = {"max-num-batched": "1k", "--max_num_seqs": 4, "compilation-config.mode": 0, "-O0": True}
    settings = {"SEED": "1", "ENABLE_PREFIX_CACHING": "0", "KV_CACHE_DTYPE": "auto", "DISABLE_LOG_REQUESTS": "true"}
    with deployed.changed(args=args, settings=settings) as project:
        assert not doubts(project)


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
