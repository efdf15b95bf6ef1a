"""From a model's name to a server that answers. The engine and the GGUF are real; the GPUs are stand-ins."""

import json

import pytest

from driving.project import INVENTORY
from driving.servers import answer, container_id

FILES = "find ~/.config ~/.local/share/hostler ~/.local/state/hostler -type f 2>/dev/null; true"


@pytest.mark.long
def test_from_fit_to_a_server_that_answers(lab, project, new_host):
    host, cards = new_host("plain"), new_host("cards", gpus="two-nvidia")
    project.use(host, cards)
    gguf = lab.models.smollm2_gguf()
    before, asked = host.run(FILES).stdout, len(lab.hub.requests)

    found = project.run("hostler", "fit", gguf.repo, "--name", "chat").stdout

    assert "cards: 2 x 24.0 GiB of VRAM (cuda)" in found and "plain: the CPU" in found
    assert sum(request.bytes_sent for request in lab.hub.requests[asked:]) < 5 << 20
    assert host.run(FILES).stdout == before and not (project.folder / "hostler.lock").exists()

    for block in found.split("\n\n# F16 for ")[1:]:
        project.write(f"group_data/{block.partition('.')[0]}.yaml", f"# {block}")
    assert "--ctx-size 8192" in project.hostler("show").stdout
    # The lab has no route to the registry of the printed images.
    own_image = ["--data", f"services.chat.image={json.dumps(lab.engines.llamacpp_image(host))}"]
    project.apply("--limit", "plain", *own_image)
    assert "Paris" in answer(host)
    standin = ["--data", "services.chat.image={local: localhost/standin:1}"]
    report = project.hostler("doctor", "--json", "--limit", "cards", *standin, code=None).json["hosts"]["cards"]
    assert [each["level"] for each in report["findings"] if each["id"] == "memory-gpu"] == ["info", "info"]

    second = project.run("hostler", "fit", f"{gguf.repo}:f16", INVENTORY, "--json").json["targets"]["plain"]
    assert second["beside"] == ["chat"] and second["offer"]["services"]["smollm2-135m-instruct"]["port"] == 8001

    # The file's own name is the same release.
    running, data = container_id(host), project.folder / "group_data/plain.yaml"
    data.write_text(data.read_text().replace(":F16}", f", file: {gguf.file}}}"))
    assert gguf.file in data.read_text()
    project.check("--limit", "plain", *own_image)
    project.apply("--limit", "plain", *own_image)
    assert container_id(host) == running

    project.write("deploy.py", f"from hostler import operations\noperations.model('~/m', hub='{gguf.repo}:F16')")
    project.apply("--limit", "plain", door="pyinfra")
    assert host.run("ls ~/m").stdout.split() == [gguf.file]
