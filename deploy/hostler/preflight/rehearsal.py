"""What a rehearsal shows. Whatever it may have caused itself is unknown, and no refusal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..config.problems import KeyPath, did_you_mean
from ..engines.api.options import Options
from ..engines.api.rehearsal import Judgement, Scene
from ..engines.api.verdicts import Rule, Verdict
from ..release import fact_keys
from ..shared import excerpts
from ..shared.rehearsal_terms import MARK, PLACEHOLDER
from ..shared.types.rehearsals import HeldRehearsal, RehearsalReport
from . import causes, named_files, places, rehearsal_order
from .candidate import Candidate, Staging
from .rehearsal_order import MISSING, REACHED

HELD = Rule("rehearsal", "The launch has not been rehearsed to the end. With this id in `ignore`, none is held.")
CONTAINER = Rule("container-rejected", "podman does not accept the container, with its mounts and options.")
REJECTED = Rule("launch-rejected", "The engine's own parser or config checks reject the command line or a variable.")
PATH = Rule("flag-path", "A flag names a path that the container does not have.")

_MOST_CHARACTERS = 500
# Words for what no rehearsal has: a network, writable mounts, the secrets, and all the memory that it likes.
_OF_LIMITS = re.compile(
    r"Read-only file system|Permission denied|No space left|Resource temporarily|alloc\b|allocat(e|ion|ing)|mmap"
    rf"|out of memory|unreachable|Connection|name resolution|Name or service|failed to be inspected|{PLACEHOLDER}",
    re.IGNORECASE,
)
# Words for a GPU, and for what engines work out from one.
_OF_GPUS = re.compile(
    r"device|gpu|cuda|rocm|\bhip|vulkan|nvml|\bcpu\b|backend|buffer|platform|accelerator|triton|kernel"
    r"|dtype|batched_tokens|num_seqs|block.size",
    re.IGNORECASE,
)
# These only quote: a flag, a variable, and a flag's choices, unless they are those of a host with no GPU.
_NAMES = re.compile(r"(?<![\w-])(--?[A-Za-z][\w.-]*|LLAMA_ARG_\w+)|\(choo?se from (?!.*\bcpu\b).*")
_TRUTHS = ("true", "false", "yes", "no", "on", "off")


def rules(candidate: Candidate) -> Iterator[Verdict]:
    held = _held(candidate)
    if held is None:
        if candidate.staging is None and candidate.image is None:
            yield HELD.unknown("The launch is rehearsed once its image is on the host.")
        return
    found = _verdicts(candidate, held["report"])
    for verdict in found:
        if verdict.level == "refuse" and not held["is_from_this_run"] and not _is_settled(candidate, found):
            # It may have been mended since, so it must not keep an apply from looking again.
            yield replace(verdict, level="warn", evidence=f"When it was last rehearsed: {verdict.evidence}")
        else:
            yield verdict


def is_due(candidate: Candidate) -> bool:
    if candidate.staging is None or HELD.id in candidate.service.ignore:
        return False
    held = _held(candidate)
    return not (held and (held["is_from_this_run"] or _is_settled(candidate, _verdicts(candidate, held["report"]))))


def has_left_open(candidate: Candidate) -> bool:
    """Whether the engine was to give its verdict, and has not."""
    held, staging = _held(candidate), candidate.staging
    if not (held and staging):
        return HELD.id in candidate.service.ignore
    return _judge(candidate, staging, held["report"]["lines"]).stance == "unsure"


def _held(candidate: Candidate) -> HeldRehearsal | None:
    held: HeldRehearsal | None = candidate.snapshot["preflight_facts"].get(fact_keys.rehearsal_key(candidate.name))
    if not (held and candidate.staging) or HELD.id in candidate.service.ignore:
        return None
    return held if held["of"] == rehearsal_order.name(candidate, candidate.staging) else None


def _is_settled(candidate: Candidate, found: Sequence[Verdict]) -> bool:
    """Whether the same rehearsal must end the same way. The host, and files that are not Hostler's, can change."""
    assert candidate.staging
    names_a_path = any("/" in each.evidence.removeprefix(candidate.engine_label) for each in found)
    names_own_file = names_a_path and candidate.staging.wanted.release["paths"]
    return not (candidate.service.unit or names_own_file or any(each.id in (HELD.id, CONTAINER.id) for each in found))


def _verdicts(candidate: Candidate, report: RehearsalReport) -> list[Verdict]:
    staging, lines = candidate.staging, report["lines"]
    assert staging
    if report["ending"] == "none":
        return [HELD.unknown(f"The launch could not be rehearsed. {' '.join(lines)}")]
    if report["ending"] == "podman":
        return [_of_podman(candidate, lines[-1])]
    if not rehearsal_order.is_understood(staging):
        is_gateway = "gateway" in staging.wanted.release
        return [] if is_gateway else [HELD.unknown("The entrypoint's template ends otherwise, so it was not run.")]
    if REACHED not in lines:
        return [_of_entrypoint(candidate, staging, lines[-1] if lines else "")]
    found = list(_of_paths(candidate, lines))
    if not any(each.level == "refuse" for each in found):
        found += _of_engine(candidate, _judge(candidate, staging, lines))
    if not (found or staging.has_files):
        found.append(HELD.unknown("The paths and the engine's config are checked once the files are staged."))
    return found


def _of_podman(candidate: Candidate, words: str) -> Verdict:
    if _OF_LIMITS.search(words.replace("permission denied", "")) or re.search(r"not known|locked|timed out", words):
        return HELD.unknown(f"podman could not hold the rehearsal: {_quote(words)}")
    key = places.in_unit(candidate.service, words)
    fix = "Correct it under `unit`, or provide what it names." if key else "Put that right on the host."
    return CONTAINER.refuse(f"podman rejects the container: {_quote(words)}", f"{fix} {_waiver(CONTAINER)}", key)


def _of_entrypoint(candidate: Candidate, staging: Staging, words: str) -> Verdict:
    lacking = re.fullmatch(r"\S+: the (binary|model|draft)( model)? (.*) is missing", words)
    if not (lacking and staging.has_files) or rehearsal_order.expects_more(candidate):
        return HELD.unknown(f"The entrypoint ended early in the rehearsal: {_quote(words)}")
    key = "command" if lacking[1] == "binary" and candidate.service.command else lacking[1]
    return PATH.refuse(f"The container has no {lacking[3]}.", f"Correct `{key}`. {_waiver(PATH)}", (key,))


def _of_paths(candidate: Candidate, lines: Sequence[str]) -> Iterator[Verdict]:
    for number, named in enumerate(named_files.paths(candidate)):
        if f"{MISSING}{number}" in lines:
            is_sure = named.is_needed and not rehearsal_order.expects_more(candidate)
            yield (PATH.refuse if is_sure else PATH.warn)(
                f"{named.flag} names {named.path}, which the container does not have.",
                f"Correct the path, or mount the file with `files`. {_waiver(PATH)}",
                named_files.place(candidate, named.flag, named.path),
            )


def _judge(candidate: Candidate, staging: Staging, lines: Sequence[str]) -> Judgement:
    scene, rehearsal = rehearsal_order.scene(candidate, staging), candidate.engine.rehearsal
    if rehearsal.script(scene) is None:
        return Judgement("accepts")
    judged = rehearsal.judge([line for line in lines if line and not line.startswith((REACHED, MISSING))], scene)
    is_doubted = judged.stance != "accepts" and _may_be_of_rehearsal(candidate, staging, scene, judged)
    return replace(judged, stance="unsure") if is_doubted else judged


def _may_be_of_rehearsal(candidate: Candidate, staging: Staging, scene: Scene, judged: Judgement) -> bool:
    words = judged.words
    if (scene.lacks_files or rehearsal_order.expects_more(candidate)) and (
        judged.stance == "downloads" or "/" in words
    ):
        return True
    if judged.stance == "downloads":
        return False
    secrets = re.findall(r"(?m)^Secret=.*target=(\w+)", staging.wanted.release["unit"])
    plain = _NAMES.sub("", words)
    return bool(
        any(name in words for name in secrets)
        or _OF_LIMITS.search(plain)
        or (scene.lacks_gpus and _OF_GPUS.search(plain))
    )


def _of_engine(candidate: Candidate, judged: Judgement) -> Iterator[Verdict]:
    label, key = candidate.engine_label, places.in_launch(candidate.service, judged.words)
    if judged.stance == "unsure":
        said = f": {_quote(judged.words)}" if judged.words and not judged.words.startswith(MARK) else "."
        yield HELD.unknown(f"With no GPU and no network, {label} gave no verdict that holds for a real start{said}")
    elif judged.stance == "downloads":
        evidence = f"{label} looks for something on the Hub: {_quote(judged.words)}"
        yield named_files.download(candidate, evidence, "Stage it with `draft` or `files`, and name its path.", key)
    elif judged.stance == "rejects":
        fix = f"{_fix(candidate, key, judged.words)} {_waiver(REJECTED)}"
        yield REJECTED.refuse(f"{label} rejects the launch: {_quote(judged.words)}", fix, key or ("args",))


def _fix(candidate: Candidate, key: KeyPath, words: str) -> str:
    answer, flag = candidate.launch.answer, str(key[1]) if key[:1] == ("args",) else None
    value = candidate.service.args.get(flag or "")
    options = Options(answer, candidate.engine.flag_forms) if answer else None
    found = options.matching(flag) if options and flag else []
    choices = [choice for option in found for choice in option.choices if choice != "None"]
    if options and flag and not found and (near := did_you_mean(flag, options.spellings)):
        return near.strip()
    if value is True and re.search(r"expected .*(value|argument)|its value|(unknown|invalid) value", words):
        return f"`true` passes {flag} alone. Write {'one of ' + ', '.join(choices) if choices else 'its value'}."
    if isinstance(value, str) and value.lower() in _TRUTHS and words.endswith(f": {value}"):
        return f"{flag} takes no value. Write true or false, without quotes."
    if re.search(r": sto[idfl]l?$", words):
        return "Write a number."
    if isinstance(value, str) and choices and value not in choices:
        listed = "" if choices[-1] in words else f" Its choices are {', '.join(choices)}."
        return (did_you_mean(value, choices) + listed).strip() or "Choose one of those."
    if (known := causes.find([words], candidate.engine.log_signatures)) and known is not causes.BAD_FLAG:
        return known.fix
    if "/" in words and re.search(r"open|exist|not a directory|No such", words):
        return "Correct the path, or mount it with `files` or a `Volume` under `unit`."
    return f"Correct `{str(key[1]).lstrip('-')}` in `{key[0]}`." if key else "Correct `args` or `env`."


def _quote(words: str) -> str:
    return f"`{excerpts.shorten(words.rstrip('. '), _MOST_CHARACTERS)}`."


def _waiver(rule: Rule) -> str:
    return f"`ignore: [{rule.id}]` tries it anyway."
