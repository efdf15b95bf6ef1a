"""docs/walkthrough.md, followed block by block on two lab hosts with real llama.cpp and HAProxy."""

import json

import pytest

from driving import REPOSITORY, answer, pages, wait_until
from driving.newcomer import Newcomer
from driving.streams import Streams, from_real_engine
from lab import models

CHOSEN_REPO, CHOSEN_FILE = "bartowski/SmolLM2-1.7B-Instruct-GGUF", "SmolLM2-1.7B-Instruct-Q4_K_M.gguf"


class Reader:
    """Goes on past output that differs from the page, so that one run finds all of it."""

    def __init__(self, newcomer, hook):
        self.newcomer, self.hook = newcomer, hook
        self.steps_left = pages.steps(REPOSITORY / "docs/walkthrough.md")
        self.not_printed = []
        self.cron_job = None

    def follow(self, title):
        assert title == next(iter(self.steps_left))
        for block in self.steps_left.pop(title):
            match block.language:
                case "sh" | "console":
                    for command, code, shown in block.commands:
                        self._compare(command, shown, self.newcomer.type(command, code))
                case "yaml" | "python":
                    self.newcomer.write(block.path, block.text)
                case "diff":
                    self.newcomer.edit(block.path, block.side_of_diff("-"), block.side_of_diff("+"))
                case "text":
                    self._await_messages(block.text.splitlines())
                case "crontab":
                    self.cron_job = block.text.split(maxsplit=5)[5]
                case other:
                    pytest.fail(f"A reader would not know what to do with a block of {other!r}.")

    def _await_messages(self, shown):
        wait_until(lambda: len(self.hook.messages) >= len(shown), 400, "the hook's messages")
        self._compare("# the hook", shown, "\n".join(each["text"] for each in self.hook.messages))

    def _compare(self, command, shown, printed):
        print(f"$ {command}\n{printed}", flush=True)
        self.not_printed += [f"{command}: {line}" for line in pages.not_printed(shown, printed)]


def server(host):
    """The process, and the account that it runs as."""
    return host.run("ps -C llama-server -o pid=,user=", "root").stdout.split()


@pytest.mark.long
def test_from_an_empty_folder_to_a_teams_fleet(lab, new_host, hook, tmp_path):
    gpu1, gpu2 = hosts = [new_host(name, images=False) for name in ("gpu1", "gpu2")]
    lab.hub.publish(CHOSEN_REPO, {CHOSEN_FILE: models.gguf_path()})
    alice = Newcomer(lab, hosts, tmp_path / "alice")
    alice.env.update(TERM="dumb", HOOK_URL=hook.url)
    reader = Reader(alice, hook)

    reader.follow("Make a project")
    reader.follow("Give the servers an account")
    reader.follow("Start the first server")
    reader.follow("Ask the server")
    assert server(gpu1)[1] == "llm"
    reader.follow("Choose a model")
    assert CHOSEN_FILE in gpu1.run("ps -ww -C llama-server -o args=", "root").stdout

    before = server(gpu1)
    reader.follow("Add a second host")
    assert server(gpu1) == before and "Paris" in answer(gpu2, seconds=60)

    reader.follow("One URL, and a key for each person")
    keys = {path.name: path.read_text().strip() for path in alice.home.glob("keys/*")}
    ask = "curl -s http://{}/v1/chat/completions --oauth2-bearer {} --json @- -w ' %{{http_code}}' < ~/question.json"
    assert "Paris" in alice.type(ask.format("gpu1:4000", keys["bob"]))
    assert alice.type(ask.format("gpu1:4000", keys["servers"])).endswith(" 401")
    assert alice.type(ask.format("gpu2:8000", keys["bob"])).endswith(" 401")

    before = server(gpu1), server(gpu2)
    reader.follow("Let a frozen server heal itself")
    assert hook.events == ["restarted", "recovered"]
    assert server(gpu1) == before[0] and server(gpu2) != before[1]
    assert "Paris" in answer(gpu2, key=keys["servers"], seconds=60)

    before = server(gpu2)
    with Streams(from_real_engine(f"http://{gpu1.address}:4000/v1", keys["bob"], "chat"), 1) as client:
        reader.follow("Make a bad change")
    client.assert_unharmed()
    assert server(gpu2) == before and "Paris" in answer(gpu1, key=keys["servers"], seconds=60)
    hook.await_events("restarted", "recovered", "restored")

    reader.follow("Check on a schedule")
    del alice.env["HOOK_URL"]  # Neither cron nor a colleague has it.
    assert alice.type(reader.cron_job) == ""

    reader.follow("Commit the folder")
    committed = alice.type("git --no-pager show")
    assert "hostler.lock" in committed and not any(secret in committed for secret in [*keys.values(), hook.token])

    for host in hosts:
        host.run("groupadd ml-team && useradd -m -G ml-team -p '*' bob && echo bob:b0b | chpasswd", "root")
        host.run("cp -r /home/op/.ssh /home/bob && chown -R bob: /home/bob", "root")
    bob = Newcomer(lab, hosts, tmp_path / "bob")
    bob.type(f"git clone {alice.folder} fleet")
    bob.type("cd fleet")
    as_bob = "--data ssh_user=bob --data _sudo_password=b0b"
    assert "No drift" in bob.type(f"hostler check {as_bob}")
    status = json.loads(bob.type(f"hostler status --json {as_bob}"))
    assert [host["services"]["chat"]["state"] for host in status["hosts"].values()] == ["running", "running"]

    gpu2.power_cut()
    assert "gpu2" in alice.type(reader.cron_job)
    assert not reader.steps_left and reader.not_printed == []
