"""Where a built image's source comes from, for the build and for people."""

from ..errors import HostlerError
from ..pins.working_trees import WorkingTree
from ..shared.types.releases import PinnedSource
from .inputs import Inputs

_SHORT = 12


def working_tree(inputs: Inputs) -> WorkingTree | None:
    """Raises if `image.path` could not be read."""
    if isinstance(inputs.working_tree, HostlerError):
        raise HostlerError(inputs.working_tree.message)
    return inputs.working_tree


def url(inputs: Inputs) -> str | None:
    """None for an image that is not built."""
    tree, image = working_tree(inputs), inputs.service.image
    return tree.url if tree else image.git if image else None


def pinned(inputs: Inputs) -> PinnedSource | None:
    tree, repository = working_tree(inputs), url(inputs)
    if repository is None:
        return None
    commit = tree.head if tree else inputs.image_pin["id"] if inputs.image_pin else None
    found: PinnedSource = {"git": repository, "commit": commit[:_SHORT] if commit else None}
    changes = ["working tree"] if tree and tree.commit != tree.head else []
    changes += filter(None, [patches(inputs)])
    if changes:
        found["changes"] = " + ".join(changes)
    return found


def patches(inputs: Inputs) -> str | None:
    number = len(inputs.patches)
    return f"{number} patch{'' if number == 1 else 'es'}" if number else None


def origin_of_tree(inputs: Inputs) -> str | None:
    tree, image = working_tree(inputs), inputs.service.image
    if not (tree and image):
        return None
    base = f" at {tree.head[:_SHORT]}" if tree.head else ""
    return f"{image.path}{base}" + ("" if tree.commit == tree.head else f" + working tree {tree.commit[:_SHORT]}")
