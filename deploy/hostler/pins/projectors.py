"""Which of a repo's multimodal projectors belongs to a GGUF model. Only their names can say."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from .quantisations import PRECISION

# Best first. F16 runs on every backend, and a projector loses more to quantisation than a language model does.
_PRECISIONS = ("(?<!b)fp?16", "bf16", "fp?32", "q8")
_FILLER = re.compile(r"-\d{5}-of-\d{5}|mmproj|ggml|gguf|model|imatrix|imat|(?<![a-z])(?:text|vision)")


def among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()]


def choose(projectors: Collection[str], model: str, models: Collection[str]) -> str | None:
    """`models` are all of the repo's. A projector of another model would keep the server from starting."""
    own = _words(model)

    def belongs(projector: str) -> bool:
        folder, theirs = PurePosixPath(projector).parent, _words(projector)
        if theirs and theirs <= own:
            return True
        beside = [each for each in models if PurePosixPath(each).is_relative_to(folder)]
        is_alone = model in beside and all(own <= _words(each) or _words(each) <= own for each in beside)
        return is_alone and (not theirs or own <= theirs)

    return best([each for each in projectors if belongs(each)], model)


def best(projectors: Collection[str], model: str) -> str | None:
    """The one that is most like the model by its name, then the nearest to it, then that of the best precision."""

    def rank(projector: str) -> tuple[object, ...]:
        path = PurePosixPath(projector)
        depth = len(path.parts) if PurePosixPath(model).is_relative_to(path.parent) else 0
        precision = [not re.search(each, path.name.lower()) for each in _PRECISIONS]
        return -len(_words(projector) & _words(model)), -depth, precision, projector

    return min(projectors, key=rank, default=None)


def _words(name: str) -> set[str]:
    """What is left of a file's name to tell its model by."""
    return set(re.findall(r"[a-z0-9]+", _FILLER.sub(" ", PRECISION.sub(" ", PurePosixPath(name).name.lower()))))
