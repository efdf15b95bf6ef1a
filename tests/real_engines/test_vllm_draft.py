"""A draft on real vLLM, whose counters say what was drafted."""

import re

import pytest

pytestmark = pytest.mark.long


def test_it_drafts_and_a_long_prompt_is_taken(lab, workbench):
    model = lab.models.smollm2()
    text = workbench.apply(workbench.vllm(model, {"max-num-seqs": 4}, draft=model.source, smoke={"context": 500}))
    assert "512 tokens a request, 4 slots, tools: no, images: no, draft: yes" in text and "not tried" not in text
    counted = re.search(r"(?m)^vllm:spec_decode_num_accepted_tokens_total.* (\S+)$", workbench.request("/metrics").text)
    assert float(counted[1]) > 0
