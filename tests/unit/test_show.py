import json
import subprocess
import sys

import pytest

from unit_support import REPOSITORY, service_yaml, write

# The real command, which ends at once if it looks up a name, connects or starts a program.
ISOLATED = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "subprocess.Popen"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(99)
sys.addaudithook(refuse)
from hostler.cli import main
main()
"""


def show(root, *words):
    argv = [sys.executable, "-c", ISOLATED, "show", *words]
    return subprocess.run(argv, cwd=root, capture_output=True, text=True, check=False)


def hosts(root, inventory):
    done = show(root, inventory, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["hosts"]


@pytest.fixture(scope="module")
def fleet():
    return hosts(REPOSITORY, "inventories/fleet.py")


def test_frank_gets_its_exact_command_line_through_both_inventories(fleet):
    alone = hosts(REPOSITORY, "inventories/frank.py")
    assert alone == {"frank": fleet["frank"]}
    service = alone["frank"]["services"]["frank-primary"]
    assert service["argv"] == [
        "/opt/lucebox-hub/server/build/luce_server",
        "/models/main/DeepSeek-V4.1-Flash-ROCMFP23.gguf",
        *("--host", "0.0.0.0", "--port", "7770", "--model-name", "frank-primary", "--target-device", "hip:0"),
        *("--max-ctx", "131072", "--chunk", "1024", "--ds4-prefill", "exact"),
        *("--prefix-cache-slots", "0", "--prefill-cache-slots", "0"),
    ]
    assert service["env"] == {
        "LUCE_EXPERT_STREAM_DEVICE": "1",
        "LUCE_EXPERT_BUDGET_MB": "18000",
        "ROCBLAS_USE_HIPBLASLT": "0",
        "GPU_MAX_HW_QUEUES": "8",
    }


def test_the_fleets_groups_share_and_override_settings(fleet):
    chat = {name: host["services"].get("chat") for name, host in fleet.items()}
    assert list(chat) == ["hopper1", "hopper2", "radeon1", "spare", "frank"]
    assert chat["hopper1"]["argv"][-4:] == ["--max-model-len", "32768", "--gpu-memory-utilization", "0.92"]
    assert "git" not in chat["hopper1"]["image"]
    assert (chat["spare"]["image"]["ref"], chat["spare"]["image"]["build_args"]) == ("v0.35.0", {})
    assert chat["frank"] is None


def test_the_inventory_files_own_group_loads_no_yaml_and_no_secret_is_resolved(tmp_path):
    files = {
        "inventories/site.py": "zebra = [('a', {'services': {'chat': {'port': 3}}})]\nant = ['a']",
        "group_data/site.yaml": service_yaml("stray"),
        "group_data/zebra.yaml": service_yaml(port=1, api_key="{command: exit 1}", args="{x: zebra, y: zebra}"),
        "group_data/ant.yaml": "services: {chat: {args: {x: ant}}}",
        "group_data/zebra.py": "services = {'chat': {'port': 2, 'args': {'y': 'python'}}}",
    }
    write(tmp_path, files)
    done = show(tmp_path, "inventories/site.py", "--json")
    [(name, service)] = json.loads(done.stdout)["hosts"]["a"]["services"].items()
    assert done.stderr.startswith("group_data/site.yaml matches no host or group")
    assert (name, service["argv"][-6:]) == ("chat", ["--port", "3", "-x", "ant", "-y", "python"])
    assert not (tmp_path / "hostler.lock").exists()


def test_bad_config_exits_2_and_keeps_stdout_empty(tmp_path):
    write(tmp_path, {"inventories/site.py": "gpu = ['a', 'b']", "group_data/gpu.yaml": service_yaml(port="x")})
    done = show(tmp_path, "inventories/site.py", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "group_data/gpu.yaml:6: services.chat.port: must be a whole number.\nNothing was changed.\n"


def test_a_misspelt_builder_is_refused(tmp_path):
    write(tmp_path, {"inventories/site.py": "gpu = ['a', 'smithy']", "group_data/a.yaml": "builder: smity"})
    write(tmp_path, {"group_data/gpu.yaml": service_yaml()})
    done = show(tmp_path, "inventories/site.py")
    assert (
        done.returncode == 2 and "a.yaml:1: builder: smity is not in the inventory. Did you mean smithy?" in done.stderr
    )


def test_a_capitalised_boolean_is_noted(tmp_path):
    write(tmp_path, {"inventories/site.py": "gpu = ['a']", "group_data/gpu.yaml": service_yaml(args="{eager: True}")})
    assert "# note: --eager is followed by the word True." in show(tmp_path, "inventories/site.py").stdout


def test_nodes_are_validated_unless_only_some_hosts_are_shown(tmp_path):
    write(tmp_path, {"inventories/site.py": "gpu = ['a', 'b']", "group_data/gpu.yaml": service_yaml(nodes="[a, c]")})
    assert "c is not in the inventory" in show(tmp_path, "inventories/site.py").stderr
    assert show(tmp_path, "inventories/site.py", "--limit", "a").returncode == 0


def test_each_node_of_a_group_has_its_own_command_line(tmp_path):
    write(tmp_path, {"inventories/site.py": "gpu = ['a', 'b']", "group_data/gpu.yaml": service_yaml(nodes="[a, b]")})
    head, worker = (line for line in show(tmp_path, "inventories/site.py").stdout.split("\n") if "# runs:" in line)
    assert head.endswith("--nnodes 2 --node-rank 0 --master-addr '<a-address>' --master-port 29501")
    assert worker.endswith("--node-rank 1 --master-addr '<a-address>' --master-port 29501 --headless")
    assert "parallel-size" not in head, "that depends on the GPUs"
    write(tmp_path, {"group_data/a.yaml": "services: {chat: {node_address: 10.1.0.5}}"})
    worker = hosts(tmp_path, "inventories/site.py")["b"]["services"]["chat"]
    assert "10.1.0.5" in worker["argv"] and worker["env"]["VLLM_HOST_IP"] == "<b-address>"


@pytest.fixture
def layered(tmp_path):
    files = {
        "inventories/site.py": "gpu = ['a', 'b', ('c', {'services': {'chat': {'port': 3}}})]",
        "group_data/all.yaml": service_yaml(port=1, args="{seed: '010', max-model-len: 8}", env='{ODD: "x\\e[2J\\ny"}'),
        "group_data/gpu.yaml": "services:\n  chat:\n    args: {max-model-len: 16}\n",
    }
    write(tmp_path, files)
    return tmp_path


def test_the_text_groups_alike_hosts_and_reads_back_as_the_same_config(layered):
    text, before = show(layered, "inventories/site.py").stdout, hosts(layered, "inventories/site.py")["c"]
    alike, single = text.split("---\n")
    assert alike.startswith("# a, b\n") and single.startswith("# c\n") and "\x1b" not in text
    assert "    # runs: vllm serve " in single and "--max-model-len 16" in single
    write(layered, {"group_data/all.yaml": single, "inventories/other.py": "plain = ['c']"})
    assert hosts(layered, "inventories/other.py")["c"] == before


def test_origins_name_the_layer_that_won(layered):
    words = ["inventories/site.py", "--origins", "--limit", "c", "--data", "services.chat.listen=0.0.0.0"]
    lines = [line.partition("  # ") for line in show(layered, *words).stdout.splitlines()]
    places = {value.strip(): place for value, _, place in lines}
    assert places["engine: vllm"] == "group_data/all.yaml:3"
    assert places["max-model-len: 16"] == "group_data/gpu.yaml:3"
    assert places["port: 3"] == "the inventory's data for c"
    origins = json.loads(show(layered, *words, "--json").stdout)["hosts"]["c"]["origins"]
    assert origins["services.chat.engine"] == "group_data/all.yaml:3"
    assert "--data" in origins["services.chat.listen"]
