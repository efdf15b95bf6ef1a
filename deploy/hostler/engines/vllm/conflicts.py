"""Settings that vLLM's parser accepts, and that fail once it starts."""

import math
from collections.abc import Iterator

from ..api import attention_heads
from ..api.decisions import verdicts_of
from ..api.flag_lookup import FlagLookup
from ..api.launch_facts import LaunchFacts
from ..api.verdicts import Rule, Verdict
from . import tuning
from .spellings import DATA, PIPELINE, PREFILL, TENSOR, among
from .user_flags import flags_of

TUNING = Rule("vllm-tuning", "What each feature of `tuning` does here. A warning if one was asked for and is not used.")
ALLOCATOR = Rule("vllm-allocator", "Expandable segments are set beside a KV connector.")
GPUS = Rule("vllm-parallel-gpus", "The parallel sizes need more GPUs than the service has.")
HEADS = Rule("vllm-parallel-heads", "The model's attention heads cannot be split by the tensor-parallel size.")

# The number of ranks is the product of these.
SPLITS = (TENSOR, PIPELINE, DATA, PREFILL)
_OTHER_HOSTS = ("--nnodes", "--data-parallel-size-local", "--data-parallel-rank", "--config")
_OTHER_LAUNCHERS = ("--distributed-executor-backend", "--data-parallel-backend")


def rules(facts: LaunchFacts) -> Iterator[Verdict]:
    flags = flags_of(facts.launch)
    yield from verdicts_of(tuning.decide(facts.launch), TUNING)
    yield from _allocator(facts, flags)
    yield from _gpus(facts, flags)
    yield from _heads(facts, flags)


def _allocator(facts: LaunchFacts, flags: FlagLookup) -> Iterator[Verdict]:
    variable, connector = tuning.expanding(facts.env), tuning.own_connector(flags)
    own_allocator = "--enable-cumem-allocator"
    if not (variable and connector) or flags.value(own_allocator) or flags.value("--enable-sleep-mode"):
        return
    answer = facts.launch.answer
    # A vLLM from before that flag may start, and is no safer for it.
    older = answer and answer.get("listing") == "parser" and own_allocator not in answer["flags"]
    say = ALLOCATOR.refuse if variable == tuning.ALLOCATOR and not older else ALLOCATOR.warn
    evidence = f"{variable} turns on expandable segments, which move memory that {connector} has pinned."
    yield say(evidence, "Remove one of the two.", ("env", variable))


def _gpus(facts: LaunchFacts, flags: FlagLookup) -> Iterator[Verdict]:
    elsewhere = (
        facts.launch.node
        or flags.flag(*_OTHER_HOSTS)
        or any(flags.value(flag) not in (None, "mp", "uni") for flag in _OTHER_LAUNCHERS)
    )
    sizes = {flag: size for flag in SPLITS if (size := flags.size(flag)) > 1}
    needed, present = math.prod(sizes.values()), len(facts.launch.gpus)
    if present and needed > present and not elsewhere:
        asked = " with ".join(f"{flag} {size}" for flag, size in sizes.items())
        evidence = f"{asked} needs {needed} GPUs, and the service has {present}."
        yield GPUS.refuse(evidence, "Lower it, or give the service more in `gpus`.", ("args", flags.flag(*sizes) or ""))


def _heads(facts: LaunchFacts, flags: FlagLookup) -> Iterator[Verdict]:
    size = among(facts.args, facts.launch.answer).size(TENSOR)
    if facts.model and (uneven := attention_heads.uneven(shape := facts.model["shape"], size)):
        # vLLM checks the attention heads itself, and leaves the KV heads to each model's code.
        is_sure = shape.get("heads", 0) % size and not flags.flag("--hf-overrides")
        evidence, key = f"The model's {uneven} cannot be split {size} ways.", ("args", flags.flag(TENSOR) or TENSOR)
        yield (HEADS.refuse if is_sure else HEADS.warn)(evidence, attention_heads.remedy(shape, size), key)
