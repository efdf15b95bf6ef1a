"""Secrets reach the container, and appear nowhere else."""

from contextlib import suppress
from pathlib import Path

from driving import answer, container_id, standin, standin_service
from driving.watching import sampling

KEY, NEW_KEY, TOKEN = "k3y-0f-the-first-kind", "k3y-0f-the-second-kind", "t0ken with 'quotes' and\n$lines"


def command_lines():
    """Lab hosts' processes show in this machine's /proc, as the controller's do."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield path.read_bytes()


def test_secrets_stay_secret_and_a_new_value_restarts(project, new_host, tmp_path):
    host = new_host()
    (tmp_path / "token").write_text(TOKEN + "\n")
    project.env["CHAT_KEY"] = KEY
    project.use(host)
    project.services = {
        "chat": standin_service(api_key={"env": "CHAT_KEY"}, secrets={"OTHER": {"file": str(tmp_path / "token")}})
    }

    with sampling(command_lines, 0.005) as seen:
        printed = project.apply("-vvv", "--debug", "--diff", door="pyinfra").text

    assert any(b"systemd-run" in line or b"podman" in line for line in seen)
    assert standin(host)["env"]["OTHER"] == TOKEN
    assert answer(host) is None and "Paris" in answer(host, key=KEY)
    before = container_id(host)
    project.env["CHAT_KEY"] = NEW_KEY
    assert project.kinds(code=3) == {"secret-changed"}
    printed += project.apply("--diff").text + project.hostler("show", "--json").text
    printed += project.check("--deep", "--diff").text
    assert container_id(host) != before and "Paris" in answer(host, key=NEW_KEY)

    project.services["chat"]["env"] = {"STANDIN_FAULT": "crash"}
    project.services["chat"]["secrets"]["STANDIN_CRASH_LINE"] = {"env": "CHAT_KEY"}
    failed = project.apply("--diff", code=1).text
    assert "error: [secret]" in failed
    del project.env["CHAT_KEY"]
    project.services["chat"]["env"] = {}
    del project.services["chat"]["secrets"]["STANDIN_CRASH_LINE"]
    assert project.kinds() == {"secret-unverified"}

    ours = "/home/op/.local/state /home/op/.local/share/hostler /home/op/.config /run/user/*/systemd /tmp /var/tmp"
    for value in (KEY, NEW_KEY, "t0ken"):
        assert value not in printed + failed
        assert not any(value.encode() in line for line in seen)
        assert not any(value.encode() in path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
        assert host.run(f"grep -rlF -D skip -f - {ours}", "root", check=False, input=value).stdout == ""
