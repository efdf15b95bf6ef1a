"""Units as people write them for each engine."""

import subprocess
import sys

import pytest

from unit_support.adopting import HANDWRITTEN, LLAMA, adopt


def test_frank(tmp_path):
    unit, script = ((HANDWRITTEN / name).read_text() for name in ("frank-primary.container", "frank.sh"))
    result = adopt(tmp_path, unit, script, ".config/containers/systemd/frank-primary.container")

    assert result.data == {
        "services": {
            "frank-primary": {
                "engine": "lucebox",
                "replaces": ["frank-primary.service"],
                "image": {"local": "localhost/lucebox:ds41"},
                "model": {"path": "~/models/DeepSeek-V4.1-Flash/DeepSeek-V4.1-Flash-ROCMFP23.gguf"},
                "gpus": "all",
                "backend": "rocm",
                "listen": "0.0.0.0",
                "port": "7770",
                "args": {
                    "--target-device": "hip:0",
                    "--max-ctx": "131072",
                    "--chunk": "1024",
                    "--ds4-prefill": "exact",
                    "--prefix-cache-slots": "0",
                    "--prefill-cache-slots": "0",
                },
                "env": {
                    "ROCBLAS_USE_HIPBLASLT": "0",
                    "GPU_MAX_HW_QUEUES": "8",
                    "LUCE_EXPERT_BUDGET_MB": "18000",
                    "LUCE_EXPERT_STREAM_DEVICE": "1",
                },
                "unit": {
                    "Unit": {"Description": "frank-primary (lucebox)", "After": "local-fs.target"},
                    "Container": {"PodmanArgs": "--security-opt=seccomp=unconfined"},
                },
            }
        }
    }
    assert result.text.startswith("# DeepSeek V4.1 Flash on the two R9700s.\n")
    assert "# dense and sparse run out of memory\n      ds4-prefill:" in result.text
    assert "# Without this the second GPU idles.\n      LUCE_EXPERT_STREAM_DEVICE:" in result.text
    assert "too little headroom.\n      LUCE_EXPERT_BUDGET_MB:" in result.text


def test_without_its_script_the_unit_keeps_running_it(tmp_path):
    result = adopt(tmp_path, (HANDWRITTEN / "frank-primary.container").read_text())

    assert result.picked("engine", "command", "port") == ("custom", ["/entrypoint.sh"], "7770")
    assert result.service["unit"]["Container"]["Volume"] == [
        "%h/models:/models:ro",
        "%h/bin/frank.sh:/entrypoint.sh:ro",
    ]
    assert "add --entrypoint entrypoint.sh" in result.doubts


def test_vllm_from_the_hub_with_tuning(tmp_path):
    result = adopt(tmp_path, (HANDWRITTEN / "qwen.container").read_text())

    assert result.data["rootful"] is True
    assert result.picked("engine", "listen", "port", "gpus", "backend") == (
        "vllm",
        "10.0.0.5",
        "9000",
        ["3", "2"],
        "cuda",
    )
    assert result.service["model"] == {"hub": "Qwen/Qwen3-8B", "reuse": ["~/.cache/huggingface"]}
    assert result.service["served_name"] == "Qwen/Qwen3-8B"
    assert result.service["args"] == {
        "--tensor-parallel-size": "2",
        "--max_model_len": "32768",
        "--default-chat-template-kwargs": '{"enable_thinking": false}',
        "--enforce-eager": True,
    }
    assert result.service["env"] == {"VLLM_LOGGING_PREFIX": "qwen 100% "}
    assert result.service["tuning"] == {"kv_offload": True, "kv_offload_fraction": "0.3", "tokenizer_guard": False}
    assert "# Longer contexts do not fit.\n      --max_model_len:" in result.text
    assert "chat.container:6: AutoUpdate" in result.leftovers


CASES = {
    "lucebox, July, with a draft": (
        """Image=localhost/lucebox:july
        Entrypoint=/opt/lucebox-hub/server/build/dflash_server
        Exec=/m/qwen.gguf --draft /m/draft.safetensors --port 8080 --max-ctx 4096
        Mount=type=bind,src=/data/m,dst=/m,ro
        PublishPort=127.0.0.1:8001:8080
        AddDevice=nvidia.com/gpu=1""",
        {
            "engine": "lucebox",
            "draft": {"path": "/data/m/draft.safetensors"},
            "gpus": ["1"],
            "port": "8001",
            "unit": None,
        },
    ),
    "lucebox on the host's network": (
        """Image=localhost/lucebox
        Exec=/usr/local/bin/luce_server /models/a.gguf --host 10.0.0.2 --port 7770
        Network=host
        Volume=/a:/models
        AddDevice=-/dev/kfd -/dev/dri/renderD129""",
        {
            "binary": "/usr/local/bin/luce_server",
            "network": "host",
            "listen": "10.0.0.2",
            "gpus": ["1"],
            "backend": None,
        },
    ),
    "vLLM, all in PodmanArgs": (
        """PodmanArgs=podman run -d --rm --gpus all --ipc=host -p8000:8000 -v /srv/w:/models:ro,Z -e A=b \\
          docker.io/vllm/vllm-openai:latest /models/llama --served-model-name chat \\
          --lora-modules sql=/models/sql --chat-template /models/t.jinja""",
        {
            "image": {"local": "docker.io/vllm/vllm-openai:latest"},
            "model": {"path": "/srv/w/llama"},
            "adapters": {"sql": {"path": "/srv/w/sql"}},
            "files": {"/models/t.jinja": {"path": "/srv/w/t.jinja"}},
            "args": {"--chat-template": "/models/t.jinja", "--tensor-parallel-size": "1"},
            "env": {"A": "b"},
            "tuning": False,
            "unit": {"Container": {"PodmanArgs": "--ipc=host"}},
        },
    ),
    "vLLM through a shell, from a Hub snapshot": (
        f"""Image=localhost/mine
        Entrypoint=["bash", "-c"]
        Exec="exec python3 -m vllm.entrypoints.openai.api_server \\
          --model /c/models--o--n/snapshots/{"a" * 40} --seed $$S"
        Environment=S=7 HF_ENABLE_OPTIMIZATIONS=0
        Volume=/hub:/c:ro""",
        {"model": {"hub": "o/n", "revision": "a" * 40, "reuse": ["/hub"]}, "args": {"--seed": "7"}, "tuning": False},
    ),
    "SGLang": (
        """Image=docker.io/lmsysorg/sglang:latest
        Exec=python3 -m sglang.launch_server --model-path %h/w/qwen --host 0.0.0.0 --tp 2 --served-model-name q
        Volume=%h/w:%h/w:ro
        PublishPort=[::1]:30000:30000
        PublishPort=9090:9090
        AddDevice=nvidia.com/gpu=0 nvidia.com/gpu=1""",
        {
            "engine": "sglang",
            "model": {"path": "~/w/qwen"},
            "listen": "::1",
            "port": "30000",
            "args": {"--tp": "2"},
            "unit": {"Container": {"PublishPort": "9090:9090"}},
        },
    ),
    "SGLang on one AMD card, from a named volume": (
        """Image=localhost/sgl
        Exec=sglang serve --model-path=/w/m --port 8000
        Volume=weights.volume:/w:ro
        PublishPort=8000:8000
        StopTimeout=90
        AddDevice=/dev/kfd /dev/dri/by-path/pci-0000:03:00.0-render""",
        {
            "model": {"path": "~/.local/share/containers/storage/volumes/systemd-weights/_data/m"},
            "gpus": ["0000:03:00.0"],
            "stop_timeout": "90",
        },
    ),
    "llama.cpp with Vulkan": (
        f"""{LLAMA}Exec=-m /models/a.gguf -a chat -ngl 99 --seed -1 -ot a=CPU -ot b=CPU --jinja --x true
        AddDevice=/dev/dri""",
        {
            "engine": "llamacpp",
            "gpus": "all",
            "backend": "vulkan",
            "args": {"-ngl": "99", "--seed": "-1", "-ot": [["a=CPU"], ["b=CPU"]], "--jinja": True, "--x": "true"},
            "unit": None,
        },
    ),
    "llama.cpp, by variables": (
        f"{LLAMA}Environment=LLAMA_ARG_MODEL=/models/a.gguf LLAMA_ARG_CTX_SIZE=4096 LLAMA_ARG_ALIAS=gemma",
        {"model": {"path": "/srv/m/a.gguf"}, "served_name": "gemma", "env": {"LLAMA_ARG_CTX_SIZE": "4096"}},
    ),
    "llama.cpp with its model in the image": (
        f"{LLAMA}Exec=-m /opt/a.gguf --port 8080",
        {"engine": "custom", "command": ["/app/llama-server", "-m", "/opt/a.gguf", "--port", "{port}"]},
    ),
    "llama.cpp with flags of one letter, on the host's network, where its image opens every address": (
        """Image=ghcr.io/ggml-org/llama.cpp:server-cuda
        Exec=-m /m/a.gguf -c 8192 -t 8 -b 512 --api-key=
        Volume=/srv:/m:ro
        Network=host""",
        {"args": {"-c": "8192", "-t": "8", "-b": "512"}, "listen": "0.0.0.0", "port": "8080", "api_key": None},
    ),
    "llama.cpp with a quantisation's tag": (
        f"{LLAMA}Exec=-hf o/n:q8_0".replace("/srv/m:/models:ro", "/c:/root/.cache/llama.cpp"),
        {"model": {"hub": "o/n:q8_0", "reuse": ["/c"]}},
    ),
    "llama.cpp with many models, and a key": (
        f"{LLAMA}Environment=LLAMA_ARG_MODELS_DIR=/models LLAMA_API_KEY=abcdefgh",
        {"command": None, "api_key": {"env": "LLAMA_API_KEY"}, "secrets": {"LLAMA_API_KEY": {"env": "LLAMA_API_KEY"}}},
    ),
    "vLLM in a virtual environment, with a shortened flag and a download folder": (
        """Image=localhost/mine
        Exec=/opt/env/bin/python -m vllm.entrypoints.openai.api_server --model o/n --tensor-parallel 2 --download-dir /w
        Volume=/data:/w
        AddDevice=nvidia.com/gpu=all""",
        {
            "binary": "/opt/env/bin/vllm",
            "model": {"hub": "o/n", "reuse": ["/data"]},
            "args": {"--tensor-parallel": "2", "--download-dir": "/w"},
        },
    ),
    "vLLM with a relative path that reads like a Hub id, and an adapter as JSON": (
        """Image=docker.io/vllm/vllm-openai
        Exec=weights/qwen --lora-modules '{"name": "sql", "path": "/app/weights/l"}'
        WorkingDir=/app
        Volume=/data:/app/weights:ro""",
        {"model": {"path": "/data/qwen"}, "adapters": {"sql": {"path": "/data/l"}}},
    ),
    "llama.cpp from Docker Hub": (f"{LLAMA}Exec=-dr ai/gemma3", {"command": ["/app/llama-server", "-dr", "ai/gemma3"]}),
    "vLLM from ModelScope": (
        "Image=docker.io/vllm/vllm-openai\nExec=o/n\nEnvironment=VLLM_USE_MODELSCOPE=True",
        {"engine": "custom", "command": ["vllm", "serve", "o/n"]},
    ),
    "an image that is only named after vLLM": (
        "Image=localhost/my-vllm\nExec=uv run serve\nPodmanArgs=--health-cmd 'curl -f localhost'",
        {"command": ["uv", "run", "serve"], "unit": {"Container": {"HealthCmd": "curl -f localhost"}}},
    ),
    "Ollama, with a key that is part of its name": (
        """Image=docker.io/ollama/ollama:rocm
        Exec=serve
        Network=host
        Environment=OLLAMA_HOST=10.0.0.2:11500 OPENAI_API_KEY=ollama""",
        {"command": ["/bin/ollama", "serve"], "listen": "10.0.0.2", "port": "11500"},
    ),
    "another server, with a word after its port": (
        "Image=localhost/mine\nExec=serve --port 80 a.bin\nPublishPort=8080:80",
        {"port": "8080", "command": ["serve", "--port", "{port}", "a.bin"]},
    ),
    "another server, as its image runs it": (
        "Image=docker.io/ollama/ollama\nPublishPort=8000:11434",
        {"engine": "custom", "port": "11434", "unit": {"Container": {"PublishPort": "8000:11434"}}},
    ),
    "another server, with flags": (
        "Image=ghcr.io/huggingface/tgi\nExec=--model-id a/b --port 80\nPublishPort=8080:80",
        {"engine": "custom", "port": "8080", "args": {"--model-id": "a/b", "--port": "8080"}},
    ),
}


@pytest.mark.parametrize(("unit", "expected"), CASES.values(), ids=CASES)
def test_units(tmp_path, unit, expected):
    result = adopt(tmp_path, f"[Container]\n{unit}\n")

    assert {key: result.service.get(key) for key in expected} == expected
    assert not result.leftovers


@pytest.mark.parametrize(
    ("unit", "doubt"),
    [
        ("Image=localhost/vllm\nExec=o/n", "ENTRYPOINT is taken to be vllm serve"),
        ("Image=vllm/vllm-openai\nExec=o/n --tokenizer o/t", "args.tokenizer: The server downloads nothing"),
        ("Image=vllm/vllm-openai\nExec=o/n\nPublishPort=1:8000\nNetwork=proxy", "Network: Inside the container"),
        ("Image=vllm/vllm-openai\nExec=o/n\nPublishPort=1:8000\nLabel=port=8000", "Label: Inside the container"),
        ("Image=a\nExec=llama-server -hf o/n\nNetwork=host", "write 0.0.0.0"),
        ("Image=a\nExec=llama-server -hf o/n", "took the Q4_K_M one"),
        ("Image=a\nExec=llama-server -hf o/n --api-key-file /k", "Add it as `api_key`"),
    ],
)
def test_what_may_work_differently_is_pointed_out(tmp_path, unit, doubt):
    assert doubt in adopt(tmp_path, f"[Container]\n{unit}\n").doubts


def test_the_command_prints_yaml_to_stdout_and_needs_no_pyinfra():
    code = "import sys; sys.modules.update(pyinfra=None, gevent=None); from hostler.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "adopt", HANDWRITTEN / "qwen.container"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("rootful: true\nservices:\n")
    assert "To check:" in done.stderr and "Not carried over:" in done.stderr
