"""Secrets that are made of a service's API keys."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from .schema import SecretRef


class MadeOfKeys(SecretRef):
    """It has the fields of its first part, which is all that an edition or a message needs."""

    parts: tuple[SecretRef, ...] = Field((), exclude=True)
    # Whether each part may be a list of keys itself.
    has_lists: bool = Field(False, exclude=True)

    @classmethod
    def of(cls, parts: Sequence[SecretRef], has_lists: bool) -> Self:
        made = cls(**parts[0].model_dump(exclude_unset=True))
        return made.model_copy(update={"parts": tuple(parts), "has_lists": has_lists})


class AllKeys(MadeOfKeys):
    """For the engine, as one list."""


class FirstKey(MadeOfKeys):
    """For a gateway to send."""
