"""`hostler fit`, against the stand-in hub on the loopback. Its models have real headers and next to no weights."""

import json
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from click.testing import CliRunner

from hostler.cli import fit_options, main
from hostler.errors import Unreachable
from hostler.pins import hub as hub_client
from hostler.run.fleet.host import on_each
from hostler.shared.sizes import GIB, MIB
from lab.hub import Hub
from lab.standin.weights import checkpoint
from unit_support import plans, projects, snapshots
from unit_support.model_files import as_bytes, gguf

TOKEN = "hf_" + "s3cret" * 6
# 128 KiB of cache for each token.
SHAPE = {"block_count": 32, "embedding_length": 4096, "attention.head_count": 32, "attention.head_count_kv": 8}


def model(mib=1, architecture="llama", trained=32768, **own):
    values = {f"{architecture}.{key}": value for key, value in {**SHAPE, "context_length": trained, **own}.items()}
    size = int(mib * MIB)
    return gguf({"general.architecture": architecture, **values}, [("w", 0, size // 4, size)])


QUANTISED = {
    "m-IQ2_M.gguf": model(1),
    "m-Q4_K_M.gguf": model(2),
    "m-UD-Q4_K_XL.gguf": model(3),
    **{f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf": model(2) for n in (1, 2)},
    "m-BF16.gguf": model(8),
    "m.imatrix.gguf": b"x",
    "mtp-m-Q8_0.gguf": b"x",
    "README.md": b"x",
}
CONFIG = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 32768,
}


@pytest.fixture(scope="module")
def served():
    hub = Hub("127.0.0.1")
    hub.page_size = 100
    hub.publish("org/M-GGUF", QUANTISED)
    hub.publish("org/M", as_bytes(checkpoint(**CONFIG)))
    hub.publish("org/gated", {"m-Q4_0.gguf": model()}, token=TOKEN)
    yield hub
    hub.close()


@pytest.fixture(autouse=True)
def hub(served, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_ENDPOINT", served.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hub_client, "token", lambda: None)
    monkeypatch.chdir(tmp_path)
    served.requests.clear()
    return served


def fit(*words, code=0):
    with plans.compiling_once():
        result = CliRunner().invoke(main, ["fit", *words])
    assert result.exit_code == code and "Unexpected error" not in result.output, result.output
    return result.output


def said(*words, code=0):
    return " ".join(fit(*words, code=code).split())


def document(*words, code=0):
    return json.loads(fit(*words, "--json", code=code))


def offer(*words):
    (target,) = document(*words)["targets"].values()
    return target["offer"]["quantisation"], target["offer"]["context"]


def headers_read(hub):
    return {unquote(each.path).split("/", 5)[5] for each in hub.requests if "/resolve/" in each.path}


def pasted(root, output):
    return projects.config(root, output[output.index("\n# ") :]).services


def test_the_table_and_the_service(tmp_path):
    output = fit("org/M-GGUF", "--vram", "2", "--vram", "2x24GiB", "--vram", "512MiB")

    # 2 GiB less 520 MiB of headroom and the weights, at 8 tokens to the MiB, in steps of 1024.
    assert (
        "QUANTISATION  SIZE     2GiB   2x24GiB  512MiB\n"
        "IQ2_M         1.0 MiB  11264  32768    -\n"
        "Q4_K_M        2.0 MiB  11264  32768    -\n"
        "UD-Q4_K_XL    3.0 MiB  11264  32768    -\n"
        "Q8_0          4.0 MiB  11264  32768    -\n"
        "BF16          8.0 MiB  11264  32768    -\n\n"
        "These are estimates"
    ) in output
    service = pasted(tmp_path, output.rpartition("\n\n")[0])["m"]
    assert (service.engine, service.model.hub) == ("llamacpp", "org/M-GGUF:Q8_0")
    assert service.args == {"--ctx-size": "11264", "--n-gpu-layers": "999"}
    assert service.image.pull.endswith(":server-cuda")


def test_it_reads_one_header_for_all_and_that_of_its_offer(hub, tmp_path):
    hub.publish("org/many", {f"m-Q{bits}_{kind}.gguf": model(bits) for bits in range(2, 7) for kind in "01KLS"})

    assert len(document("org/many", "--vram", "24")["quantisations"]) == 25
    assert len(headers_read(hub)) <= 2 and sum(each.bytes_sent for each in hub.requests) < 2.1 * MIB
    assert not list(tmp_path.iterdir())


def test_a_row_says_which_model_it_is_and_a_stub_is_no_quantisation(hub):
    hub.publish("org/odd", {"m-1B-Q4_0.gguf": model(), "m-8B-Q8_0.gguf": model(3), "m-8B-Q2_K.gguf": b"<html>"})

    problems = {each["name"]: bool(each["problem"]) for each in document("org/odd", "--vram", "24")["quantisations"]}
    assert problems == {"8B-Q2_K": True, "1B-Q4_0": False, "8B-Q8_0": False}


def test_sixteen_bits_are_told_by_the_whole_path(hub):
    hub.publish("org/folders", {"q4/m.gguf": model(), "f16/m.gguf": model(4), "m-f16-big.gguf": model(5)})

    assert "q4" in offer("org/folders", "--vram", "24")[0]


def test_each_model_of_a_repo_has_its_own_figures(hub):
    hub.publish("org/two", {"m-1B-Q4_0.gguf": model(block_count=16), "m-8B-Q4_0.gguf": model(2)})

    found = document("org/two", "--vram", "2")["targets"]["2GiB"]["quantisations"]

    assert {name: each["context"] for name, each in found.items()} == {"1B-Q4_0": 23552, "8B-Q4_0": 11264}


@pytest.mark.parametrize("odd", range(3))
def test_an_offer_rests_on_its_own_header(hub, odd):
    names = ["Q2_K", "Q4_0", "Q8_0"]
    files = {f"m-{name}.gguf": model(1 + n, trained=16384 if n == odd else 32768) for n, name in enumerate(names)}
    hub.publish("org/odd", files)

    assert offer("org/odd", "--vram", "24") == ("Q8_0", 16384 if odd == 2 else 32768)


def test_a_damaged_file_is_named_and_passed_over(hub):
    files = {"m-Q4_0.gguf": model(), "m-Q8_0.gguf": model(2)[:-1], "m-Q6_K-00001-of-00002.gguf": model()}
    hub.publish("org/cut", files)

    output = said("org/cut", "--vram", "24")

    assert "its tensors need at least" in output and "00002-of-00002.gguf is not there" in output
    assert "org/cut:Q4_0" in output
    assert "org/cut cannot be served" in said("org/cut:Q8_0", code=1)


def test_with_no_hardware_it_says_what_each_needs(tmp_path):
    output = fit("org/M-GGUF")

    assert "VRAM FOR 8192 TOKENS  VRAM FOR 32768 TOKENS\nIQ2_M         1.0 MiB  1.6 GiB               4.6 GiB" in output
    assert pasted(tmp_path, output)["m"].model.quantisation == "Q4_K_M"
    needs = document("org/M-GGUF", "--context", "16k")["quantisations"][0]["needs"]
    assert [(each["context"], round(each["bytes"] / GIB, 1)) for each in needs] == [(16384, 2.6), (32768, 4.6)]


def test_precision_gives_way_to_a_usable_context(hub):
    hub.publish("org/pair", {"m-Q4_0.gguf": model(1), "m-Q8_0.gguf": model(20)})

    assert offer("org/pair", "--vram", "1700MiB") == ("Q8_0", 9216)
    assert offer("org/pair", "--vram", "1550MiB") == ("Q4_0", 8192)
    assert offer("org/pair", "--vram", "1040MiB") == ("Q4_0", 4096)
    assert offer("org/pair", "--vram", "1550MiB", "--context", "5000") == ("Q8_0", 5000)


def test_where_nothing_fits_it_says_what_would():
    output = said("org/M-GGUF", "--vram", "2", "--context", "32k", code=1)

    assert "The smallest, IQ2_M, needs 4.6 GiB of VRAM for a context of 32768 tokens" in output
    assert "Its longest context here is 11264" in output and "services:" not in output
    assert "A quantised copy" in said("org/M", "--vram", "1", code=1)


def test_a_checkpoint_is_for_vllm(tmp_path):
    output = fit("org/M", "--vram", "3x4", "--backend", "rocm", "--name", "chat")

    service = pasted(tmp_path, output)["chat"]
    assert (service.engine, service.backend, service.model.hub) == ("vllm", "rocm", "org/M")
    # 32 heads cannot be split three ways.
    assert (service.args["--tensor-parallel-size"], service.args["--pipeline-parallel-size"]) == ("1", "3")
    assert pasted(tmp_path, fit("org/M", "--ram", "16"))["m"].env == {"VLLM_CPU_KVCACHE_SPACE": "5"}


def test_a_repo_with_both_formats_goes_by_what_is_asked(hub):
    hub.publish("org/both", as_bytes(checkpoint(**CONFIG)) | {"m-Q4_0.gguf": model()})
    asked = [["org/both"], ["org/both:q4_0"], ["org/both", "--engine", "llamacpp"]]

    assert [document(*words)["engine"] for words in asked] == ["vllm", "llamacpp", "llamacpp"]


def test_an_unknown_cache_gets_no_figure(hub, tmp_path):
    sizes = {"Q4_K_M": 1, "Q8_0": 2}
    files = {f"m-{name}.gguf": model(mib, "novel", **{"attention.sliding_window": 512}) for name, mib in sizes.items()}
    hub.publish("org/novel", files)

    output = fit("org/novel", "--vram", "24")

    assert "Q8_0          2.0 MiB  unknown" in output and "does not know the size of the KV cache of novel" in output
    service = pasted(tmp_path, output)["novel"]
    assert "--ctx-size" not in service.args and service.model.quantisation == "Q4_K_M"
    assert "over 614.4 MiB" in fit("org/novel")


def test_a_server_that_sends_no_header(monkeypatch):
    monkeypatch.setattr(hub_client, "file_url", lambda *_: f"{hub_client.endpoint()}/nothing")

    assert "cannot be read from the Hub" in said("org/M-GGUF", code=1)


def test_a_projector_is_counted_and_is_no_quantisation(hub):
    hub.publish("org/sees", {"m-Q4_0.gguf": model(), "mmproj-F16.gguf": bytes(12 * MIB)})

    found = document("org/sees", "--vram", "1550MiB")

    assert [(each["name"], each["bytes"] // MIB) for each in found["quantisations"]] == [("Q4_0", 1)]
    assert found["targets"]["1550MiB"]["offer"]["context"] == 7168
    assert "mmproj-F16.gguf (12.0 MiB)" in found["notes"][0]


def test_what_preflight_will_say_of_the_model_is_in_the_service(hub, tmp_path):
    hub.publish("org/embed", {"m-F16.gguf": model(pooling_type=1, trained=512)})
    hub.publish("org/code", as_bytes(checkpoint(**CONFIG, auto_map={"AutoConfig": "own.Config"})))

    assert pasted(tmp_path, fit("org/embed", "--ram", "4"))["embed"].args == {"--ctx-size": "512", "--embeddings": True}
    output = fit("org/code")
    assert "# To check: The model brings Python code" in output
    assert "--trust-remote-code" not in pasted(tmp_path, output)["code"].args


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("org/M-GGUF:q4_k_xl", ["UD-Q4_K_XL"]),
        (" hf.co/org/M-GGUF:Q4_K_M\n", ["Q4_K_M"]),
        ("org/M-GGUF:m-BF16.gguf", ["BF16"]),
        ("https://huggingface.co/org/M-GGUF/resolve/main/Q8_0/m-Q8_0-00002-of-00002.gguf?download=true", ["Q8_0"]),
        ("https://huggingface.co/org/M-GGUF/tree/main/Q8_0/", ["Q8_0"]),
        ("https://huggingface.co/org/M-GGUF/blob/main/README.md", ["IQ2_M", "Q4_K_M", "UD-Q4_K_XL", "Q8_0", "BF16"]),
        ("https://huggingface.co/org/M?library=vllm#use", ["float16"]),
    ],
)
def test_ways_to_name_a_model(typed, names):
    assert [each["name"] for each in document(typed, "--vram", "24")["quantisations"]] == names


def test_a_revision_is_kept(hub):
    hub.publish("org/old", {"m-Q4_0.gguf": model()}, branch="v1")

    for words in (["hf.co/org/old/tree/v1"], ["org/old", "--revision", "v1"]):
        assert "model: {hub: org/old:Q4_0, revision: v1}" in fit(*words)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("org/misspelt", "The Hub has no org/misspelt that you may read"),
        ("org/M --revision v9", "has no revision v9"),
        ("org/M-GGUF:Q4_K", "It has no quantisation Q4_K. Did you mean Q4_K_M? It has Q8_0, BF16, IQ2_M"),
        ("hf.co/org/M-GGUF/blob/main/m-Q5.gguf", "It has no file m-Q5.gguf"),
        ("hf.co/org/M-GGUF/tree/main/Q9", "has no file or folder Q9"),
        ("org/M:Q4_K_M", "name a GGUF copy"),
        ("org/M --engine llamacpp", "name a GGUF copy"),
        ("org/M-GGUF --engine vllm", "is a GGUF, which is for llama.cpp"),
        ("org/M --backend vulkan", "vllm has no Vulkan build"),
        ("org/M --context 64k", "trained for 32768 tokens"),
        ("org/M --context -1", "no number of tokens"),
        ("org/M --vram 24576", "Give its unit"),
        ("org/M --vram 4096", "Give its unit"),
        ("org/M --vram 24x2", "The count comes first: 2x24"),
        ("org/M 24GiB", "write --vram 24GiB"),
        ("org/M --ram 16 --backend rocm", "give --vram"),
        (f"org/M --revision {TOKEN}", "A token goes in HF_TOKEN"),
        ("org/M --vram 99x24", "more than 64 cards"),
        *((f"org/M --vram={text}", "no amount of VRAM") for text in ("", "0", "0x24", "24,5", "nan", "2x", "-8", "8+")),
        ("org/M --ram much", "no amount of RAM"),
        ("org/M --vram 8 --backend cpu", "Give --ram"),
        ("org/M --limit gpu1", "for the hosts of an INVENTORY"),
        ("org/M hosts.py --gpus none", "write --backend cpu"),
        ("org/M --name a/b", "--name is not a safe name"),
        ("inventories/hosts.py org/M", "It comes first"),
        (f"https://me:{TOKEN}@huggingface.co/org/M", "MODEL must be a repo on the Hub"),
        (TOKEN, "MODEL must be a repo on the Hub"),
    ],
)
def test_bad_input(words, complaint):
    output = said(*words.split(), code=2)
    assert complaint in output and TOKEN not in output


def test_too_many_models_are_refused_before_any_header_is_read(hub):
    hub.publish("org/zoo", {f"m{number}-Q4_0.gguf": b"x" for number in range(33)})

    assert "holds 33 different models" in said("org/zoo", code=2) and not headers_read(hub)


@pytest.mark.parametrize(
    ("typed", "gib"),
    {"24": [24], "24 GB": [24], "7.5g": [7.5], "2 X 24GiB": [24, 24], "2x8+1TiB": [8, 8, 1024]}.items(),
)
def test_amounts(typed, gib):
    assert list(fit_options.cards(None, None, [typed]).values()) == [[each * GIB for each in gib]]


@pytest.mark.parametrize(
    ("token", "code", "words"),
    [
        (None, 1, "set HF_TOKEN"),
        (TOKEN + "x", 1, "check that the token may read"),
        (TOKEN, 0, "org/gated:Q4_0"),
        (TOKEN + " ", 1, "cannot list org/gated"),
    ],
)
def test_a_gated_repo(monkeypatch, token, code, words):
    monkeypatch.setattr(hub_client, "token", lambda: token)

    output = said("org/gated", code=code)

    assert words in output and TOKEN not in output


HOSTS = {
    "a": [snapshots.nvidia(vram=3 * GIB)],
    "b": [snapshots.nvidia(vram=3 * GIB)],
    "cpu": [],
    "spark": [snapshots.nvidia(vram=0, integrated=True)],
    "sizeless": [snapshots.nvidia(vram=0)],
    "mixed": [snapshots.nvidia(), snapshots.amd()],
    "down": [],
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Hosts that are snapshots. `ssh` is a stand-in, and does not reach the host `down`."""
    site = plans.Site(
        tmp_path, {"old": {"engine": "custom", "image": {"pull": "e.org/e"}, "command": ["serve"]}}, list(HOSTS)
    )
    for name, gpus in HOSTS.items():
        site.hosts[name]["gpus"] = gpus

    def call(name, action, request, **how):
        if name == "down":
            raise Unreachable("No route to host.")
        return site._call(site.hosts[name], action, request)

    def session(scope, may_be_empty):
        fleet = site.fleet()
        for name, host in fleet.hosts.items():
            host.link = SimpleNamespace(call=lambda *words, name=name, **how: call(name, *words))
        hosts = list(fleet.hosts.values())
        return SimpleNamespace(fleet=fleet, hosts=hosts, connect=lambda then: on_each(hosts, then))

    monkeypatch.setattr("hostler.cli.scope.Scope.session", session)
    return site


def test_hosts_of_every_kind(site):
    output = said("org/M-GGUF", "hosts.py", code=1)

    assert "SIZE a +1 cpu spark IQ2_M 1.0 MiB 19456 32768 32768" in output
    assert "down: No route to host." in output and "sizeless: The driver gives no size" in output
    assert "mixed: The chosen GPUs are from both AMD and NVIDIA" in output
    assert "# Q8_0 for a, b." in output and "# Q8_0 for cpu. Add it to group_data/cpu.yaml." in output
    assert output.count("port: 8001") == 3 and output.count("gpus: none") == 1


def test_a_declared_service_is_counted_unless_it_is_replaced(site):
    site.limit = ["a"]
    keys = {"engine": "llamacpp", "image": {"pull": "e.org/e"}, "model": {"hub": "org/M-GGUF:Q4_K_M"}, "port": 8001}
    site.services["chat"] = {**keys, "args": {"ctx-size": 8192}}
    locked = (site.root / "hostler.lock").read_bytes()

    assert offer("org/M-GGUF", "hosts.py") == ("Q8_0", 7168)
    assert "It fits without chat" in said("org/M-GGUF", "hosts.py", "--context", "16k", code=1)
    output = said("org/M-GGUF", "hosts.py", "--name", "chat")
    assert "port: 8001" in output and "ctx-size: 19456" in output and "in place of the `chat`" in output
    assert (site.root / "hostler.lock").read_bytes() == locked


def test_a_free_gpu_beside_a_service_of_unknown_size(site, tmp_path_factory):
    site.limit = ["a"]
    site.hosts["a"]["gpus"] = [snapshots.nvidia(index, vram=3 * GIB) for index in (0, 1)]
    keys = {"image": {"pull": "e.org/e"}, "model": {"hub": "org/M"}, "gpus": [0]}
    site.services |= {
        "big": {**keys, "engine": "vllm", "port": 1},
        "odd": {**keys, "engine": "custom", "command": ["serve"], "port": 2},
    }

    output = said("org/M-GGUF", "hosts.py", code=1)
    assert "beside big. The memory of odd is not known" in output and "--gpus keeps it" in output
    service = pasted(tmp_path_factory.mktemp("other"), fit("org/M-GGUF", "hosts.py", "--gpus", "1"))["m"]
    assert (service.gpus, service.args["--ctx-size"]) == (["1"], "19456")
