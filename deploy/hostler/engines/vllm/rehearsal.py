"""vLLM's real command runs through its parser, its config and its tokenizer, and is ended before its workers start."""

from typing import ClassVar

from ...shared.sizes import GIB
from ..api.rehearsal import Rehearsal, Scene, python_words

_SCRIPT = """
import runpy
import sys

# With -c, the working folder comes first, and vLLM's images may have a source tree there.
sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(sys.argv[1])


def start():
    from vllm import platforms

    # A GPU image with no GPU has no platform, and without one the parser cannot work out its defaults.
    if not getattr(platforms.current_platform, "device_type", None):
        if not LACKS_GPUS:
            conclude("unsure", "It finds no platform to run on.")
        from vllm.platforms.cpu import CpuPlatform

        platforms.current_platform = CpuPlatform()
    from vllm.engine.arg_utils import EngineArgs

    platform, create = platforms.current_platform, EngineArgs.create_engine_config
    adjust = platform.check_and_update_config

    def check_and_update_config(config):
        if LACKS_GPUS:
            DOUBTS.append("from here on, the config is that of the CPU")
        return adjust(config)

    def create_engine_config(*words, **more):
        config = create(*words, **more)
        parallel = config.parallel_config
        # These start their workers in ways of their own, or wait for other hosts first.
        backends = (parallel.distributed_executor_backend, getattr(parallel, "data_parallel_backend", "mp"))
        if set(backends) - {"mp", "uni"} or parallel.data_parallel_size > 1 or getattr(parallel, "nnodes", 1) > 1:
            conclude("accepts")
        return config

    replace(platform, "check_and_update_config", check_and_update_config)
    replace(EngineArgs, "create_engine_config", create_engine_config)
    runpy.run_path(sys.argv[0], run_name="__main__")


rehearse(start)
"""
_MODELS = ("--speculative-config.model", "-sc.model", "--speculative-model", "--spec-model")


class Vllm(Rehearsal):
    # It takes 25 s on an idle host, and runs beside a busy server.
    seconds = 300
    memory = 6 * GIB
    fetches: ClassVar = {**dict.fromkeys(_MODELS, "draft"), "--tokenizer": "files", "--hf-config-path": "files"}
    reads = (*fetches, "--config", "--chat-template")

    def script(self, scene: Scene) -> str:
        return f"""\
program=$(command -v "$1") && shift && read -r first <"$program"
case $first in
'#!'*python*) ${{first#??}} {python_words(_SCRIPT, scene)} "$program" "$@" ;;
*) echo "$program is no Python program, so it cannot be ended before it loads." ;;
esac"""


REHEARSAL = Vllm()
