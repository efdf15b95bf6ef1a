"""The GGUF models among a repo's files, and which of them `REPO:QUANT` names.

The rule is that of llama.cpp's `-hf`: the name is in the file's path, in any case, before a `.` or a `-`. llama.cpp
takes the first such file, so its F16 may be a BF16. Here the name also starts a word, and nothing is left to chance.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from ..config.problems import did_you_mean
from ..config.values import QUANTISATION_NAME
from ..errors import Invalid

SPLIT_GGUF = re.compile(r"(?P<stem>.*)-(?P<part>\d{5})-of-(?P<parts>\d{5})\.gguf")
# A precision, with what quantisers put around it, as in UD-Q4_K_XL or i1-IQ3_M.
PRECISION = re.compile(r"(?i)(?<![a-z0-9])(?:ud-|i1-)?(?:[it]?q\d|b?fp?(?:16|32)|(?:mx|nv)fp\d)\w*")
# A model that was quantised with an importance matrix may say so beside its type, as in m-IQ4_XS-imatrix.gguf.
_NO_MODEL = re.compile(r"(?i).*mmproj|(?!.*(?<![a-z])i?q\d).*imatrix")
# As llama.cpp tells them: in lower case, in the file's own name.
_DRAFT_HEAD = re.compile(r"(?:mtp|eagle3|dflash|dspark)-[^/]*$")
_NAMES_A_SIDE_FILE = re.compile(r"(?i)mmproj|imatrix|mtp|eagle3|dflash|dspark")


def is_model(name: str) -> bool:
    """Whether it is a GGUF, and neither a projector nor an importance matrix."""
    return name.endswith(".gguf") and not _NO_MODEL.match(name)


def first_parts(names: Collection[str]) -> list[str]:
    """One name for each GGUF, however many parts it has."""
    return sorted({_stem(name): name for name in sorted(names, reverse=True) if name.endswith(".gguf")}.values())


def models(names: Collection[str]) -> list[str]:
    """Without the draft heads that lie beside them. A repo may also hold nothing but heads."""
    found = [name for name in first_parts(names) if is_model(name)]
    return [name for name in found if not _DRAFT_HEAD.search(name)] or found


def choose(names: Collection[str], quantisation: str, is_draft: bool = False) -> str:
    """The file, or its first part."""
    found = _named(names, quantisation, is_draft)
    if len(found) > 1:
        raise Invalid(
            f"{quantisation} names {len(found)} of its files: {', '.join(found)}. "
            "Write more of the name after the colon, or choose one with `file` instead."
        )
    if found:
        return found[0]
    if not (known := [name_of(model, names) or f"`file: {model}`" for model in models(names)]):
        raise Invalid(f"It has no GGUF model, so :{quantisation} names nothing. A branch or tag goes in `revision`.")
    hint = did_you_mean(quantisation.upper(), known)
    raise Invalid(f"It has no quantisation {quantisation}.{hint} It has {', '.join(known)}.")


def name_of(model: str, names: Collection[str], is_bare_enough: bool = True) -> str | None:
    """The shortest that chooses this model, if any does. The bare precision does not say which model it is of."""
    usable = list(filter(QUANTISATION_NAME.fullmatch, _ever_longer_names(model)))
    if not is_bare_enough:
        usable.sort(key=lambda each: each == precision_of(model))
    return next((each for each in usable if _named(names, each) == [model]), None)


def family(model: str) -> tuple[str, ...]:
    """What the quantisations of one model have in common: the words of their paths, less the precision."""
    return tuple(dict.fromkeys(re.findall(r"[^\W_]+", PRECISION.sub(" ", _stem(model)).lower())))


def _named(names: Collection[str], quantisation: str, is_draft: bool = False) -> list[str]:
    pattern = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(quantisation)}[./-]")
    matching = [name for name in first_parts(names) if pattern.search(name)]
    heads = [name for name in matching if is_draft and _DRAFT_HEAD.search(name)]
    whole = models(names)
    found = heads or [name for name in matching if name in whole]
    if not found and (_NAMES_A_SIDE_FILE.search(quantisation) or not whole):
        found = matching
    # Q4_K_M is the plain one, where there is a UD-Q4_K_M too.
    return [name for name in found if precision_of(name).lower() == quantisation.lower()] or found


def _stem(name: str) -> str:
    return split["stem"] if (split := SPLIT_GGUF.fullmatch(name)) else name.removesuffix(".gguf")


def precision_of(name: str) -> str:
    """The last, since an earlier one is what it was made from."""
    found: list[str] = PRECISION.findall(_stem(name))
    return found[-1] if found else ""


def _ever_longer_names(model: str) -> Iterator[str]:
    stem, precision = PurePosixPath(_stem(model)).name, precision_of(model)
    yield precision
    starts = [word.start() for word in re.finditer(r"[^.-]+", stem)]
    yield from (stem[start:] for start in reversed(starts) if precision in stem[start:] and (precision or not start))
