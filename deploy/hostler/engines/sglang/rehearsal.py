"""SGLang parses its command line and checks its settings, as its launcher does before it starts anything."""

from typing import ClassVar

from ...shared.sizes import GIB
from ..api.rehearsal import Rehearsal, Scene, python_words

_SCRIPT = """
import sys


def start():
    from sglang.srt import server_args

    if LACKS_GPUS:
        DOUBTS.append("past its parser, nearly every default follows from the GPU")
    server_args.prepare_server_args(sys.argv[1:]).check_server_args()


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
