"""Compose files, with their overrides and environment files."""

import re
from pathlib import Path

import pytest

from hostler.errors import Invalid
from unit_support.adopting import adopt_files
from unit_support.projects import REPOSITORY

SECRET = "c0rrect-h0rse"
LLAMA = """\
services:
  chat:
    image: ghcr.io/ggml-org/llama.cpp:server
    ports: ["127.0.0.1:9090:8080"]
    volumes: [./models:/models:ro]
    command: -m /models/a.gguf
"""
STACK = """\
services:
  ollama:
    image: ollama/ollama
    ports: ["11435:11434"]
    volumes: [data:/root/.ollama]
  pull:
    image: ollama/ollama
    entrypoint: [sh, -c, ollama pull qwen3]
  ui:
    image: ghcr.io/open-webui/open-webui:ollama
    environment:
      - OLLAMA_BASE_URL=http://ollama:11434
  embed:
    image: vllm/vllm-openai
    command: acme/embed
  rerank:
    image: vllm/vllm-openai
    command: acme/rerank
  big:
    profiles: [big]
    image: vllm/vllm-openai
    command: acme/big
volumes: {data: }
"""


def adopt(root, keys="", files=None, text=LLAMA, **options):
    lines = "".join(f"    {line}\n" for line in keys.splitlines())
    return adopt_files(root, {"compose.yaml": text + lines, **(files or {})}, **options)


def options_of(result):
    found = result.service.get("unit", {}).get("Container", {}).get("PodmanArgs", [])
    return [found] if isinstance(found, str) else found


def test_vllm_as_its_manual_starts_it(tmp_path):
    text = """\
        services:
          chat:
            image: vllm/vllm-openai:${TAG:-latest}
            runtime: nvidia
            ipc: host
            shm_size: 8g
            restart: unless-stopped
            ports: [8001:8000]
            volumes: [~/.cache/huggingface:/root/.cache/huggingface:cached]
            environment:
              - HF_TOKEN
              # The other card drives the screen.
              - NVIDIA_VISIBLE_DEVICES=1
            command: >
              --model ${MODEL} --served-model-name big old
              --limit-mm-per-prompt '{"image": 2}'
        """
    result = adopt_files(tmp_path, {"compose.yaml": text, ".env": "MODEL=acme/big\n"}, folder="/home/ann/My LLM")

    assert result.data == {
        "rootful": True,
        "services": {
            "chat": {
                "engine": "vllm",
                "replaces": ["docker:myllm-chat-1"],
                "image": {"local": "docker.io/vllm/vllm-openai:latest"},
                "model": {"hub": "acme/big", "reuse": ["/home/ann/.cache/huggingface"]},
                "served_name": ["big", "old"],
                "gpus": ["1"],
                "backend": "cuda",
                "listen": "0.0.0.0",
                "port": "8001",
                "network": "host",
                "args": {"--limit-mm-per-prompt": '{"image": 2}'},
                "tuning": False,
                "secrets": {"HF_TOKEN": {"env": "HF_TOKEN"}},
                "unit": {
                    "Container": {
                        "PodmanArgs": "--ipc=host",
                        "Volume": "/home/ann/.cache/huggingface:/root/.cache/huggingface",
                    }
                },
            }
        },
    }
    assert "# The other card drives the screen.\n    gpus:" in result.text
    assert "compose.yaml:6: --shm-size" in result.leftovers and "compose.yaml:7: restart" in result.leftovers
    assert "Nothing here sets $TAG," in result.doubts and "~ is taken to be /home/ann." in result.doubts


def test_the_servers_are_adopted_and_their_neighbours_listed(tmp_path):
    result = adopt(tmp_path, text=STACK)

    services = result.data["services"]
    assert {name: each["port"] for name, each in services.items()} == {
        "ollama": "11435",
        "embed": "8000",
        "rerank": "8001",
    }
    assert services["ollama"]["unit"]["Container"] == {
        "Environment": "OLLAMA_HOST=0.0.0.0:11435",
        "Volume": "/var/lib/docker/volumes/llm_data/_data:/root/.ollama",
    }
    assert f"ollama.port: ui reaches this by a name that will be gone ({tmp_path}/compose.yaml:12)" in result.doubts
    for listed in ("6: pull: does not seem", "9: ui: does not seem", "19: big: runs only with the profile big"):
        assert listed in result.leftovers


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"services": ["big", "ui"]}, ["ui", "big"]),
        ({"variables": {"COMPOSE_PROFILES": "big"}}, ["ollama", "embed", "rerank", "big"]),
    ],
)
def test_choosing_services(tmp_path, options, names):
    assert list(adopt(tmp_path, text=STACK, **options).data["services"]) == names


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("$SET-${SET}", "a-a"),
        ("${EMPTY:-b}${EMPTY-c}${UNSET-d}", "bd"),
        ("${SET:+x}${EMPTY:+y}${EMPTY+z}${UNSET+w}", "xz"),
        ("${UNSET:-${EMPTY:-${SET}}}", "a"),
        ("${SET:?no}${EMPTY?no}", "a"),
        ("$$SET $1 5$ %h", "$SET $1 5$ %h"),
        ("""'${UNSET:-{"a": 1}}'""", '{"a": 1}'),
        ("${BUILT}|${SINGLE}|${DOUBLE}", "a/b|$SET # x|a\n$SET"),
        ("no", "no"),
        ("22:22", "22:22"),
        ("True", "true"),
    ],
)
def test_values(tmp_path, typed, value):
    env = "SET=a\nEMPTY=\n\nexport BUILT = ${SET}/b # note\nSINGLE='$SET # x'\nDOUBLE=\"$SET\\n\\$SET\"\n"

    assert adopt(tmp_path, f"environment:\n  V: {typed}", {".env": env}).service["env"] == {"V": value}


def test_the_order_of_variables(tmp_path):
    keys = "env_file: [a.env, {path: conf/b.env}]\nenvironment: [C=own, D, E=$E]"
    files = {"a.env": "A=a\nB=a\nC=a\n", "conf/b.env": 'B="b"\n', ".env": "D=dot\nE=dot\nUNUSED=1\n"}
    result = adopt(tmp_path, keys, files, variables={"E": "given"})

    assert result.service["env"] == {"A": "a", "B": "b", "C": "own", "D": "dot", "E": "given"}


def test_an_env_file_that_is_not_here_is_left_to_podman(tmp_path):
    result = adopt(tmp_path, "env_file: chat.env")

    assert result.service["unit"]["Container"] == {"EnvironmentFile": "/srv/llm/chat.env"}
    assert "This file was not read" in result.doubts


def test_overrides_anchors_extends_and_includes(tmp_path):
    files = {
        "compose.yaml": "name: shop\ninclude: [llm/compose.yaml]\nservices: {web: {image: nginx}}\n",
        "llm/compose.yaml": """\
            x-env: &env {A: anchor, B: anchor}
            services:
              chat:
                extends: {file: ../base/engine.yaml, service: llama}
                environment: {<<: *env, B: own}
                volumes: [./logs:/logs]
            """,
        "base/engine.yaml": LLAMA.replace("chat", "llama") + "    cap_add: [IPC_LOCK]\n    user: ann\n",
        "compose.override.yml": """\
            services:
              chat:
                command: [-m, /models/b.gguf]
                environment: [C=over]
                ports: !override ["127.0.0.1:7000:8080"]
                user: !reset null
                cap_add: [SYS_NICE]
            """,
    }
    result = adopt_files(tmp_path, files)

    assert result.picked("replaces", "port") == (["docker:shop-chat-1"], "7000")
    assert result.picked("model", "env") == (
        {"path": "/srv/llm/base/models/b.gguf"},
        {"A": "anchor", "B": "own", "C": "over"},
    )
    assert result.service["unit"]["Container"] == {
        "PodmanArgs": ["--cap-add=IPC_LOCK", "--cap-add=SYS_NICE"],
        "Volume": "/srv/llm/llm/logs:/logs",
    }


def test_an_included_file_has_its_own_variables(tmp_path):
    server = "services: {{{}: {{image: vllm/vllm-openai, command: '${{M:-o/main}}'}}}}\n"
    files = {"compose.yaml": "include: [a/c.yaml, b/c.yaml]\n" + server.format("main")}
    for name in "ab":
        files |= {f"{name}/c.yaml": server.format(name), f"{name}/.env": f"M=o/{name}"}

    services = adopt_files(tmp_path, files).data["services"]
    assert {name: each["model"]["hub"] for name, each in services.items()} == {"a": "o/a", "b": "o/b", "main": "o/main"}


def test_a_password_that_is_a_common_word_spoils_no_path_or_name(tmp_path):
    text = LLAMA.replace("./models", "/home/robert").replace("a.gguf", "a.gguf --alias secret-model")
    result = adopt(tmp_path, files={".env": "DB_PASSWORD=robert\nUI_KEY=secret\n"}, text=text)

    assert result.picked("model", "served_name") == ({"path": "/home/robert/a.gguf"}, "secret-model")


def test_named_files_replace_the_usual_override(tmp_path):
    files = {"compose.override.yaml": "services: {chat: {user: a}}", "gpu.yaml": "services: {chat: {gpus: all}}"}
    result = adopt(tmp_path, files=files, more=[tmp_path / "gpu.yaml"])

    assert result.picked("gpus", "unit") == ("all", None)


@pytest.mark.parametrize(
    ("keys", "gpus"),
    [
        ("", "none"),
        ("runtime: nvidia", "all"),
        ("runtime: nvidia\nenvironment: [NVIDIA_VISIBLE_DEVICES=void]", "none"),
        ("gpus: [{count: 2}]", ["0", "1"]),
        ("devices: [nvidia.com/gpu=1]", ["1"]),
        ("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}", "all"),
        ("deploy: {resources: {reservations: {devices: [{driver: nvidia, count: -1}]}}}", "all"),
        ("deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ['3', '2']}]}}}", ["2", "3"]),
        ("deploy: {resources: {reservations: {devices: [{driver: cdi, device_ids: [nvidia.com/gpu=2]}]}}}", ["2"]),
        ("devices: [/dev/kfd:/dev/kfd, /dev/dri]\nenvironment: [HIP_VISIBLE_DEVICES=1]", ["1"]),
    ],
)
def test_gpus(tmp_path, keys, gpus):
    assert adopt(tmp_path, keys).service["gpus"] == gpus


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ("ulimits: {memlock: -1, nofile: {soft: 1, hard: 2}}", ["--ulimit=memlock=-1", "--ulimit=nofile=1:2"]),
        ("extra_hosts: [db=10.0.0.2, 'host.docker.internal:host-gateway']", ["--add-host=db:10.0.0.2"]),
        ("privileged: true\nread_only: false\ngroup_add: [video]", ["--privileged", "--group-add=video"]),
        ("security_opt: [seccomp:unconfined]", ["--security-opt=seccomp=unconfined"]),
        ("deploy: {resources: {limits: {memory: 8G}}}\ncpuset: 0-3", ["--memory=8G", "--cpuset-cpus=0-3"]),
    ],
)
def test_options(tmp_path, keys, options):
    assert options_of(adopt(tmp_path, keys)) == options


@pytest.mark.parametrize(
    ("volume", "top", "path"),
    [
        ("../m:/models", "", "/srv/m"),
        ("${PWD}/m:/models", "", "/srv/llm/m"),
        ("{type: bind, source: m, target: /models}", "", "/srv/llm/m"),
        ("m:/models", "{m: }", "/var/lib/docker/volumes/llm_m/_data"),
        ("m:/models", "{m: {external: true}}", "/var/lib/docker/volumes/m/_data"),
        ("m:/models", "{m: {name: w}}", "/var/lib/docker/volumes/w/_data"),
        ("m:/models", "{m: {driver_opts: {type: none, o: bind, device: /w}}}", "/w"),
        (
            "{type: volume, source: m, target: /models, volume: {subpath: s}}",
            "",
            "/var/lib/docker/volumes/llm_m/_data/s",
        ),
    ],
)
def test_where_the_weights_are(tmp_path, volume, top, path):
    text = LLAMA.replace(" [./models:/models:ro]", f"\n      - {volume}") + f"volumes: {top}\n"

    assert adopt(tmp_path, text=text).service["model"] == {"path": f"{path}/a.gguf"}


@pytest.mark.parametrize(
    ("ports", "address"),
    [
        ("[{target: 8080, published: 81, host_ip: '::1'}]", ("::1", "81", None)),
        ("[9079-9081:8079-8081]", ("0.0.0.0", "9080", "host")),
        ("[10.0.0.2:81:8080/tcp]", ("10.0.0.2", "81", "host")),
        ("[8080]", ("127.0.0.1", "8080", None)),
    ],
)
def test_ports(tmp_path, ports, address):
    text = LLAMA.replace('["127.0.0.1:9090:8080"]', ports)

    assert adopt(tmp_path, text=text).picked("listen", "port", "network") == address


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("image: ghcr.io/huggingface/text-generation-inference\nports: [81:80]", {"env": {"PORT": "81"}}),
        ("image: ghcr.io/ggml-org/llama.cpp:server\nports: [81:8080]", {"env": {"LLAMA_ARG_PORT": "81"}}),
        (
            "image: vllm/vllm-openai\nports: [81:8000]\ncommand: /opt/model",
            {"command": ["vllm", "serve", "/opt/model", "--port", "{port}"]},
        ),
    ],
)
def test_a_custom_server_moves_to_its_published_port(tmp_path, keys, expected):
    service = adopt(tmp_path, keys, text="services:\n  chat:\n").service

    assert service.items() >= {"engine": "custom", "port": "81", "network": "host", **expected}.items()


def test_a_built_image_and_a_shell_in_the_entrypoint(tmp_path):
    keys = """\
build: .
container_name: mine
stop_grace_period: 1m30s
environment: [N=7]
entrypoint: [bash, -c]
command:
  - |
    exec vllm serve acme/big \\
      --seed $$N
"""
    result = adopt(tmp_path, keys, text="services:\n  chat:\n")

    assert result.picked("image", "replaces") == ({"local": "docker.io/library/llm-chat:latest"}, ["docker:mine"])
    assert result.picked("engine", "args", "stop_timeout") == ("vllm", {"--seed": "7"}, "90")


@pytest.mark.parametrize(
    ("keys", "listed"),
    [
        ("healthcheck: {test: [CMD, x]}", "7: healthcheck"),
        ("logging: {driver: json-file}", "7: logging"),
        ("networks: [back]", "7: networks"),
        ("network_mode: service:vpn", "7: --network"),
        ("depends_on: [db]", "7: depends_on"),
        ("deploy: {replicas: 2}", "7: deploy.replicas"),
        ("enviroment: [A=1]", "Did you mean environment?"),
        ("user: $UID", "7: --user: depends on $UID"),
        ("environment: [A=$UNSET]", "7: A: depends on $UNSET"),
    ],
)
def test_what_is_not_carried_over_is_listed(tmp_path, keys, listed):
    result = adopt(tmp_path, keys)

    assert listed in result.leftovers and result.picked("unit", "env") == (None, None)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LLAMA.replace("a.gguf", "${FILE:?say which}"), {}, r":6: the model depends on \$FILE.*--env NAME=VALUE"),
        (LLAMA.replace("./models", "$DIR"), {}, r":5: the model depends on \$DIR"),
        (LLAMA.replace(":server", ":$TAG"), {}, r":3: the image depends on \$TAG"),
        (LLAMA.replace("a.gguf", "${A%.b}"), {}, ":6: has a .* that Compose cannot read"),
        (LLAMA.replace("a.gguf", "'a"), {}, ":6: the closing ' of the command is missing"),
        (LLAMA + "    environment: {A: , B: 1}\n", {}, ":7: .*has an entry with no value"),
        (LLAMA + "include: [{path: a.yaml, env_file: e}]\n", {}, "env_file is not read"),
        (LLAMA + "    extends: chat\n", {}, ":7: extends itself"),
        (LLAMA + "include: [compose.yaml]\n", {}, "includes itself"),
        (LLAMA, {"services": ["chta"]}, "has no chta. Did you mean chat?"),
        ("services: {a: {image: nginx}, b: {image: redis}}", {}, "none of a, b is known .* --service NAME"),
        ("services: {vllm: {ports: [1:1]}}", {}, "vllm names no image"),
        ("kind: Deployment\n", {}, "not a Compose file"),
        ("services:\n\tchat:\n", {}, ":2: is not valid YAML"),
    ],
)
def test_bad_files(tmp_path, text, options, message):
    with pytest.raises(Invalid, match=message):
        adopt(tmp_path, text=text, **options)


@pytest.mark.parametrize(
    ("keys", "env"),
    [
        ("env_file: .env", "HF_TOKEN='@'\nURL=http://x/@"),
        ("environment: [OTHER=$MY_KEY]", "MY_KEY=@"),
        ("environment:\n  # was @\n  HF_TOKEN: ${HF_TOKEN:-@}", "HF_TOKEN=other1"),
        ("hostname: $DB_PASSWORD", "DB_PASSWORD=@"),
        ("environment: [LLAMA_API_KEY=$K, COPY=$K]", "K=@"),
    ],
)
def test_credentials_are_never_printed(tmp_path, keys, env):
    result = adopt(tmp_path, keys.replace("@", SECRET), {".env": env.replace("@", SECRET)})

    assert SECRET not in result.text + result.doubts + result.leftovers


def test_a_bad_line_of_an_env_file_is_named_and_not_shown(tmp_path):
    with pytest.raises(Invalid, match=r"\.env:3: is not NAME=VALUE") as caught:
        adopt(tmp_path, files={".env": f'A=1\n\nHF_TOKEN="{SECRET}\n'})
    assert SECRET not in caught.value.message


def test_the_manuals_example(tmp_path, monkeypatch):
    typed, printed = re.findall(r"(?s)```yaml\n(.*?)\n```", (REPOSITORY / "docs/adopting.md").read_text())
    monkeypatch.chdir(tmp_path)

    assert adopt(Path(), text=typed).text == printed


def test_a_file_for_podman_compose_names_no_docker_container_and_needs_no_root(tmp_path):
    result = adopt_files(tmp_path, {"podman-compose.yaml": LLAMA})
    assert result.picked("model", "replaces") == ({"path": "/srv/llm/models/a.gguf"}, None)
    assert "rootful" not in result.data and "stop it yourself" in result.doubts
