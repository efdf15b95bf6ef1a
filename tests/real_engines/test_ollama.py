"""Ollama as a custom engine: it lists several models, and reads no key."""

import pytest

from driving import container_id
from lab.real_engines import ollama

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def service(lab, workbench):
    image = lab.engines.ollama_image(workbench.host)
    ollama.add_model(workbench.host, image, "smol", lab.models.smollm2_gguf().path)
    # Its name does not give away that it embeds.
    ollama.add_model(workbench.host, image, "notes", lab.models.gguf("embedder").path)
    return {"engine": "custom", "image": image, "port": ollama.PORT, "unit": {"Container": {"Volume": ollama.VOLUME}}}


def test_with_an_embedder_listed_first_it_is_deployed_and_restarted(workbench, service):
    workbench.apply(service)
    assert [each["id"] for each in workbench.answer("/v1/models")["data"]] == ["notes:latest", "smol:latest"]
    before = container_id(workbench.host)
    text = workbench.project.hostler("restart", "-y").text
    assert "asked as smol:latest" in text and "DOWN" not in text
    assert container_id(workbench.host) not in (before, "")
    assert "Paris" in workbench.chat(model="smol").text
    workbench.project.check("--deep")


def test_the_kind_chooses_the_embedder(workbench, service):
    workbench.apply({**service, "smoke": {"kind": "embedding"}})
    assert "asked as notes:latest" in workbench.project.hostler("smoke").text


def test_a_key_that_it_does_not_read_is_taken_back_unless_waived(workbench, service):
    workbench.apply(service)
    keyed = {**service, "api_key": {"env": "CHAT_KEY"}}
    text = workbench.taken_back(keyed)
    assert "answers a request that has no key" in text and "proof-key" in text

    assert "key enforced: yes" not in workbench.apply({**keyed, "ignore": ["proof-key"]})
    assert "Paris" in workbench.chat(model="smol").text
