"""Reads what people type for `hostler fit`: a model's name or address, amounts of memory and a context."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

import click

from ..errors import Invalid
from ..shared.sizes import GIB

if TYPE_CHECKING:
    from ..config.schema import Source

_MOST_CARDS, _USUAL_MOST_CARDS = 64, 8
# A larger number with no unit is nvidia-smi's MiB.
_LARGEST_CARD = 1023
_LONGEST_NAME = 63
# Memory is sold in GB and counted in GiB.
_AMOUNT = re.compile(r"(?ai)(\d{1,7}(?:\.\d{1,6})?) *(?:([mgt])(?:i?b)?)?")
_UNITS = {"m": GIB >> 10, "g": GIB, "t": GIB << 10}
_CARDS = re.compile(r"(?ai)(?:(\d{1,7}) *[x*\u00d7] *)?(.*)", re.DOTALL)
_LARGEST = 64 << 40


def _bytes(text: str, most_with_no_unit: int = 4096) -> int | None:
    found = _AMOUNT.fullmatch(text.strip())
    size = round(float(found[1]) * _UNITS[(found[2] or "g").lower()]) if found else 0
    if found and not found[2] and size > most_with_no_unit * GIB:
        raise click.BadParameter(f"{found[1]} would be GiB. Give its unit, as in {found[1]}MiB.")
    return size if 0 < size <= _LARGEST else None


def require_no_amount(inventory: str | None) -> None:
    if inventory and _AMOUNT.fullmatch(_CARDS.findall(inventory)[0][1]) and not os.path.exists(inventory):
        raise click.UsageError(f"There is no inventory {inventory}. For an amount of VRAM, write --vram {inventory}.")


def cards(ctx: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, list[int]]:
    """The bytes of each card, by what was typed."""
    found: dict[str, list[int]] = {}
    for text in dict.fromkeys(map(str.strip, texts)):
        sizes = found[f"{text}GiB" if text[-1:].isdigit() else text] = []
        for count, amount in (_CARDS.findall(term.strip())[0] for term in text.split("+")):
            size = _bytes(amount, _LARGEST_CARD)
            if size is None or int(count or 1) == 0:
                raise click.BadParameter(f"{text!r} is no amount of VRAM. Write 24GiB, or 2x24 or 24+16 for two cards.")
            if len(sizes) + int(count or 1) > _MOST_CARDS:
                raise click.BadParameter(f"{text!r} is more than {_MOST_CARDS} cards. The count comes first: 2x24.")
            if amount.isdigit() and int(count or 1) > max(int(amount), _USUAL_MOST_CARDS):
                raise click.BadParameter(f"{text!r} would be {count} cards. The count comes first: {amount}x{count}.")
            sizes += [size] * int(count or 1)
    return found


def ram(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    size = None if text is None else _bytes(text)
    if text is not None and size is None:
        raise click.BadParameter(f"{text!r} is no amount of RAM. Write it as in 64GiB.")
    return size


def context(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(?ai)([1-9]\d{0,8})(k?)", text.strip())
    if not found:
        raise click.BadParameter(f"{text!r} is no number of tokens. Write 32768, or 32k for the same.")
    return int(found[1]) * (1024 if found[2] else 1)


def model(text: str, revision: str | None) -> tuple["Source", str | None]:
    """Also the file or folder in the repo, if the text is the address of one. No error repeats the text."""
    from ..config import validation, values
    from ..config.schema import Source
    from ..console import credentials

    if text.endswith(".py") or text.startswith(("/", ".", "~")) or os.path.isfile(text):
        raise Invalid("MODEL is a repo on the Hub, such as Qwen/Qwen3-8B-GGUF, and not a path. It comes first.")
    if revision and credentials.hide_tokens(revision) != revision:
        raise Invalid("--revision takes a branch, a tag or a commit. A token goes in HF_TOKEN.")
    named, in_address, path = values.hub_address(text)
    repo, _, after_colon = named.partition(":")
    if after_colon.endswith(".gguf") and not after_colon.startswith("/") and "@" not in after_colon:
        named, path = repo, after_colon
    source, problems = validation.validate(
        Source, {"hub": named, "revision": revision or unquote(in_address or "main")}
    )
    if source is None and problems[0][0] == ("revision",):
        raise Invalid(f"The revision {problems[0][1]}")
    if source is None or credentials.hide_tokens(named) != named:
        raise Invalid(
            "MODEL must be a repo on the Hub, such as Qwen/Qwen3-8B or Qwen/Qwen3-8B-GGUF:Q4_K_M, or its address."
        )
    return source, path and unquote(path)


def gpus(text: str | None) -> tuple[str, ...]:
    from ..config import validation
    from ..config.schema import Service

    service, _ = validation.validate(Service, {"gpus": "all" if text is None else text})
    if service is None or service.gpus == "none":
        raise Invalid("--gpus takes indexes, PCI addresses or UUIDs, as in 0,1. For no GPU, write --backend cpu.")
    return () if service.gpus == "all" else tuple(service.gpus)


def service_name(asked: str | None, repo: str) -> str:
    from ..config import validation
    from ..config.schema import HostConfig

    derived = re.sub(r"(?i)[._-](?:i1-)?gguf$", "", repo.rpartition("/")[2]).lower()[:_LONGEST_NAME]
    name = derived if asked is None else asked
    problems = validation.validate(HostConfig, {"services": {name: {}}})[1]
    if problems and asked is not None:
        raise Invalid(f"--name {problems[0][1]}")
    return "model" if problems else name
