"""SGLang parses its command line and checks its settings, in the steps that its launcher takes.

The launcher itself is not run, since the first thing that it does may be to read the weights into the page cache.
"""

from typing import ClassVar

from ...shared.sizes import GIB
from ..api.rehearsal import Rehearsal, Scene, python_words

_SCRIPT = """
import importlib.util
import sys


def start():
    from sglang.srt import server_args

    if importlib.util.find_spec("sglang.srt.plugins"):
        importlib.import_module("sglang.srt.plugins").load_plugins()
    if LACKS_GPUS:
        DOUBTS.append("past its parser, nearly every default follows from the GPU")
    settings = server_args.prepare_server_args(sys.argv[1:])
    # Before 1.0, they were resolved as they were made.
    if hasattr(settings, "resolve_once"):
        settings.resolve_once()
    settings.check_server_args()


rehearse(start)
"""


class Sglang(Rehearsal):
    seconds = 300
    memory = 6 * GIB
    fetches: ClassVar = {"--tokenizer-path": "files"}
    reads = (*fetches, "--config", "--chat-template")

    def script(self, scene: Scene) -> str:
        # The interpreter's next two words start the launcher.
        return f'python=$1 && shift 3 && "$python" {python_words(_SCRIPT, scene)} "$@"'


REHEARSAL = Sglang()
