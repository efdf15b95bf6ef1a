"""How a unit is read."""

import random

import pytest

from hostler.adopt import unit_syntax
from hostler.errors import Invalid
from unit_support import write
from unit_support.adopting import LLAMA, adopt

UNIT = LLAMA + "Exec=-m /models/a.gguf\n"


@pytest.mark.parametrize(
    ("lines", "env"),
    [
        ("Environment=A=1 'B=x y' C=\"p q\"r", {"A": "1", "B": "x y", "C": "p qr"}),
        ("Environment=A=1\nEnvironment=A=2", {"A": "2"}),
        ("Environment=A=1\nEnvironment=\nEnvironment = B=2", {"B": "2"}),
        ("Environment=A=a\\\n   b \\\n; comment\n\n B=2", {"A": "ab", "B": "2"}),
        (r"Environment=A='\x41\s\101\u00e9\n'", {"A": "A Aé\n"}),
        ('Environment=A="not closed', {"A": "not closed"}),
        ("Environment=A=%N%% B=$$x$y C=${D:-e}", {"A": "chat%", "B": "$x$y", "C": "${D:-e}"}),
        (
            "Environment=A=${X}\nPodmanArgs=-e Y $Z\n[Service]\nEnvironment=X=1 Y=2 'Z=-e B=3'",
            {"A": "1", "Y": "2", "B": "3"},
        ),
    ],
)
def test_variables(tmp_path, lines, env):
    assert adopt(tmp_path, f"{UNIT}{lines}\n").service["env"] == env


@pytest.mark.parametrize(
    ("lines", "listed"),
    [
        ("Enviroment=A=1", "6: Enviroment: is not a key of [Container]. Did you mean Environment?"),
        ("Restart=always", "It belongs under [Service]."),
        ("[Service]\nRestartSecs=5", "Did you mean RestartSec?"),
        ("[service]\nNice=5", "Did you mean Service?"),
        (r"Environment=A=\d", "Quadlet ignores the whole line"),
        ('Environment=A=1 "" B=2', "stops at the empty word"),
        ("Environment=A=two words", "Quote a value that has spaces"),
        ("Environment=UID=5", "6: env.UID: is a name that the entrypoint's shell keeps"),
        ("Exec=-m /models/b.gguf -t ${THREADS}", "-t: depends on ${THREADS}"),
        ("Exec=-m /models/b.gguf", "5: Exec: has no effect"),
        ("PodmanArgs=--restart always", "--restart"),
        ("[Service]\nCapabilityBoundingSet=", "7: CapabilityBoundingSet: has no value."),
        ("StopTimeout=soon", "stop_timeout: must be a time"),
    ],
)
def test_what_is_not_carried_over_is_listed(tmp_path, lines, listed):
    result = adopt(tmp_path, f"{UNIT}{lines}\n")

    assert listed in result.leftovers and listed in result.text


def test_what_only_the_host_knows_is_left_to_systemd(tmp_path):
    lines = "Environment=CACHE=%h/100%%\nEnvironmentFile=chat.env\nVolume=./logs:/logs\n"
    result = adopt(tmp_path, UNIT + lines, name="etc/containers/systemd/chat.container")

    assert result.data["rootful"] is True
    assert result.service["unit"]["Container"] == {
        "Environment": "CACHE=%h/100%%",
        "EnvironmentFile": "/etc/containers/systemd/chat.env",
        "Volume": "/etc/containers/systemd/logs:/logs",
    }
    assert "This file was not read" in result.doubts


def test_drop_ins_apply_by_name_and_the_most_specific_folder_wins(tmp_path):
    drop_ins = {
        "container.d/1": "A=1 B=1 C=1",
        "llm-.container.d/2": "B=2",
        "container.d/3": "D=3",
        "llm-a.container.d/3": "C=3",
    }
    write(tmp_path, {f"{name}.conf": f"[Container]\nEnvironment={text}\n" for name, text in drop_ins.items()})

    assert adopt(tmp_path, UNIT, name="llm-a.container").service["env"] == {"A": "1", "B": "2", "C": "3"}


@pytest.mark.parametrize(
    ("keys", "folder"),
    [
        ("VolumeName=llm", "~/.local/share/containers/storage/volumes/llm/_data"),
        ("Device=%h/gguf\nType=none\nOptions=bind", "~/gguf"),
    ],
)
def test_a_volume_file_beside_the_unit_says_where_the_weights_are(tmp_path, keys, folder):
    write(tmp_path, {"m.volume": f"[Volume]\n{keys}\n"})

    assert adopt(tmp_path, UNIT.replace("/srv/m", "m.volume")).service["model"] == {"path": f"{folder}/a.gguf"}


def test_habits_from_other_formats_are_pointed_out(tmp_path):
    lines = 'Volume="/a:/a"\nShmSize=1g  # checked\nLabel=a=\u201cb\u201d\n[Install]\nWantedBy="multi-user.target"\n'
    result = adopt(tmp_path, UNIT + lines)

    assert result.data["rootful"] is True and result.service["unit"]["Container"]["Volume"] == "/a:/a"
    for doubt in (":6: the quotes are dropped", ":7: a unit has no comments after a value", "typographic quote"):
        assert doubt in result.doubts


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert adopt(tmp_path, UNIT.replace("\n", "\r\n").encode("utf-16")).data == adopt(tmp_path, UNIT).data


@pytest.mark.parametrize(
    ("unit", "message"),
    [
        ("[Service]\nExecStart=podman run x\n", "is not a Quadlet unit"),
        ("[Container]\nImgae=x\n", "Did you mean Image"),
        (UNIT + "--jinja\n", ":6: is not a key"),
        ("\n", "is empty"),
        ("Image=x\n", ":1: comes before the first section"),
        ("[Container]\nImage=Not An Image\n", ":2: image: must be an image's name"),
        (b"GGUF\x03\0\0\0", "is not a text file"),
    ],
)
def test_bad_units(tmp_path, unit, message):
    with pytest.raises(Invalid, match=message):
        adopt(tmp_path, unit)


def test_any_text_survives_quoting(tmp_path):
    chance = random.Random(7)
    alphabet = [*"ab1 \t\n\"'\\%$#;:{}[],&*!|>~`=-é\x1b\u2028🦙", "%h", "${A}", "true", "null", "010"]
    texts = ["".join(chance.choices(alphabet, k=chance.randint(1, 8))) for _ in range(300)]
    env = {f"V{index}": text for index, text in enumerate(texts)}
    args = {f"--f{index}": text for index, text in enumerate(texts)}

    def typed(text):
        text = text.replace("%", "%%").replace("$", "$$")
        quote = chance.choice(["", '"', "'"])
        escaped = (quote or "\"' ") + "\\\t\n\u2028"
        return quote + "".join(f"\\u{ord(each):04x}" if each in escaped else each for each in text) + quote

    unit = LLAMA + "".join(f"Environment={name}={typed(text)}\n" for name, text in env.items())
    unit += "Exec=-m /models/a.gguf" + "".join(f" \\\n {flag}={typed(text)}" for flag, text in args.items())

    assert adopt(tmp_path, unit).picked("env", "args") == (env, args)
    for text in texts:
        (word,) = unit_syntax.split(unit_syntax.as_word(text))
        assert unit_syntax.expand(word, "chat", {}) == [text]


def test_dockers_habits_in_podman_args(tmp_path):
    line = "PodmanArgs=--runtime nvidia --ipc=host --shm-size 8g -v ~/cache:/cache\nShmSize=1g\n"
    result = adopt(tmp_path, UNIT + line)

    assert result.service["gpus"] == "all"
    assert result.service["unit"]["Container"] == {"PodmanArgs": "--ipc=host", "Volume": "%h/cache:/cache"}


def test_environment_files_beside_the_unit_are_read(tmp_path):
    write(tmp_path, {"chat.env": "LLAMA_API_KEY=c0rrect-h0rse\nA=file\nB=file\n", "site": "N=3\n"})
    lines = "EnvironmentFile=chat.env\nEnvironment=B=${N}\n[Service]\nEnvironmentFile=/etc/site\n"
    result = adopt(tmp_path, UNIT + lines)

    assert result.picked("api_key", "env") == ({"env": "LLAMA_API_KEY"}, {"A": "file", "B": "3"})
    assert "c0rrect" not in result.text + result.doubts and "Container" not in result.service["unit"]


def test_a_branch_that_an_unread_file_decides_is_not_called_untaken(tmp_path):
    script = 'if [ -n "${DRAFT:-}" ]; then export D=1; fi\nexec llama-server -m /models/a.gguf'
    result = adopt(tmp_path, f"{LLAMA}Entrypoint=/start.sh\nEnvironmentFile=chat.env\n", script)

    assert "1: D: is in a function, a loop or a branch that only the host can decide" in result.leftovers


def test_the_full_images_choice_of_tool_is_no_flag(tmp_path):
    unit = LLAMA.replace(":server", ":full-cuda") + "Exec=--server -m /models/a.gguf -s 7\n"

    assert adopt(tmp_path, unit).picked("engine", "args") == ("llamacpp", {"-s": "7"})


def test_a_pod_hands_over_its_port(tmp_path):
    unit = UNIT.replace("PublishPort=8080:8080", "Pod=ai.pod")
    with pytest.raises(Invalid, match=r"Copy ai\.pod beside the unit"):
        adopt(tmp_path, unit)
    write(tmp_path, {"ai.pod": "[Pod]\nPublishPort=3000:3000\nPublishPort=81:8080\n"})
    result = adopt(tmp_path, unit)

    assert result.picked("replaces", "port", "unit") == (["chat.service", "ai-pod.service"], "81", None)
    assert "ai.pod:2: PublishPort" in result.leftovers


def test_ollamas_own_client_finds_the_server(tmp_path):
    result = adopt(tmp_path, "[Container]\nImage=ollama/ollama\nNetwork=host\nEnvironment=OLLAMA_HOST=0.0.0.0:81\n")

    assert result.picked("port", "unit") == ("81", {"Container": {"Environment": "OLLAMA_HOST=0.0.0.0:81"}})


def test_any_image_of_llamacpp_that_is_given_server_has_several_tools(tmp_path):
    unit = LLAMA.replace("ghcr.io/ggml-org/llama.cpp:server", "e.org/llama.cpp-gfx906:1")
    result = adopt(tmp_path, unit + "Exec=--server -m /models/a.gguf\n")
    assert result.picked("engine", "model", "args") == ("llamacpp", {"path": "/srv/m/a.gguf"}, None)
    assert "with no `systemd-` before it" in result.text


def test_a_home_that_is_spelt_with_the_users_name(tmp_path):
    result = adopt(tmp_path, LLAMA.replace("/srv/m", "/var/home/%u/m") + "Exec=-m /models/a.gguf\n")
    assert result.service["model"] == {"path": "~/m/a.gguf"}
