"""SGLang's own preflight rules, other than HiCache's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...shared import tree_urls
from ..api import attention_heads
from ..api.decisions import verdicts_of
from ..api.verdicts import Rule, Verdict
from . import layout, tuning
from .spellings import ALGORITHM, SPLITS, TP_SIZE, among, flags_of

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

CHECKOUT = Rule("sglang-checkout", "SGLang's build file clones its own source, and ignores the pin or the patches.")
FLAVOUR = Rule("sglang-gpu-stage", "SGLang's ROCm build file has no stage for this GPU.")
RANKS = Rule("sglang-ranks", "SGLang is split into more ranks than it has GPUs.")
HEADS = Rule("sglang-heads", "The model's attention heads cannot be split by the tensor-parallel size.")
DRAFT = Rule("sglang-draft", "The speculative algorithm does not suit the draft or the adapters.")
KEY = Rule("sglang-key-logged", "This SGLang prints its API key in its log.")
TUNING = Rule("sglang-tuning", "What each key under `tuning` does for SGLang, and why.")


def of(facts: "LaunchFacts") -> Iterator[Verdict]:
    yield from verdicts_of(tuning.decide(facts.launch), TUNING)
    yield from _build(facts)
    yield from _draft(facts)
    yield from _split(facts)
    features = facts.launch.answer.get("features") if facts.launch.answer else None
    is_quiet = str(flags_of(facts.launch).value("--log-level")).lower() in ("warning", "error", "critical")
    if facts.service.api_key and features is not None and "redaction" not in features and not is_quiet:
        evidence = f"{facts.engine_label} logs its arguments as they are, so the journal will hold the key."
        yield KEY.warn(evidence, "Pin a newer SGLang, or set `log-level: warning` in `args`.", ("api_key",))


def _split(facts: "LaunchFacts") -> Iterator[Verdict]:
    flags = among(facts.args, facts.launch.answer)
    gpus, ranks, size = len(facts.launch.gpus), layout.ranks(facts.launch), flags.size(TP_SIZE)
    if 0 < gpus < ranks:
        flag = flags.flag(*(name for name in SPLITS if flags.size(name) > 1)) or TP_SIZE
        evidence = f"SGLang would start {ranks} ranks here, each on its own GPU, and the service has {gpus}."
        yield RANKS.refuse(evidence, f"Lower {flag}, or remove it to span the chosen GPUs.", ("args", flag))
    # With these, attention has fewer ranks than the rest. On the CPU, SGLang pads the heads.
    is_plain = gpus and not flags.any_on("--enable-dp-attention", "--attn-dp-size", "--attn-cp-size")
    if is_plain and facts.model and (uneven := attention_heads.uneven(shape := facts.model["shape"], size)):
        evidence = f"The model's {uneven} cannot be split {size} ways, and most models' code then stops."
        yield HEADS.warn(evidence, attention_heads.remedy(shape, size), ("args", flags.flag(TP_SIZE) or TP_SIZE))


def _build(facts: "LaunchFacts") -> Iterator[Verdict]:
    if not (facts.build and facts.source):
        return
    file, declared = facts.source["file"], facts.source["arguments"]
    stages = [stage["name"] for stage in facts.source["stages"]]
    passed = {**facts.build["default_args"], **facts.build["build_args"]}
    values = {name: passed.get(name, default) for name, default in declared.items()}
    told = [values[name] for name in ("SGL_BRANCH", "VER_SGLANG") if name in values]
    if values.get("BRANCH_TYPE") != "local" and (told or "BRANCH_TYPE" in values):
        if tree_urls.is_one(facts.build["git"]):
            fix = "Push it to a fork and name that in `git`, or build with BRANCH_TYPE=local where it exists."
            yield CHECKOUT.refuse(f"{file} clones SGLang itself, so it cannot build a working tree.", fix, ("image",))
        elif facts.build["patches"]:
            fix = "Commit them to a fork and name that in `git`, or build with BRANCH_TYPE=local where it exists."
            yield CHECKOUT.refuse(f"{file} clones SGLang itself, so the patches would be lost.", fix, ("image",))
        elif facts.build["commit"] not in told:
            evidence = f"{file} clones SGLang itself, and not at the pinned commit."
            yield CHECKOUT.warn(evidence, "Leave BRANCH_TYPE and the branch out of `build_args`.", ("image",))
    flavours = [stage for stage in stages if stage.startswith("gfx")]
    if flavours and "GPU_ARCH" in values and values["GPU_ARCH"] not in stages:
        evidence = f"{file} starts from the stage that GPU_ARCH names, and has none called {values['GPU_ARCH']}."
        fix = f"If one of these suits the GPU, set GPU_ARCH to it in `build_args`: {', '.join(flavours)}."
        yield FLAVOUR.refuse(evidence, fix, ("image",))


def _draft(facts: "LaunchFacts") -> Iterator[Verdict]:
    if str(among(facts.args, facts.launch.answer).value(ALGORITHM)).upper() != "STANDALONE":
        return
    draft = facts.models.get(("draft",))
    name = (draft["architecture"] if draft else None) or ""
    if "eagle" in name.lower() or "dflash" in name.lower():
        evidence = f"The draft is a {name}, and STANDALONE takes it for a whole model."
        yield DRAFT.warn(evidence, "Set `speculative-algorithm` to EAGLE, EAGLE3 or DFLASH in `args`.", ("draft",))
    elif facts.service.adapters:
        evidence = "SGLang 1.0 refuses adapters beside the STANDALONE algorithm."
        yield DRAFT.warn(evidence, "Use an EAGLE draft, or remove `draft` or `adapters`.", ("draft",))
