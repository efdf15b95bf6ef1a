"""`vllm bench serve` on a lab host, from the lab's vLLM image."""

import itertools
import json
from pathlib import Path

import requests

from driving import wait_until
from lab.engines import VLLM_ENV

from ..timing import WrongAnswer

PORT = 8100
RUNNER = Path(__file__).with_name("vllm_bench_runner.py")
TOKENIZER_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]


class VllmBench:
    def __init__(self, lab, host):
        """It starts in the background, and ends with its host."""
        self._host, self._seeds = host, itertools.count()
        image, model = lab.engines.vllm_image(host)["local"], lab.models.smollm2()
        host.write("rival/runner.py", RUNNER.read_text())
        for name in TOKENIZER_FILES:
            host.write(f"rival/{name}", (model.folder / name).read_bytes())
        variables = " ".join(f"--env={name}={value}" for name, value in VLLM_ENV.items())
        host.run(
            f"podman run --detach --name=rival --network=host {variables} --volume=./rival:/rival "
            f"--entrypoint=python3 {image} /rival/runner.py {host.address} {PORT}"
        )

    def wait(self):
        wait_until(lambda: self._host.run(f"ss -Hltn sport = {PORT}").stdout, what="vllm bench serve")

    def measure(self, url, prompt_tokens, concurrency, output_tokens, number):
        """Its figures by Hostler's names. Each run has a seed of its own, so that no prompt is in a cache."""
        options = {
            "backend": "openai-chat",
            "base-url": url,
            "endpoint": "/v1/chat/completions",
            "model": "chat",
            "tokenizer": "/rival",
            "dataset-name": "random",
            "random-input-len": prompt_tokens,
            "random-output-len": output_tokens,
            "max-concurrency": concurrency,
            "num-prompts": number,
            "seed": next(self._seeds),
            "temperature": 0,
            # A connection for each request, as Hostler has.
            "header": "Connection=close",
            "metric-percentiles": 95,
            # As Hostler asks, so that the engine has the same work.
            "extra-body": json.dumps({"cache_prompt": False, "min_tokens": output_tokens}),
        }
        words = [*(f"--{name}={value}" for name, value in options.items()), "--ignore-eos", "--disable-tqdm"]
        result = self._run(words)
        if result["completed"] != number or result["total_output_tokens"] != number * output_tokens:
            raise WrongAnswer(f"vllm bench serve did not get {number} whole answers: {result}")
        return {
            "prompt_tokens": result["total_input_tokens"] / number,
            # It has no figure for prefill, so this is Hostler's definition on its counts and times.
            "prefill_tokens_per_second": result["total_input_tokens"] / number / result["median_ttft_ms"] * 1000,
            "decode_tokens_per_second": 1000 / result["mean_tpot_ms"],
            "total_tokens_per_second": result["output_throughput"],
            "first_token_seconds": result["median_ttft_ms"] / 1000,
            "first_token_p95_seconds": result["p95_ttft_ms"] / 1000,
            "between_tokens_seconds": result["median_itl_ms"] / 1000,
            "between_tokens_p95_seconds": result["p95_itl_ms"] / 1000,
        }

    def _run(self, words):
        with requests.Session() as session:
            session.trust_env = False
            try:
                return session.post(f"http://{self._host.address}:{PORT}", json=words, timeout=300).json()
            except requests.RequestException:
                log = self._host.run("podman logs --tail=30 rival 2>&1").stdout
                raise WrongAnswer(f"vllm bench serve gave no result:\n{log}") from None
