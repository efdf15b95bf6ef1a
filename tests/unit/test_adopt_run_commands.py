"""Scripts and plain units that call `docker run` or `podman run`, or start an engine with no container."""

import subprocess

import pytest

from hostler.errors import Invalid
from unit_support.adopting import adopt_files

IMAGE = "ghcr.io/ggml-org/llama.cpp:server"
SERVER = f"-p 127.0.0.1:8080:8080 -v /w:/models:ro {IMAGE} -m /models/a.gguf"
RUN = f"docker run --name chat {SERVER}"


def script(root, text, files=None, **options):
    return adopt_files(root, {"run.sh": text, **(files or {})}, **options)


def unit(root, lines, files=None, folder="/etc/systemd/system", **options):
    return adopt_files(root, {"llm.service": f"[Service]\n{lines}\n", **(files or {})}, folder=folder, **options)


def test_a_script_as_people_write_it(tmp_path):
    text = f"""\
        #!/usr/bin/env bash
        set -euo pipefail
        HERE="$(cd "$(dirname "${{BASH_SOURCE[0]}}")" >/dev/null && pwd)"
        [ -f "$HERE/.env" ] && source "$HERE/.env"
        docker rm -f chat || true
        sudo docker container run -dit --name=chat --restart always --gpus '"device=1,2"' --network back \\
          --log-driver json-file --env-file "$HERE/chat.env" -e B=own -p "${{PORT:-80}}":8080 \\
          --mount src=logs,dst=/logs -v "$HERE/../models":/models:ro {IMAGE} -m "/models/$FILE"
        docker logs -f chat
        """
    result = script(tmp_path, text, {".env": "FILE='a b.gguf'\nPORT=9090\n", "chat.env": "A=1\nB=file\n"})

    assert result.data == {
        "rootful": True,
        "services": {
            "chat": {
                "engine": "llamacpp",
                "replaces": ["docker:chat"],
                "image": {"local": IMAGE},
                "model": {"path": "/srv/models/a b.gguf"},
                "gpus": ["1", "2"],
                "backend": "cuda",
                "listen": "0.0.0.0",
                "port": "9090",
                "network": "host",
                "env": {"A": "1", "B": "own"},
                "unit": {"Container": {"Mount": "type=bind,src=/var/lib/docker/volumes/logs/_data,dst=/logs"}},
            }
        },
    }
    for listed in ("5: the command docker rm", "6: --restart", "6: --network", "7: --log-driver", "9: the command"):
        assert listed in result.leftovers


@pytest.mark.parametrize(
    "text",
    [
        "N=1\nf() { local N=2; N=3; }\nf\n@ $N",
        'add() { A+=("$1"); [ -n "$2" ] || return; A+=("$2"); }\nadd a; add b c\n@ "${A[@]}"',
        'function main {\n  local n="${1:-x}"\n  @ "$n" $#\n}\nmain "$@"',
        'N=1\nwhile [ $# -gt 0 ]; do N=$1; shift; done\nfor a in "$@"; do N=2; done\n@ $N',
        'for a in x "y z"; do\n  for b in 1 2; do A+=("$a$b"); done\ndone\n@ "${A[@]}"',
        "mkdir -p sub && cd sub && cd ..\nmkdir -p sub && N=1\n@ $N",
        'A=(x y)\n@ $A "${A[@]}"',
        "N=1\nwhile getopts n: o; do N=3; done\n@ $N",
        'case "${1:-start}" in\n  stop) N=1; @ $N;;\n  start) N=2; @ $N;;\nesac',
        'N=1\nif [ -n "$UNSET" ]; then N=2; @ $N; exit; fi\n@ $N',
        "if true; then @ a; exit 0; fi\n@ b",
        "export $(grep -v '^#' .env | xargs)\n@ $FROM_FILE",
        "set -a; . ./.env; set +a\nID=$(@ $FROM_FILE)",
        'CMD="@ a"\nCMD+=" \'b c\'"\neval "$CMD"',
        'CMD=(@ a)\nCMD+=(b)\n"${CMD[@]}" c',
        'F=/a/b/c.gguf\n@ "${F##*/}" "${F%/*}" "$(basename $F)" `dirname $F` "$(pwd)"',
        'cd "$(dirname "$0")"\nbash ./other.sh one',
    ],
)
def test_words_are_those_that_bash_gives_docker(tmp_path, text):
    command = "docker run --entrypoint server image"
    files = {".env": "# note\nFROM_FILE=yes\n", "other.sh": f"{command} $1 two\n"}
    result = script(tmp_path, text.replace("@ ", f"{command} "), files, folder=str(tmp_path))

    (tmp_path / "docker").write_text("#!/bin/sh\nshift 4; printf '%s\\0' \"$@\" >>words\n")
    (tmp_path / "docker").chmod(0o755)
    subprocess.run(["bash", "run.sh"], cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, check=True)
    assert result.service["command"][1:] == (tmp_path / "words").read_text().split("\0")[:-1]
    assert "branch" not in result.doubts


@pytest.mark.parametrize(
    ("text", "context", "doubt"),
    [
        (f"if docker start chat; then :; else C=1; {RUN} -c $C; fi", "1", "only the host can decide"),
        (f"menu() {{ read A; if [ $A = 1 ]; then {RUN} -c 1; else menu; fi; }}\nmenu", "1", "only the host can"),
        (f"start() {{ {RUN} -c 1; }}\n$1", "1", "only the host can decide"),
        (f'case "$1" in start) {RUN} -c 1;; esac', "1", "not taken with these variables and arguments"),
        (f"if nvidia-smi; then C=1; else C=2; fi\n{RUN} -c $C", "1", "decide sets $C."),
        (f"C=1\nnvidia-smi && C=2\n{RUN} -c $C", "1", "decide sets $C."),
        (f'C=1\nsource /etc/site\nif [ -n "$BIG" ]; then C=2; fi\n{RUN} -c $C', "1", "decide sets $C."),
        (f'C=1\nif [ -n "$BIG" ]; then C=2; fi\n{RUN} -c $C', "1", "Nothing here sets $BIG"),
        (f"docker run $GPU_FLAGS {SERVER} -c 1", "1", "options are missing. A word depends on $GPU_FLAGS"),
    ],
)
def test_what_only_the_host_can_decide_is_pointed_out(tmp_path, text, context, doubt):
    result = script(tmp_path, text)

    assert result.service["args"] == {"-c": context} and doubt in result.doubts


def test_the_user_settles_a_variable_an_argument_and_a_branch(tmp_path):
    text = f"T=$(nproc)\nif nvidia-smi; then {RUN} -c 1; else {RUN} -c $1 -t $T; fi"

    assert "--service chat-2 adopts it" in script(tmp_path, text).leftovers
    result = script(tmp_path, text, services=["chat-2"], more=["2"], variables={"T": "8"})
    assert result.picked("args", "replaces") == ({"-c": "2", "-t": "8"}, ["docker:chat"])


def test_a_loop_starts_a_server_for_each_of_its_words(tmp_path):
    text = "for i in 0 1; do\n  docker run --gpus device=$i --name v$i -p 800$i:8000 vllm/vllm-openai a/b\ndone"
    services = script(tmp_path, text).data["services"]

    assert {name: (each["gpus"], each["port"]) for name, each in services.items()} == {
        "v0": (["0"], "8000"),
        "v1": (["1"], "8001"),
    }
    assert "a loop that only the host can decide" in script(tmp_path, text.replace("0 1", "{0..1}")).doubts


def test_a_host_is_taken_to_have_the_gpus_that_the_script_looks_for(tmp_path):
    result = script(tmp_path, f'GPU=""\nif command -v nvidia-smi; then GPU="--gpus all"; fi\ndocker run $GPU {SERVER}')

    assert result.service["gpus"] == "all" and "decide sets $GPU." in result.doubts


def test_a_shells_command_may_name_a_credential_and_not_hold_one(tmp_path):
    text = "docker run --entrypoint sh image -c 'setup && export HF_TOKEN={} && server'"

    assert script(tmp_path, text.format("$(cat /t)")).service["command"][2].startswith("setup && export HF_TOKEN=$(")
    with pytest.raises(Invalid, match="holds a credential, which is not printed"):
        script(tmp_path, text.format("c0rrect-h0rse"))


@pytest.mark.parametrize(
    ("text", "env"),
    [
        (f". ./.env\n{RUN}", "HF_TOKEN= @"),
        (f"{RUN} --api-key\n@", ""),
        (f"{RUN} --api-key -@", ""),
        (f"# docker login -u a -p @\n{RUN}", ""),
        (f"docker run --env-file .env {SERVER}", "HF_TOKEN_READ=@"),
        (f"docker run --env-file .env {SERVER}", "PROXY=bob:@" + "\0proxy:3128"),
        (f"docker run --env-file .env {SERVER}", "export HF_TOKEN=@"),
    ],
)
def test_credentials_are_never_printed(tmp_path, text, env):
    text, env = (each.replace("@", "c0rrect-h0rse").replace("\0", "@") for each in (text, env))
    result = script(tmp_path, text, {".env": env})

    assert "c0rrect" not in result.text + result.doubts + result.leftovers


def test_arguments_that_a_loop_reads_are_pointed_out(tmp_path):
    text = f"while [ $# -gt 0 ]; do case $1 in -c) C=$2; shift;; esac; shift; done\n{RUN}"

    assert "reads its arguments in a loop" in script(tmp_path, text, more=["-c", "1"]).doubts


def test_an_environment_file_is_read_as_systemd_reads_it(tmp_path):
    files = {"e": 'A=a\\ b\nB="a\\nb \\"c\\""\nC=1 \\\n2\nD="open\n'}
    result = unit(tmp_path, f"EnvironmentFile=/e\nExecStart=docker run -e A -e B -e C {SERVER}", files)

    assert result.service["env"] == {"A": "a b", "B": 'a\\nb "c"', "C": "1 2"} and "e:5: this line" in result.leftovers


def test_shortened_flags_are_known(tmp_path):
    result = script(tmp_path, "docker run vllm/vllm-openai a/b --api-k c0rrect-h0rse --served-model x")

    assert result.picked("api_key", "served_name", "args") == ({"env": "VLLM_API_KEY"}, "x", None)


def test_chores_and_other_containers_are_not_adopted(tmp_path):
    text = f"docker run --rm --gpus all vllm/vllm-openai nvidia-smi\n{RUN}\ndocker run --name web nginx\n"
    result = script(tmp_path, text)

    assert list(result.data["services"]) == ["chat"] and "3: web: does not seem" in result.leftovers


@pytest.mark.parametrize(
    ("command", "gpus"),
    [
        ("docker run --gpus 2", ["0", "1"]),
        ("podman run --gpus 2", ["2"]),
        ("docker run --gpus all,capabilities=utility", "all"),
        ("docker run --gpus 'device=GPU-ab,capabilities=compute'", ["GPU-ab"]),
        ("docker run --runtime=nvidia -e NVIDIA_VISIBLE_DEVICES=1,2", ["1", "2"]),
        ("nvidia-docker run", "all"),
    ],
)
def test_gpus(tmp_path, command, gpus):
    assert script(tmp_path, f"{command} {SERVER}").picked("gpus", "env", "unit") == (gpus, None, None)


@pytest.mark.parametrize(
    ("command", "options", "rootful", "path"),
    [
        ("podman run -v ~/w", {}, None, "~/w"),
        ("podman run -v w", {}, None, "~/.local/share/containers/storage/volumes/w/_data"),
        ("sudo podman run -v $HOME/w", {"home": "/users/ann"}, True, "/users/ann/w"),
        ("docker run -v ./w", {"folder": "~/llm", "home": "/home/ann"}, True, "/home/ann/llm/w"),
        ("sudo -u llm podman run -v ~/w", {}, None, "~/w"),
        ("pushd /data; pushd /x; popd; docker run -v $(pwd)/w", {}, True, "/data/w"),
        ("cd /data && docker run -v $PWD/w", {}, True, "/data/w"),
    ],
)
def test_the_account_and_its_folders(tmp_path, command, options, rootful, path):
    result = script(tmp_path, f"{command}:/models:ro {IMAGE} -m /models/a.gguf", **options)

    assert (result.data.get("rootful"), result.service["model"]) == (rootful, {"path": f"{path}/a.gguf"})


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (f"docker run {SERVER}", "add `replaces: [docker:NAME]`"),
        (f"docker run --rm --name chat {SERVER}", "the apply refuses"),
        (f"podman run {SERVER}", "stop it yourself"),
        (f"export DOCKER_HOST=ssh://gpu2\n{RUN}", "another host"),
        (f"cd $D; docker run --env-file e --ipc$X=host {SERVER}", "An environment file depends on $D"),
        ("docker run vllm/vllm-openai a/b --nnodes 2", "`nodes`"),
        (f"{RUN}\n  --jinja", ":2: starts with a flag"),
        (f"git pull && cd sub\n{RUN}", "decide sets $PWD"),
        (f"{RUN} --ssl-cert-file /c", "speaks plain HTTP"),
        (f'{RUN} ${{API_KEY:+--api-key "$API_KEY"}}', "The server has no key. If the host set $API_KEY"),
        ("docker run vllm/vllm-openai:v0.4.2 --model a/b", "too old"),
        ("docker run -p 1:11434 --entrypoint sh ollama/ollama -c 'ollama serve & curl localhost:11434'", "is now 1."),
        (RUN.replace("/w:", "./w:"), "add --folder"),
        (RUN.replace("/w:", "~/w:"), "add --home"),
    ],
)
def test_guesses_are_pointed_out(tmp_path, text, doubt):
    assert doubt in script(tmp_path, text, folder=None).doubts


def test_a_unit_that_runs_docker(tmp_path):
    lines = f"""\
Environment=CTX=1 "FLAGS=-t 2"
EnvironmentFile=-/etc/default/llm
ExecStartPre=-/usr/bin/docker rm -f %n
ExecStart=/usr/bin/docker run --rm --name %n -e LLAMA_API_KEY\\
{SERVER} -c ${{CTX}} $FLAGS -r \\d
ExecStop=/usr/bin/docker stop %n
[Unit]
After=docker.service data.mount
Requires=docker.service"""
    result = unit(tmp_path, lines, {"llm": '; old\nCTX="2"\nLLAMA_API_KEY=c0rrect-h0rse\n'})

    assert result.data["rootful"] is True and list(result.data["services"]) == ["llm"]
    assert result.picked("replaces", "args", "api_key", "unit") == (
        ["llm.service", "docker:llm.service"],
        {"-c": "2", "-t": "2", "-r": "\\d"},
        {"env": "LLAMA_API_KEY"},
        {"Unit": {"After": "data.mount"}},
    )
    assert "7: ExecStop" in result.leftovers and "c0rrect" not in result.text + result.doubts


@pytest.mark.parametrize(
    "lines",
    [
        f"ExecStart=/bin/sh -c 'exec podman run {SERVER} -c $$C'",
        "ExecStart=/opt/llm/start.sh",
        f"ExecStartPre=podman create --name x {SERVER} -c $C\nExecStart=podman start -a x",
        f"ExecStart=false\nExecStart=\nExecStart=podman run --cidfile=%t/%n.id --sdnotify=conmon -d {SERVER} -c $C",
    ],
)
def test_a_users_unit_that_runs_podman(tmp_path, lines):
    files = {"start.sh": f"podman run {SERVER} -c $C"}
    result = unit(tmp_path, f"Environment=C=1\n{lines}", files, folder="~/.config/systemd/user")

    assert "rootful" not in result.data
    assert result.picked("replaces", "args", "unit") == (["llm.service"], {"-c": "1"}, None)


def test_another_accounts_podman_in_a_system_unit(tmp_path):
    result = unit(tmp_path, f"User=llm\nExecStart=podman run {SERVER.replace('/w:', 'w:')}")

    assert result.data["rootful"] is True and result.service["image"] == {"pull": IMAGE}
    assert result.service["model"] == {"path": "/home/llm/.local/share/containers/storage/volumes/w/_data/a.gguf"}


def test_an_engine_with_no_container_gets_its_usual_image(tmp_path):
    lines = """\
User=ann
WorkingDirectory=/opt/llama
Environment=PATH=/opt/bin GGML_X=1
ExecStart=/opt/llama/build/llama-server -m models/a.gguf --chat-template-file %h/t.jinja --port 81"""
    result = unit(tmp_path, lines.replace("%h", "/opt"))

    assert result.picked("image", "model") == ({"pull": f"{IMAGE}-cuda"}, {"path": "/opt/llama/models/a.gguf"})
    assert result.picked("listen", "port", "network", "env") == ("127.0.0.1", "81", "host", {"GGML_X": "1"})
    assert result.service["unit"]["Container"] == {"Volume": "/opt/t.jinja:/opt/t.jinja:ro"}
    assert "runs in no container today" in result.doubts and "PATH" in result.leftovers


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.service": "[Service]\nWorkingDirectory=/srv/a\nExecStart=docker compose -f gpu.yml -p x up -d"},
            ":3: starts Compose.* hostler adopt gpu.yml --folder /srv/a --env COMPOSE_PROJECT_NAME=x\n.*a.service",
        ),
        ({"a.sh": "cd /srv/a\ndocker-compose up"}, ":2: starts Compose.* compose.yaml --folder /srv/a$"),
        ({"a.service": "[Service]\nExecStart=/opt/start.sh"}, ":2: runs .*start.sh, which is not here"),
        ({"a.service": "[Service]\nExecStart=python app.py"}, "starts no container"),
        ({"a.service": "[Unit]\nDescription=x"}, "has no ExecStart"),
        ({"a.service": f"[Service]\nExecStart={RUN.replace('a.gguf', '${M}')}"}, r"the model depends on \$M"),
        ({"a.sh": "docker run -p 1:1 $IMAGE --model a/b"}, r"the image depends on \$IMAGE"),
        ({"a.sh": "docker run -d \\ \n  image"}, ":1: has a space after its backslash"),
        ({"a.sh": "docker run --entrypoint sleep vllm/vllm-openai infinity"}, "only waits"),
        ({"a.sh": ". ./a.sh\n. ./a.sh"}, "more than 16 levels deep"),
    ],
)
def test_bad_files(tmp_path, files, message):
    with pytest.raises(Invalid, match=message):
        adopt_files(tmp_path, files)


@pytest.mark.parametrize(
    "text",
    [
        RUN,
        f"#!/bin/sh\ncat <<EOF\n[Service]\nEOF\n{RUN}",
        f"[Service]\nExecStart={RUN}",
        f"[Container]\nPodmanArgs={SERVER}\n[Service]\nNice=1",
        f"services:\n  a: {{image: '{IMAGE}', volumes: [/w:/models], command: -m /models/a.gguf}}",
    ],
)
def test_a_name_that_says_nothing_leaves_the_choice_to_the_content(tmp_path, text):
    assert adopt_files(tmp_path, {"pasted.txt": text}).service["model"] == {"path": "/w/a.gguf"}
