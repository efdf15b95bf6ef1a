"""One command takes a host to a server that answers. The engines and GPUs here are stand-ins."""

import hashlib
import json
import shutil

import pytest

from driving import REPOSITORY, answer, container_id, get, standin, standin_service, wait_until
from lab.standin import weights

PARIS = "The capital of France is Paris."
FRANK_FILE = "DeepSeek-V4.1-Flash-ROCMFP23.gguf"
FRANK_FLAGS = (
    "--host 0.0.0.0 --port 7770 --model-name frank-primary --target-device hip:0 --max-ctx 131072 --chunk 1024 "
    "--ds4-prefill exact --prefix-cache-slots 0 --prefill-cache-slots 0"
)
FRANK_ENV = {
    "LUCE_EXPERT_STREAM_DEVICE": "1",
    "LUCE_EXPERT_BUDGET_MB": "18000",
    "ROCBLAS_USE_HIPBLASLT": "0",
    "GPU_MAX_HW_QUEUES": "8",
}
OF_EVERY_CONTAINER = {"PATH", "HOME", "HOSTNAME", "PWD", "TERM", "container"}


def test_frank_as_shipped(lab, project, new_host):
    frank = new_host("frank", gpus="frank+igpu")
    lab.standin.lucebox_repo()
    lab.hub.publish(
        "Lucebox/DeepSeek-V4.1-Flash-ROCMFP23-GGUF", {FRANK_FILE: weights.gguf("deepseek41"), "README.md": "-"}
    )
    for folder in ("inventories", "group_data"):
        shutil.copytree(REPOSITORY / folder, project.folder / folder)

    first = project.run("pyinfra", "inventories/frank.py", "deploy.py", "-y")

    engine = standin(frank, 7770)
    assert PARIS in first.stdout
    assert engine["argv"] == [
        "/opt/lucebox-hub/server/build/luce_server",
        f"/models/main/{FRANK_FILE}",
        *FRANK_FLAGS.split(),
    ]
    assert {name: value for name, value in engine["env"].items() if name not in OF_EVERY_CONTAINER} == FRANK_ENV
    assert (engine["build_file"], engine["build_args"]) == ("Dockerfile.rocm", {"LUCE_HIP_ARCHES": "gfx1201"})
    assert engine["source"]["VERSION"] == "feat/ds41-engine\n"
    assert engine["devices"] == ["/dev/dri/renderD129", "/dev/dri/renderD130", "/dev/kfd"]
    assert engine["read_only"]["/models/main"]

    lock = (project.folder / "hostler.lock").read_text()
    second = project.run("pyinfra", "inventories/frank.py", "deploy.py", "-y")
    assert second.stdout == "No drift: 1 service on 1 host.\n"
    assert standin(frank, 7770)["started"] == engine["started"]
    assert (project.folder / "hostler.lock").read_text() == lock


@pytest.mark.long
def test_one_changed_argument_restarts_that_service_only(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/argument")
    repo.commit(lab.standin.source("llamacpp"))
    lab.hub.publish("lab/argument", {"m.gguf": weights.gguf()})
    shared = {"engine": "llamacpp", "image": {"git": repo.url, "ref": "main"}, "model": {"hub": "lab/argument"}}
    project.use(host)
    project.services = {"chat": {**shared, "args": {"ctx-size": 512}}, "other": {**shared, "port": 8001}}
    assert project.apply().stderr.count("] fetching " + repo.url) == 1
    images = host.run("podman images -q").stdout
    before = container_id(host), container_id(host, "other")
    contacts = len(lab.hub.requests), lab.git.connections

    project.services["chat"]["args"] = {"ctx-size": 1024}
    result = project.apply()

    assert result.stdout.startswith("alpha\n  restart chat\n    args.ctx-size: 512 -> 1024 [config-changed]\n")
    assert standin(host)["argv"][-2:] == ["--ctx-size", "1024"]
    assert container_id(host) != before[0] and container_id(host, "other") == before[1]
    assert (len(lab.hub.requests), lab.git.connections) == contacts
    assert "build" not in result.stderr and host.run("podman images -q").stdout == images


@pytest.mark.parametrize(
    ("user", "rootful"),
    [
        ("op", False),
        pytest.param("op", True, marks=pytest.mark.long),
        pytest.param("root", False, marks=pytest.mark.long),
    ],
)
def test_service_comes_back_after_a_reboot(project, new_host, user, rootful):
    host = new_host(user=user)
    project.use(host)
    project.settings = {"rootful": rootful}
    project.services = {"chat": standin_service(listen=host.address if rootful else "0.0.0.0")}
    project.apply()
    folder = "/etc/containers/systemd" if rootful or user == "root" else "/home/op/.config/containers/systemd"
    assert "ContainerName=chat" in host.read(f"{folder}/chat.container")

    host.reboot()

    # Well under the 90 s that a wait for network-online.target would take.
    address = host.address if rootful else "127.0.0.1"
    wait_until(lambda: not host.run(f"curl -sfm 2 http://{address}:8000/v1/models", "root", check=False).returncode, 45)
    project.check()


@pytest.mark.long
def test_rootless_service_on_one_address_needs_a_default_route(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service(listen=host.address)}
    assert "no default route" in project.apply(code=1).stderr
    host.run(f"ip route add default via {host.address.rpartition('.')[0]}.254", "root")
    assert PARIS in project.apply().stdout


@pytest.mark.long
def test_bare_host_gets_podman_git_and_linger(lab, project, new_host):
    host = new_host(base="bare")
    image = lab.registry.push_standin("lab/bare:1")
    repo = lab.git.repo("lab/bare")
    repo.commit({"Containerfile": f"FROM {image}\n"})
    project.use(host)
    project.settings = {"store": "/srv/hostler"}
    project.services = {"chat": standin_service(image={"git": repo.url})}
    assert {"podman-missing", "linger-off", "not-installed"} <= project.kinds(code=3)

    project.apply()

    assert answer(host) == PARIS
    assert host.run("stat -c %U /srv/hostler").stdout == "op\n"
    project.check()


@pytest.mark.long
def test_podman_without_quadlet_is_refused(project, new_host):
    project.use(new_host(base="debian12"))
    project.services = {"chat": standin_service(image={"pull": "docker.io/lab/none@sha256:" + "0" * 64})}
    assert "podman 4.3.1 has no Quadlet" in project.apply(code=1).stderr


def test_nvidia_gpus_are_passed_through_cdi_in_order(lab, project, new_host):
    host = new_host(user="root", gpus="two-nvidia")
    repo = lab.git.repo("lab/nvidia")
    repo.commit(lab.standin.source("vllm"))
    lab.hub.publish("lab/nvidia", weights.checkpoint())
    project.use(host)
    project.services = {
        "chat": {"engine": "vllm", "image": {"git": repo.url}, "model": {"hub": "lab/nvidia"}, "gpus": [1, 0]}
    }

    project.apply()

    engine = standin(host)
    assert engine["devices"] == ["/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl"]
    assert (engine["env"]["CUDA_DEVICE_ORDER"], engine["env"]["CUDA_VISIBLE_DEVICES"]) == ("PCI_BUS_ID", "1,0")
    assert engine["argv"][engine["argv"].index("--tensor-parallel-size") + 1] == "2"
    assert engine["build_args"]["torch_cuda_arch_list"] == "8.9"


def test_every_kind_of_source_is_verified_and_read_only(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/sources")
    repo.commit(lab.standin.source("llamacpp"))
    model, draft, adapter = (weights.gguf(name=name) for name in ("model", "draft", "adapter"))
    host.write("own models/draft.gguf", draft, mode=0o640)
    lab.hub.publish("lab/adapter", {"sql.gguf": adapter})
    project.write("files/chat.jinja", "{{ messages }}")
    project.use(host)
    project.services = {
        "chat": {
            "engine": "llamacpp",
            "image": {"git": repo.url},
            "model": {"url": lab.web.serve("my model.gguf", model), "sha256": hashlib.sha256(model).hexdigest()},
            "draft": {"path": "~/own models/draft.gguf", "sha256": hashlib.sha256(draft).hexdigest()},
            "adapters": {"sql": {"hub": "lab/adapter"}},
            "files": {"/models/chat.jinja": {"upload": "files/chat.jinja"}},
        }
    }
    lab.web.corrupt("my model.gguf")
    assert "It was discarded" in project.apply(code=1).stderr
    assert host.run("find .local/share/hostler -name 'my model*' -o -name '*.part'").stdout == ""

    lab.web.corrupt("my model.gguf", on=False)
    project.apply()

    engine = standin(host)
    contents = {
        "/models/main/my model.gguf": model,
        "/models/draft/draft.gguf": draft,
        "/models/adapters/sql/sql.gguf": adapter,
        "/models/chat.jinja": b"{{ messages }}",
    }
    assert engine["files"] == {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
    assert len(engine["read_only"]) == 5 and all(engine["read_only"].values())
    assert host.run("stat -c '%a %h' 'own models/draft.gguf'").stdout == "640 1\n"
    assert get(host, "/lora-adapters")[0]["path"] == "/models/adapters/sql/sql.gguf"
    project.check()


ODD_TEXTS = [
    *("two words", "it's", '"quoted"', "$HOME ${X} $(id) `id`", "100%h %%", "back\\slash\\", "line\nbreak\n", ""),
    *(json.dumps({"a": ["b", None]}), "naïve 物 🙂", "*", "~", "#no comment", " edges ", "\r\t", "{model}"),
]


def test_users_text_reaches_the_engine_byte_for_byte(project, new_host):
    host = new_host()
    folder = '/tmp/odd: "$HOME" 100%h, it\'s \\ 物'
    host.write(f"{folder}/file", "x")
    env = {f"ODD_{index}": text for index, text in enumerate(ODD_TEXTS)}
    project.use(host)
    project.services = {
        "chat": standin_service(
            served_name='it\'s $a "name" 100%',
            args={"words": ODD_TEXTS},
            env={**env, "BEATEN": "env"},
            files={"/models/o d:d": {"path": folder}},
            unit={"Container": {"Environment": "BEATEN=unit"}},
        )
    }

    project.apply()

    engine = standin(host)
    assert engine["argv"][-len(ODD_TEXTS) :] == ODD_TEXTS
    assert {name: engine["env"][name] for name in env} == env
    assert engine["env"]["BEATEN"] == "unit"
    assert list(engine["files"]) == ["/models/o d:d/file"]
    project.check()


@pytest.mark.parametrize(
    ("unit", "complaint"),
    [({"Container": {"Volumne": "/a:/a"}}, "Volumne"), ({"Service": {"Nise": "5"}}, "Nise")],
)
def test_a_key_that_the_host_would_drop_is_refused_before_any_stop(project, new_host, unit, complaint):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    before = container_id(host)
    project.services["chat"]["unit"] = unit
    assert complaint in project.apply(code=1).stderr
    assert container_id(host) == before
