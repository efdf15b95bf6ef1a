"""Hosts that differ from the lab's in ways that real ones do. Unless a test says so, the engine is the stand-in."""

import json
import re
from contextlib import contextmanager

import pytest

from driving import answer, container_id, standin_service, wait_until
from driving.servers import QUESTION
from lab.gpus import NVIDIA_GPUS

GENERATOR = "systemd/user-generators/podman-user-generator"
OWN_V6, PEER_V6 = "fd00:5::1", "fd00:5::2"
# Otherwise its unit waits 90 s for network-online.target.
VOLUME = "[Volume]\n[Quadlet]\nDefaultDependencies=false\n"
# The stand-in, able to bind an IPv6 address. Like SGLang, it then takes no IPv4 client.
EITHER_FAMILY = """
import runpy, shutil, socket, socketserver, sys
def bind(server, plain=socketserver.TCPServer.server_bind):
    server.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    plain(server)
if ":" in sys.argv[sys.argv.index("--host") + 1]:
    socketserver.TCPServer.address_family, socketserver.TCPServer.server_bind = socket.AF_INET6, bind
runpy.run_path(shutil.which("standin"), run_name="__main__")
"""


def words(result):
    return " ".join(result.text.split())


@contextmanager
def changed(host, change, undo, user="root"):
    host.run(change, user)
    try:
        yield
    finally:
        host.run(undo, user)


def hidden(host, path):
    return changed(host, f"mv {path} {path}.hidden", f"mv {path}.hidden {path}")


@pytest.fixture(scope="module")
def shared_host(lab):
    host = lab.host("ordinary")
    host.run("loginctl enable-linger op", "root")
    yield host
    host.remove()


@pytest.fixture
def host(shared_host, project):
    """A test may leave `chat` deployed there, and nothing else."""
    project.use(shared_host)
    project.services["chat"] = standin_service()
    return shared_host


@contextmanager
def untouched(host, project):
    """Around a refusal of a change to a running server."""
    project.apply()
    before = container_id(host)
    project.services["chat"]["env"] = {"CHANGED": "1"}
    yield
    assert container_id(host) == before and "Paris" in answer(host)


def test_what_the_login_shell_exports_does_not_count(host, project):
    exports = {
        "XDG_DATA_HOME": "$HOME/data",
        "XDG_CONFIG_HOME": "$HOME/config",
        "CONTAINERS_CONF": "$HOME/none.conf",
        "CONTAINERS_STORAGE_CONF": "$HOME/none.conf",
        "CONTAINER_HOST": "unix://$HOME/none.sock",
    }
    project.env["CHAT_KEY"] = "a-key-of-some-length"
    project.services["chat"]["api_key"] = {"env": "CHAT_KEY"}
    line = " ".join(f"{name}={value}" for name, value in exports.items())
    with changed(host, f"echo 'export {line}' >.bashrc", "rm .bashrc", "op"):
        project.apply()
        project.check("--deep")
    assert "Paris" in answer(host, key=project.env["CHAT_KEY"])
    host.run("test ! -e data && test ! -e config")


@pytest.mark.long
def test_the_managers_folders_count_and_an_image_in_the_shells_store_is_named(new_host, project):
    host = new_host()
    host.write(".config/environment.d/xdg.conf", "XDG_DATA_HOME=${HOME}/data\nXDG_CONFIG_HOME=${HOME}/config\n")
    host.run("loginctl enable-linger op && systemctl restart user@1000", "root")
    project.use(host)
    project.services["chat"] = standin_service()
    refusal = words(project.apply(code=1))
    assert "only in the podman store of op's login shell" in refusal and "XDG_CONFIG_HOME, XDG_DATA_HOME" in refusal
    host.run(re.search(r"`(podman save .*?)`", refusal)[1])
    project.apply()
    host.run("test -f config/containers/systemd/chat.container && test -d data/containers/storage")
    host.reboot()
    wait_until(lambda: answer(host))
    project.check()


@pytest.mark.long
@pytest.mark.parametrize("source", ["start", "set-environment"])
def test_each_way_of_giving_the_manager_a_config_folder(new_host, project, source):
    host, setting = new_host(), "XDG_CONFIG_HOME=/home/op/my config"
    if source == "start":
        host.write("/etc/systemd/system/user@.service.d/x.conf", f'[Service]\nEnvironment="{setting}"\n', user="root")
    host.run("systemctl daemon-reload && loginctl enable-linger op && systemctl restart user@1000", "root")
    if source == "set-environment":
        host.run(f"systemctl --user set-environment '{setting}'")
    project.use(host)
    project.services["chat"] = standin_service()
    project.apply()
    folder = "my config" if source == "start" else ".config"
    assert (
        host.run("find . -maxdepth 4 -name chat.container").stdout == f"./{folder}/containers/systemd/chat.container\n"
    )
    host.reboot()
    wait_until(lambda: answer(host))
    project.check()


@pytest.mark.long
def test_roots_manager_names_a_store_of_its_own(lab, new_host, project):
    host = new_host(user="root")
    for name in ("units", "shell"):
        storage = f'[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/containers/{name}"\nrunroot = "/run/{name}"\n'
        host.write(f"/etc/{name}.conf", storage)
    host.write(".bashrc", "export CONTAINERS_STORAGE_CONF=/etc/shell.conf\n")
    host.run("systemctl set-environment CONTAINERS_STORAGE_CONF=/etc/units.conf")
    project.use(host)
    project.services["chat"] = standin_service(image={"pull": lab.registry.push_standin("lab/own:1")})
    project.apply()
    project.check()
    assert host.run("CONTAINERS_STORAGE_CONF=/etc/units.conf podman ps --format={{.Names}}").stdout == "chat\n"


@pytest.mark.long
def test_a_manager_that_points_podman_elsewhere_is_refused_until_the_unit_unsets_it(host, project):
    variable = "systemctl --user {}-environment CONTAINER_HOST{}"
    remote = (variable.format("set", "=unix:///home/op/none.sock"), variable.format("unset", ""), "op")
    with untouched(host, project), changed(host, *remote):
        assert "systemd gives CONTAINER_HOST to every unit" in words(project.apply(code=1))
    with changed(host, *remote):
        project.services["chat"]["unit"] = {"Service": {"UnsetEnvironment": "CONTAINER_HOST"}}
        project.apply()


@pytest.mark.long
def test_a_generator_under_etc_and_companions_in_subfolders(host, project):
    host.write(".config/containers/systemd/shared/deep/data.volume", VOLUME)
    host.write("dotfiles/more.volume", VOLUME)
    host.run("ln -s ~/dotfiles .config/containers/systemd/linked && ln -s . dotfiles/loop")
    project.services["chat"]["unit"] = {"Container": {"Volume": ["data.volume:/data", "more.volume:/more"]}}
    move = f"mkdir -p /etc/systemd/user-generators && ln -s /usr/libexec/podman/quadlet /etc/{GENERATOR}"
    with hidden(host, "/usr/lib/systemd/user-generators"), changed(host, move, f"rm /etc/{GENERATOR}"):
        project.apply()
    assert {"systemd-data", "systemd-more"} <= set(host.run("podman volume ls -q").stdout.split())
    dropin = ".config/containers/systemd/shared/chat.container.d"
    with changed(host, f"mkdir {dropin} && echo [Container] >{dropin}/a.conf", f"rm -r {dropin}", "op"):
        assert "quadlet-dropin" in project.kinds(code=3)


@pytest.mark.parametrize("mask", ["ln -s /dev/null", pytest.param("touch", marks=pytest.mark.long)])
def test_a_masked_generator_is_named(host, project, mask):
    with changed(host, f"mkdir -p /run/systemd/user-generators && {mask} /run/{GENERATOR}", f"rm /run/{GENERATOR}"):
        refusal = words(project.apply(code=1))
    assert f"/run/{GENERATOR} masks podman's Quadlet generator" in refusal and "has no image" not in refusal


@pytest.mark.long
def test_without_subordinate_ids_or_newuidmap(lab, new_host, project):
    host = new_host()
    host.run("loginctl enable-linger op", "root")
    project.use(host)
    project.services["chat"] = standin_service(image={"pull": lab.registry.push_standin("lab/ids:1")})
    with hidden(host, "/usr/bin/newuidmap"):
        assert "Install uidmap" in words(project.apply(code=1))
    with hidden(host, "/etc/subuid"):
        assert "op has no line in /etc/subuid." in words(project.apply(code=1))
    assert "since before op had subordinate IDs" in words(project.apply(code=1))
    host.run("test ! -e .local/state/hostler && podman system migrate")
    assert project.kinds(code=3).isdisjoint({"preflight-refusal"})


@pytest.mark.long
def test_a_read_only_usr_with_no_git_or_podman(lab, host, project):
    repo = lab.git.repo("lab/ordinary")
    repo.commit(lab.standin.source("llamacpp"))
    project.services["chat"]["image"] = {"git": repo.url, "ref": "main"}
    for program in ("git", "podman"):
        with hidden(host, f"/usr/bin/{program}"), changed(host, "mount --bind -o ro /usr /usr", "umount -l /usr"):
            assert f"{program} is not installed, and /usr is read-only" in words(project.apply(code=1))


@pytest.mark.long
def test_an_init_that_cannot_be_installed_is_refused_before_the_stop(host, project):
    setting = ".config/containers/containers.conf"
    with untouched(host, project):
        with hidden(host, "/usr/bin/catatonit"), changed(host, "mount --bind -o ro /usr /usr", "umount -l /usr"):
            assert "catatonit is not installed, and /usr is read-only" in words(project.apply(code=1))
            assert "catatonit" in words(project.hostler("restart", "-y", code=1))
        with changed(host, f"printf '[containers]\\ninit_path = \"/opt/tini\"' >{setting}", f"rm {setting}", "op"):
            assert "podman's init, /opt/tini, does not exist" in words(project.apply(code=1))


@pytest.mark.long
def test_an_init_among_podmans_helpers_is_found(host, project):
    project.services["chat"]["env"] = {"HELPERS": "1"}
    setting = ".config/containers/containers.conf.d/helpers.conf"
    host.write(setting, '[engine]\nhelper_binaries_dir = [\n  "/home/op/helpers", # ours\n  {append = true},\n]\n')
    copy = changed(host, "install -D /usr/bin/catatonit helpers/catatonit", f"rm {setting}", "op")
    with copy, hidden(host, "/usr/bin/catatonit"):
        project.apply()


@pytest.mark.long
def test_a_missing_init_is_installed(lab, new_host, project):
    host = new_host(base="bare")
    project.use(host)
    project.services["chat"] = standin_service(image={"pull": lab.registry.push_standin("lab/init:1")})
    project.apply()
    before = container_id(host)
    host.run("dpkg --remove catatonit", "root")
    assert project.kinds(code=3) == {"init-missing"}
    project.apply()
    host.run("test -x /usr/bin/catatonit")
    assert container_id(host) == before


@pytest.mark.long
def test_podman_5_5_gets_a_spec_in_the_one_folder_that_it_reads(new_host, project):
    """The podman is 5.4 behind a stand-in that says 5.5.2, and the GPUs and nvidia-ctk are stand-ins."""
    host = new_host(gpus="two-nvidia")
    says = '#!/bin/sh\n[ "$1" = --version ] && exec echo podman version 5.5.2\nexec /usr/bin/podman "$@"\n'
    host.write("/usr/local/bin/podman", says, 0o755, "root")
    host.run("mv /etc/cdi /run/cdi", "root")
    project.use(host)
    project.services["chat"] = standin_service()
    assert "reads CDI specs only from /etc/cdi, and so not /var/run/cdi/nvidia.yaml" in words(project.apply())
    host.run("cmp /etc/cdi/nvidia.yaml /run/cdi/nvidia.yaml")
    project.check()


@pytest.mark.long
@pytest.mark.parametrize("platform", ["wsl", "jetson"])
def test_a_spec_with_no_uuid_is_written_once(new_host, project, platform):
    """The GPUs, nvidia-smi and nvidia-ctk are stand-ins. podman reads the spec for real."""
    host = new_host(gpus="two-nvidia")
    cards = [{**card, "platform": platform} for card in NVIDIA_GPUS]
    if platform == "wsl":
        host.run("mkdir -p /usr/lib/wsl/lib && mv /usr/bin/nvidia-smi /usr/lib/wsl/lib", "root")
        host.run("mknod -m 666 /dev/dxg c 1 3 && mv /dev/nvidiactl /dev/nvidia-other", "root")
        host.run("sed -i s/nvidiactl/dxg/ /usr/bin/nvidia-ctk", "root")
    else:
        cards = [{**cards[0], "uuid": cards[0]["uuid"][4:], "pci.bus_id": "[N/A]", "memory.total": "[N/A]"}]
    host.write("/var/lib/lab/nvidia-gpus.json", json.dumps(cards), user="root")
    host.write("/etc/cdi/nvidia.yaml", "kind: example.org/other\n", user="root")
    project.use(host)
    project.services["chat"] = standin_service()
    assert "the old spec is at" in words(project.apply())
    assert f"nvidia.com/gpu={'all' if platform == 'wsl' else 0}\n" in host.read(
        ".config/containers/systemd/chat.container"
    )
    assert "No drift" in project.apply().text
    assert host.run("cat /etc/cdi/nvidia.yaml.before-*").stdout == "kind: example.org/other\n"


@pytest.fixture(scope="module")
def ipv6_pair(lab):
    """A host and its client. The lab's links have no IPv6 address of their own, not even a link-local one."""
    pair = lab.hosts(["six", "six-client"])
    for number, (host, address) in enumerate(zip(pair, (OWN_V6, PEER_V6), strict=True), 1):
        host.run(f"for each in {address} fe80::{number}; do ip address add $each/64 dev eth0 nodad; done", "root")
    yield pair
    for host in pair:
        host.remove()


def answers_at(client, address, port):
    curl = f"curl -gsf --max-time 60 --json @- http://[{address}]:{port}/v1/chat/completions"
    return "Paris" in client.run(curl, "root", input=json.dumps(QUESTION), check=False).stdout


def ipv6_service(listen, port, **keys):
    command = ["python3", "-c", EITHER_FAMILY, *standin_service()["command"][1:]]
    return standin_service(command=command, listen=listen, port=port, **keys)


def serve_on_ipv6(pair, project, services):
    host, client = pair
    project.use(host)
    project.services = services
    project.apply()
    for service in services.values():
        is_local = service["listen"] == "::1"
        assert answers_at(host, "::1" if is_local else OWN_V6, service["port"])
        assert answers_at(client, OWN_V6, service["port"]) != is_local


@pytest.mark.long
def test_rootless_on_every_ipv6_address(ipv6_pair, project):
    serve_on_ipv6(ipv6_pair, project, {"any": ipv6_service("::", 8000)})


@pytest.mark.long
def test_rootless_on_ipv6_in_each_other_way(ipv6_pair, project):
    ipv6_pair[0].run("podman network create four")
    services = {
        "loopback": ipv6_service("::1", 8001),
        "one": ipv6_service(OWN_V6, 8002),
        "bridged": ipv6_service("::", 8003, unit={"Container": {"Network": "four"}}),
        **{f"host{n}": ipv6_service(each, 8004 + n, network="host") for n, each in enumerate(["::", "::1", OWN_V6])},
    }
    serve_on_ipv6(ipv6_pair, project, services)


@pytest.mark.long
def test_rootful_on_ipv6(ipv6_pair, project):
    ipv6_pair[0].run("podman network create --ipv6 six", "root")
    project.settings["rootful"] = True
    services = {
        "root-bridged": ipv6_service(OWN_V6, 8010, unit={"Container": {"Network": "six"}}),
        **{f"root{n}": ipv6_service(each, 8011 + n, network="host") for n, each in enumerate(["::", "::1", OWN_V6])},
    }
    serve_on_ipv6(ipv6_pair, project, services)


@pytest.mark.long
def test_rootful_on_ipv6_is_refused_on_the_default_network(ipv6_pair, project):
    project.use(ipv6_pair[0])
    project.settings["rootful"] = True
    project.services["chat"] = ipv6_service("::", 8020)
    assert "default network has no IPv6" in words(project.apply(code=1))


@pytest.mark.long
def test_rootless_on_ipv6_is_refused_where_the_host_has_none(host, project):
    with untouched(host, project):
        project.services["chat"] = ipv6_service("::", 8000)
        assert "pasta forwards no IPv6 port on a host that has no IPv6 network" in words(project.apply(code=1))


@pytest.mark.long
def test_real_llamacpp_on_every_ipv6_address(lab, ipv6_pair, project):
    source, model = lab.engines.llamacpp_repo(ipv6_pair[0]), lab.models.smollm2_gguf()
    service = {
        "engine": "llamacpp",
        "image": {"git": source.url, "ref": source.ref},
        "model": {"hub": model.repo, "revision": model.revision},
        "listen": "::",
        "port": 8030,
    }
    serve_on_ipv6(ipv6_pair, project, {"real": service})
