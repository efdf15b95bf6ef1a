"""lucebox reads its flags in order and stops at the first that it does not know. So one is put after the real ones."""

import re
from collections.abc import Sequence

from ..api.rehearsal import Judgement, Rehearsal, Scene

# If the last real flag lacks its value, it takes the first of these, and the second ends the program.
_END, _SPARE = "--hostler-end", "--hostler-spare"
_SCRIPT = f"""\
"$@" {_END} {_SPARE} --help 2>&1 | while read -r line; do
    case $line in [Uu]sage:*) break ;; esac
    printf '%s\\n' "$line"
done"""
_COMPLAINT = re.compile(r"(\[server\] )?(unknown |bad |invalid |--\w)")


class Lucebox(Rehearsal):
    lists_all_flags = False
    reads = ("--prefill-drafter", "--chat-template-file")

    def script(self, scene: Scene) -> str:
        return _SCRIPT

    def judge(self, lines: Sequence[str], scene: Scene) -> Judgement:
        last = lines[-1] if lines else ""
        if last.endswith(f"unknown option: {_END}"):
            return Judgement("accepts")
        if _END in last or _SPARE in last:
            return Judgement("rejects", f"{scene.facts.rows[-1][0]} takes the next word as its value, and has none")
        return Judgement("rejects" if _COMPLAINT.match(last) else "unsure", last.removeprefix("[server] "))


REHEARSAL = Lucebox()
