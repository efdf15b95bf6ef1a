"""A check tells the truth about a host with a wrong clock or lost state, and during somebody else's rollout."""

import pytest

from driving import edition, serving

STATE = ".local/state/hostler"


@pytest.mark.long
def test_a_clock_that_was_behind_at_boot_and_a_lost_naming_key(project, new_host):
    host = new_host()
    project.use(host)
    project.env["KEY"] = "the-old-key"
    project.services = {"chat": edition("old", api_key={"env": "KEY"})}
    project.apply()

    # Lab hosts share the machine's clock, so this stands in for a boot in the past.
    host.run("touch -d 2001-01-01 /run/user/1000/systemd/generator/chat.service")
    assert project.kinds() == set()

    host.write(f"{STATE}/host.json", "damaged")
    assert "move it away" in project.check(code=1).stdout
    host.run(f"mv {STATE}/host.json away")
    project.env["KEY"] = "the-new-key"
    assert project.kinds(code=3) == {"secret-changed"}
    project.apply()
    assert (serving(host, key="the-old-key"), serving(host, key="the-new-key")) == (None, "old")
    assert project.kinds() == set()


@pytest.mark.long
def test_a_check_during_a_rollout_says_only_that_and_an_edit_meanwhile_is_kept(project, new_host):
    first, second = new_host("gpu1"), new_host("gpu2")
    project.use(first, second)
    project.services = {"chat": edition("old")}
    project.apply()
    project.services = {"chat": edition("new", env={"STANDIN_LOADS_UNTIL": "/tmp/go"})}
    running = project.start_apply()
    running.wait_for("[gpu1] loading chat")
    first.run("podman exec chat touch /tmp/go")
    running.wait_for("[gpu2] loading chat")

    hosts = project.check("--json", code=3).json["hosts"]
    kinds = {name: {finding["kind"] for finding in host["findings"]} for name, host in hosts.items()}
    assert kinds == {"gpu1": set(), "gpu2": {"switch-running", "config-changed"}}

    second.run("echo '# mine' >> .config/containers/systemd/chat.container; podman exec chat touch /tmp/go")
    assert "# mine" in second.read(running.finish(0).partition(" is kept as ")[2].split()[0])
    assert project.kinds() == set()
