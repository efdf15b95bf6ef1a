"""SGLang's own parser and checks, with real torch and transformers and no kernels. It serves nothing.

With no `--device`, it ends early with its own "No accelerator". With one, every check of its arguments runs.
"""

from pathlib import Path

from lab.cache import cached
from lab.machine import write_tree
from lab.real_engines import roots, vllm

REQUIREMENTS = Path(__file__).with_name("sglang-requirements.txt")
STANDINS = Path(__file__).with_name("sglang_standins.py")
PACKAGES = ["python3", "libstdc++6", *roots.TOOLS]
# The real one imports the kernels. It too checks the arguments before it starts a worker.
SERVER = '''\
"""A stand-in for SGLang's HTTP server."""


def launch_server(server_args):
    server_args.check_server_args()
    raise RuntimeError("No CUDA GPUs are available")
'''
SLIM = f"cd /{vllm.SITE}; rm -r bin torch/test torch/include sglang/test; rm -f torch/bin/test_* torch/bin/protoc*"
# Compiles the modules in use, which every new container would otherwise do again.
WARM_UP = "import sglang.launch_server, sglang.srt.arg_groups.pipeline, sglang.srt.configs.model_config"


def root():
    files = {
        "lab_standins.py": STANDINS.read_text(),
        "lab_standins.pth": "import lab_standins\n",
        "sglang/srt/entrypoints/http_server.py": SERVER,
    }

    def fill(folder):
        roots.unpack(folder, vllm.SUITE, PACKAGES)
        vllm.install_wheels(folder / vllm.SITE, REQUIREMENTS)
        write_tree(folder / vllm.SITE, files)
        write_tree(folder, {"etc/passwd": "root:x:0:0::/root:/bin/sh\n"})
        vllm.run_inside(folder, "sh", "-ec", SLIM)
        vllm.run_inside(folder, "python3", "-c", WARM_UP)

    return cached("sglang", [vllm.SUITE, PACKAGES, REQUIREMENTS.read_text(), files, SLIM, WARM_UP], fill)


def archive():
    return roots.archive(root())
