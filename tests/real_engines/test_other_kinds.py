"""Servers that do not generate text: Whisper and a classifier on vLLM, and an exporter."""

import io
import wave

import pytest

pytestmark = pytest.mark.long

# The classifier says how the second sentence bears on the first.
FOLLOWS = "A man eats a pizza.</s></s>A man eats something."
CONTRADICTS = "A man eats a pizza.</s></s>The man is asleep."


def silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(32000))
    return file.getvalue()


def test_whisper_needs_no_word_on_its_smoke_check(lab, workbench):
    key = workbench.project.env["CHAT_KEY"]
    args = {"max-model-len": 448, "max-num-seqs": 1, "max-num-batched-tokens": 2048}
    service = workbench.vllm(lab.models.checkpoint("transcriber"), args, api_key={"env": "CHAT_KEY"})
    assert "key enforced: yes" in workbench.apply(service)
    upload = {"files": {"file": ("a.wav", silence())}, "data": {"model": "chat"}}
    assert isinstance(workbench.answer("/v1/audio/transcriptions", key=key, **upload)["text"], str)
    assert workbench.request("/v1/audio/transcriptions", **upload).status_code == 401
    workbench.project.check("--deep")


def test_a_classifier_needs_none_either_and_can_be_held_to_a_label(lab, workbench):
    service = workbench.vllm(lab.models.checkpoint("classifier"), {})
    workbench.apply(service)
    labelled = workbench.answer("/classify", {"input": [FOLLOWS, CONTRADICTS]})["data"]
    assert [each["label"] for each in labelled] == ["entailment", "contradiction"]
    workbench.apply({**service, "smoke": {"prompt": FOLLOWS, "expect": "entailment"}})
    assert "contradiction" in workbench.refused({**service, "smoke": {"prompt": CONTRADICTS, "expect": "entailment"}})


def test_an_exporter_is_checked_by_its_page(lab, workbench):
    service = {
        "engine": "custom",
        "image": lab.engines.node_exporter_image(workbench.host),
        "command": ["prometheus-node-exporter", "--web.listen-address={host}:{port}"],
        "smoke": {"kind": "http", "path": "/metrics", "expect": "node_load1"},
    }
    workbench.apply(service)
    workbench.project.check("--deep")
    assert "node_load1" in workbench.taken_back({**service, "command": [*service["command"], "--no-collector.loadavg"]})
    assert "\nnode_load1 " in workbench.request("/metrics").text
