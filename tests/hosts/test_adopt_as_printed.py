"""Each kind of file runs for real, is adopted, and is applied as printed. The engine is a stand-in for llama.cpp."""

import pytest

from driving import answer, standin, wait_until
from lab.docker import Docker, docker_overlay
from lab.standin import weights
from lab.standin.sources import BINARIES, launcher

pytestmark = pytest.mark.long

IMAGE = "ghcr.io/ggml-org/llama.cpp:server"
PORT = 9090
KEY = "made-up-key"
FLAGS = "-m /models/a.gguf --host 0.0.0.0 --port 8080 --alias chat --ctx-size 512"
UNITS = ".config/containers/systemd"
COMPOSE = f"""\
services:
  chat:
    image: {IMAGE}
    restart: unless-stopped
    ipc: host
    shm_size: 1g
    ports: ["${{PORT}}:8080"]
    volumes: [./models:/models:ro, cache:/cache]
    env_file: chat.env
    extra_hosts: [db=10.0.0.2]
    security_opt: [no-new-privileges:true, seccomp:unconfined]
    logging: {{driver: json-file, options: {{max-size: 1m}}}}
    healthcheck: {{test: [CMD, "true"]}}
    command: >
      {FLAGS}
  ui:
    image: ui
    environment: [URL=http://chat:8080]
volumes: {{cache: }}
"""


def prepare(host, folder="."):
    host.write("build/launcher", launcher("llamacpp"), 0o755)
    binary = BINARIES["llamacpp"]
    host.write("build/Containerfile", f'FROM localhost/standin:1\nCOPY launcher {binary}\nENTRYPOINT ["{binary}"]\n')
    host.write(f"{folder}/models/a.gguf", weights.gguf())
    host.run("loginctl enable-linger op", "root")
    host.run(f"podman build -q -t {IMAGE} build")


@pytest.fixture
def docker_host(new_host):
    host = new_host(user="root", overlay=docker_overlay())
    prepare(host, "/srv/llm")
    host.run(f"podman save {IMAGE} | docker load && podman rmi {IMAGE}")
    return host


def adopt(project, host, folder, *names):
    """Copies the files from the host, adopts the first, and returns what the old engine was started with."""
    wait_until(lambda: answer(host, PORT, KEY))
    first, *_ = [project.write(f"old/{name}", host.read(f"{folder}/{name}")) for name in names]
    done = project.run("hostler", "adopt", first, "--folder", folder if folder.startswith("/") else f"~/{folder}")
    assert KEY not in done.text
    project.write(f"group_data/{host.name}.yaml", done.stdout)
    project.use(host)
    project.env["LLAMA_API_KEY"] = KEY
    return standin(host, PORT)


def assert_takes_over(project, host, before):
    project.apply()

    after = standin(host, PORT)
    assert after["started"] != before["started"] and "Paris" in answer(host, PORT, KEY)
    assert after["argv"][after["argv"].index("--ctx-size") + 1] == "512"
    assert after["env"].get("NOTE") == before["env"].get("NOTE")
    assert list(after["files"].values()) == list(before["files"].values())
    project.check()
    return after


def test_a_compose_file(project, docker_host):
    host, docker = docker_host, Docker(docker_host)
    docker.add_image("ui")
    host.write("/srv/llm/.env", f"PORT={PORT}\n")
    host.write("/srv/llm/chat.env", f'LLAMA_API_KEY={KEY}\nNOTE="100% of $$HOME on ${{PORT}}" # why\n')
    docker.compose(COMPOSE)
    before = adopt(project, host, "/srv/llm", "compose.yaml", ".env", "chat.env")
    host.write("/var/lib/docker/volumes/llm_cache/_data/kept", "yes")

    assert_takes_over(project, host, before)

    assert before["env"]["NOTE"] == f"100% of $HOME on {PORT}" and not answer(host, PORT)
    assert host.run("podman exec chat python3 -c \"print(open('/cache/kept').read())\"").stdout == "yes\n"
    assert (docker.state("llm-chat-1")[0], docker.state("llm-ui-1")[0]) == ("exited", "running")
    project.hostler("rollback", "-y")
    assert standin(host, PORT)["argv"] == before["argv"]


def test_a_script_with_docker(project, docker_host):
    run = f'docker run -dit --restart always --name chat -p "$PORT":8080 -e NOTE="a b" -v "$PWD"/models:/models {IMAGE}'
    docker_host.write("/srv/llm/run.sh", f'cd "$(dirname "$0")"\n. ./.env\n{run} \\\n  {FLAGS}\necho started\n')
    docker_host.write("/srv/llm/.env", f"PORT={PORT}\n")
    docker_host.run("sh /srv/llm/run.sh")

    assert_takes_over(project, docker_host, adopt(project, docker_host, "/srv/llm", "run.sh", ".env"))


def test_a_plain_unit_with_docker(project, docker_host):
    run = f"docker run --rm --name %N -p {PORT}:8080 -e NOTE -v /srv/llm/models:/models:ro {IMAGE} {FLAGS}"
    keys = f"Environment=NOTE=unit\nExecStart={run}\nExecStop=docker stop %N\nRestart=always"
    unit = f"[Unit]\nRequires=docker.service\n[Service]\n{keys}\n[Install]\nWantedBy=multi-user.target\n"
    docker_host.write("/etc/systemd/system/chat.service", unit)
    docker_host.run("systemctl enable --now chat")

    assert_takes_over(project, docker_host, adopt(project, docker_host, "/etc/systemd/system", "chat.service"))


def test_a_users_plain_unit_with_podman(project, new_host):
    prepare(host := new_host())
    run = f"podman run --rm --replace --name llm -p {PORT}:8080 -v %h/models:/models:ro {IMAGE} {FLAGS}"
    host.write(".config/systemd/user/llm.service", f"[Service]\nExecStart={run}\n[Install]\nWantedBy=default.target\n")
    host.run("systemctl --user enable --now llm")

    assert_takes_over(project, host, adopt(project, host, ".config/systemd/user", "llm.service"))


def test_a_script_with_podman(project, new_host):
    prepare(host := new_host())
    host.write("llm/run.sh", f"podman run -d --name chat -p {PORT}:8080 -v ~/models:/models:ro {IMAGE} {FLAGS}\n")
    host.run("sh llm/run.sh")

    assert_takes_over(project, host, adopt(project, host, "llm", "run.sh"))


def start_quadlet(host, files):
    for name, text in files.items():
        host.write(
            f"{UNITS}/{name}", text if name.endswith(".env") else f"{text}[Quadlet]\nDefaultDependencies=false\n"
        )
    host.run("systemctl --user daemon-reload; systemctl --user start chat")


def test_a_quadlet_in_a_pod_with_its_key_in_a_file(project, new_host):
    prepare(host := new_host())
    keys = f"Image={IMAGE}\nPod=ai.pod\nVolume=%h/models:/models:ro\nEnvironmentFile=chat.env\nExec={FLAGS}\n"
    files = {
        "chat.container": f"[Container]\n{keys}",
        "chat.env": f"LLAMA_API_KEY={KEY}\n",
        "ai.pod": f"[Pod]\nPublishPort={PORT}:8080\n",
    }
    start_quadlet(host, files)
    before = adopt(project, host, UNITS, *files)

    assert_takes_over(project, host, before)

    assert not answer(host, PORT)
    project.hostler("rollback", "-y")
    assert standin(host, PORT)["argv"] == before["argv"]


def test_a_docker_run_line_pasted_into_a_quadlet(project, new_host):
    """podman refuses the unit as it is, so nothing runs before."""
    prepare(host := new_host(gpus="two-nvidia"))
    habits = "--runtime nvidia --gpus all --ipc=host --shm-size 8g -v ~/models:/models -v ~/build:/cache"
    unit = project.write(
        "old/chat.container", f"[Container]\nPodmanArgs=docker run {habits} -p {PORT}:8080 {IMAGE} {FLAGS}"
    )
    project.write(f"group_data/{host.name}.yaml", project.run("hostler", "adopt", unit).stdout)
    project.use(host)

    project.apply()

    assert "Paris" in answer(host, PORT)
    assert {"/dev/nvidia0", "/dev/nvidia1"} <= set(standin(host, PORT)["devices"])
