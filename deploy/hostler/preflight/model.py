"""Whether the files of the model, the draft and the adapters are whole, and in a form that the engine loads."""

from collections.abc import Iterator

from ..engines.api.verdicts import Rule, Verdict
from ..release.mounts import Key
from ..shared.sizes import amount
from ..shared.types.models import ModelFacts
from . import model_flags
from .candidate import Candidate

MODEL = Rule("model", "What the model is, from its headers.")
POINTER = Rule("model-lfs-pointer", "A file is a Git LFS pointer, not the content.")
CUT = Rule("model-cut", "A file is shorter than its header says.")
MISSING = Rule("model-missing-file", "A shard, a part of a split GGUF or a module is not there.")
LINK = Rule("model-link", "A link leads out of the folder that the container sees.")
MALFORMED = Rule("model-malformed", "A header or a config file cannot be parsed.")
FORMAT = Rule("model-format", "The engine cannot load this format.")
ROPE = Rule("model-rope", "The model's rope settings contradict each other.")
VERIFIER = Rule("model-verifier", "A speculators draft is not paired with the model that it drafts for.")

_ANEW = "Fetch or copy it again."
_FORMATS = {
    "huggingface": "a Hugging Face checkpoint",
    "mistral": "a checkpoint in Mistral's format",
    "gguf": "a GGUF",
    "adapter": "an adapter",
    "unknown": "in no format that Hostler knows",
}
_WANTED = {"gguf": "a GGUF file", "folder": "a folder with config.json or params.json"}


def rules(candidate: Candidate) -> Iterator[Verdict]:
    for key, facts in candidate.models.items():
        if facts is None:
            yield MODEL.unknown(f"The {_name(key)} has not been read.")
            continue
        for kind, detail in facts["defects"]:
            yield from _defect(candidate, key, kind, f"In the {_name(key)}, {detail}.")
        if facts["format"] != "unknown":
            yield MODEL.inform(_description(key, facts))
        # A file that could not be read is in no format, and that needs no second finding.
        if candidate.engine.weights != "any" and not (facts["format"] == "unknown" and facts["defects"]):
            yield from _adapter(candidate, key, facts) if key[0] == "adapters" else _format(candidate, key, facts)
    if candidate.model and candidate.engine.binaries:
        yield from _verifier(candidate, candidate.model)
        yield from _loadable(candidate, candidate.model)
        yield from model_flags.rules(candidate, candidate.model)


def _name(key: Key) -> str:
    return f"adapter {key[1]}" if key[0] == "adapters" else key[0]


def _defect(candidate: Candidate, key: Key, kind: str, evidence: str) -> Iterator[Verdict]:
    flags = candidate.engine.model_flags
    if kind == "pointer":
        yield POINTER.refuse(evidence, "Run `git lfs pull` in its repository, or use `hub`.", key)
    elif kind == "cut":
        yield CUT.refuse(evidence, _ANEW, key)
    elif kind == "missing":
        yield MISSING.refuse(
            evidence, "Put every file there under its own name, and check `include` and `exclude`.", key
        )
    elif kind == "link":
        # A volume of the user's own may put the link's target where it is looked for.
        say = LINK.warn if {"Volume", "Mount"} & set(candidate.service.unit.get("Container", {})) else LINK.refuse
        yield say(
            evidence,
            "Set `path` to a folder that holds both ends and `file` to the model in it, or copy it with `cp -L`.",
            key,
        )
    elif kind == "unread":
        yield MALFORMED.unknown(evidence)
    elif not candidate.engine.binaries:
        return
    elif kind == "malformed":
        yield MALFORMED.refuse(evidence, _ANEW, key)
    elif kind == "module":
        yield MISSING.warn(evidence, "Add that folder: without it the embeddings are not the model's.", key)
    elif kind == "no-weights" and not candidate.value(*flags.load_format, *flags.flag_file):
        yield MISSING.refuse(evidence, "Add the weights, and check `include` and `exclude`.", key)
    elif kind == "rope":
        say = (
            ROPE.refuse
            if candidate.engine.rejects_rope_conflicts and not model_flags.overrides_config(candidate)
            else ROPE.warn
        )
        yield say(evidence, "Correct config.json, or pin a revision that is right.", key)


def _format(candidate: Candidate, key: Key, facts: ModelFacts) -> Iterator[Verdict]:
    found, weights = facts["format"], candidate.engine.weights
    if found in (("gguf",) if weights == "gguf" else ("huggingface", "mistral")):
        return
    if key == ("draft",) and candidate.engine.loads_any_draft:
        return
    evidence = f"The {key[0]} is {_FORMATS[found]}, and {candidate.engine.name} loads {_WANTED[weights]}."
    if found == "adapter":
        yield FORMAT.refuse(evidence, "Move it to `adapters`, and name the model that it was trained on here.", key)
    elif found == "gguf":
        yield FORMAT.warn(evidence, "Only some versions load a GGUF. Use the original checkpoint, or llamacpp.", key)
    elif weights == "gguf":
        yield FORMAT.refuse(evidence, "Choose a GGUF, and name it with `file` if it is in a folder.", key)
    else:
        say = FORMAT.warn if candidate.value(*candidate.engine.model_flags.other_config) else FORMAT.refuse
        yield say(evidence, "Name the checkpoint's whole folder or repo.", key)


def _loadable(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    load_format = candidate.engine.model_flags.load_format
    if model["format"] == "gguf" and model["architecture"] == "clip":
        evidence = "The model is a multimodal projector (mmproj), which has no language model in it."
        yield FORMAT.refuse(evidence, "Name the model's own GGUF in `file`. Its projector comes with it.", ("model",))
    elif (
        model["format"] == "huggingface"
        and candidate.value(*load_format) == "mistral"
        and not model.get("consolidated")
    ):
        evidence = f"{load_format[0]} mistral reads consolidated*.safetensors, which are not among the model's files."
        fix = "Remove the flag. If a repo has both formats, `exclude: ['model*']` stages Mistral's."
        yield FORMAT.refuse(evidence, fix, ("args", load_format[0]))


def _adapter(candidate: Candidate, key: Key, facts: ModelFacts) -> Iterator[Verdict]:
    name, base = _name(key), candidate.model and candidate.model["architecture"]
    wanted, fix = (
        ("gguf", "Convert it to GGUF.") if candidate.engine.weights == "gguf" else ("peft", "Name a PEFT folder.")
    )
    if facts.get("adapter_format") == wanted:
        if base and facts["architecture"] not in (None, base):
            evidence = f"The {name} is for the architecture {facts['architecture']}, and the model's is {base}."
            yield FORMAT.refuse(evidence, "Use an adapter that was trained on this model.", key)
    elif facts["format"] == wanted:
        yield FORMAT.warn(f"The {name} is a GGUF that is not marked as an adapter.", "Check that it is one.", key)
    else:
        found = (
            f"a {facts['adapter_format'].upper()} adapter" if "adapter_format" in facts else _FORMATS[facts["format"]]
        )
        yield FORMAT.refuse(
            f"The {name} is {found}, which {candidate.engine.name} cannot load as an adapter.", fix, key
        )


def _verifier(candidate: Candidate, model: ModelFacts) -> Iterator[Verdict]:
    # A verifier that is a path may be mounted through `files`.
    if model["verifier"] and not model["verifier"].startswith("/"):
        evidence = f"The model is a speculators draft for {model['verifier']}, which the server cannot download."
        yield VERIFIER.refuse(evidence, f"Move it to `draft`, and set `model` to {model['verifier']}.", ("model",))
    draft, served = candidate.models.get(("draft",)), candidate.service.model and candidate.service.model.repo
    verifier = draft["verifier"] if draft else None
    # Quantised copies keep the name and add to it.
    if verifier and served and verifier.rpartition("/")[2].casefold() not in served.casefold():
        evidence = f"The draft was trained for {verifier}, and the model is {served}."
        yield VERIFIER.warn(evidence, "Use a draft that was trained for this model.", ("draft",))


def _description(key: Key, facts: ModelFacts) -> str:
    kind = facts["kind"] if key == ("model",) else None
    experts = f" ({amount(facts['expert_bytes'])} of it experts)" if facts["expert_bytes"] else ""
    context = facts.get("trained_context", facts["context_length"])
    details = [
        facts["architecture"],
        "chat with reasoning" if kind == "chat" and facts["reasons"] else kind,
        facts["quantisation"] or facts["dtype"],
        amount(facts["weight_bytes"]) + experts,
        context and f"a context of {context} tokens",
    ]
    return f"The {_name(key)} is {_FORMATS[facts['format']]}: {', '.join(str(each) for each in details if each)}."
