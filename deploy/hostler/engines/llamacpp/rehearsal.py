"""llama.cpp parses its command line, and then builds the model and its context with no memory behind them.

That second pass is the one behind its `--fit`. It reads only the headers, and the server is ended after it.
"""

import re
from collections.abc import Sequence

from ...shared.rehearsal_terms import MARK
from ..api.rehearsal import Judgement, Rehearsal, Scene

_PARSED, _FITTED = f"{MARK}parsed", f"{MARK}fitted"
# Its parser looks up the devices that these name, and connects to the servers.
_LEAVE_OUT_DEVICES = """\
unset LLAMA_ARG_DEVICE LLAMA_ARG_OVERRIDE_TENSOR LLAMA_ARG_RPC
is_value=
for word; do
    shift
    case $is_value$word in
    -dev | -devd | -mmdev | --device* | --*[-_]device | -ot | -otd | --*override[-_]tensor* | --rpc) is_value=yes ;;
    "$word") set -- "$@" "$word" ;;
    *) is_value= ;;
    esac
done
"""
# It acts on --help only after it has read all the rest.
_PARSE = f"""\
program=$1 && shift
"$program" --help "$@" 2>&1 >/dev/null || return
echo {_PARSED}
"""
# It would load the weights next. With this little address space, it could not even map large ones.
_FIT = f"""\
for word; do
    shift
    case $word in --log[-_]disable | --log[-_]jsonl) ;; *) set -- "$@" "$word" ;; esac
done
ulimit -v {16 << 20} || return
export MALLOC_ARENA_MAX=2 OPENBLAS_NUM_THREADS=1
/bin/sh -c 'echo $$; exec "$@"' sh "$program" "$@" --host 127.0.0.1 --fit on -lv 4 --log-colors off 2>&1 | {{
    read -r pid
    while read -r line; do
        case $line in
        *'fitting params to free memory took'*) echo {_FITTED} && break ;;
        *'(mmap = true'* | *'warming up'* | *'listening on'*) break ;;
        *' E '* | *error* | *llama_init_from_model:*) printf '%s\\n' "$line" ;;
        esac
    done
    kill -9 "$pid"
}} 2>/dev/null"""
_COMPLAINT = re.compile(r"error(: | while handling )")
_FIT_FAILED = "encountered an error while trying to fit"
_REASON = re.compile(r"(?:llama_init_from_model: (?:failed to initialize the context: )?|error loading model: )(.+)")


class LlamaCpp(Rehearsal):
    reads = ("--mmproj", "-mm", "LLAMA_ARG_MMPROJ", "--lora-scaled", "--control-vector", "--control-vector-scaled")

    def script(self, scene: Scene) -> str:
        facts = scene.facts
        has_devices = scene.lacks_gpus or facts.value("--rpc") or "LLAMA_ARG_RPC" in facts.env
        return (_LEAVE_OUT_DEVICES if has_devices else "") + _PARSE + (_FIT if _fits(scene) else "")

    def judge(self, lines: Sequence[str], scene: Scene) -> Judgement:
        if _PARSED not in lines:
            complaint = next(filter(_COMPLAINT.match, lines), None)
            return Judgement("rejects", complaint.removeprefix("error: ")) if complaint else super().judge(lines, scene)
        failed = next((at for at, line in enumerate(lines) if _FIT_FAILED in line), None)
        if failed is None:
            return Judgement("accepts") if _FITTED in lines or not _fits(scene) else super().judge(lines, scene)
        reasons = [found[1] for found in map(_REASON.search, lines[:failed]) if found]
        return Judgement("rejects", reasons[-1]) if reasons else Judgement("unsure", lines[failed])


def _fits(scene: Scene) -> bool:
    """With no model it is a router, which loads nothing at start."""
    launch = scene.facts.launch
    return bool(launch.model and launch.answer and "--fit" in launch.answer["flags"] and not scene.lacks_files)


REHEARSAL = LlamaCpp()
