"""A model with a defect is refused while the old server keeps serving."""

import pytest

from driving.servers import container_id, standin_service
from lab.standin import weights


@pytest.mark.long
def test_a_doomed_model_is_refused_before_any_download_or_stop(lab, project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    before = container_id(host)

    def refusal(**model):
        project.services["chat"]["model"] = model
        return project.apply(code=1).stderr

    lab.hub.publish("lab/cut", {"m.gguf": weights.gguf(size=8 << 20)[:-1]})
    asked = len(lab.hub.requests)
    assert "[model-cut]" in refusal(hub="lab/cut")
    assert sum(request.bytes_sent for request in lab.hub.requests[asked:]) < 2 << 20

    lab.hub.publish("lab/gated-model", weights.checkpoint(), token="not-ours")
    assert "lab/gated-model is gated" in refusal(hub="lab/gated-model")

    host.write("m-00001-of-00002.gguf", weights.gguf())
    assert "m-00002-of-00002.gguf is missing" in refusal(path="~/m-00001-of-00002.gguf")
    assert container_id(host) == before

    host.write("m-00002-of-00002.gguf", weights.gguf())
    assert "The model is a GGUF: llama, chat" in project.apply().text
    project.check()
