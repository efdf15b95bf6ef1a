"""The options that say what a load test asks."""

import functools
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from ..shared.types.measurements import Workload

Command = Callable[..., None]

_MOST_VALUES = 8
_LEAST_SECONDS, _MOST_SECONDS = 1, 3600


def _numbers(least: int, most: int) -> Callable[[click.Context, click.Parameter, str], list[int]]:
    def parse(ctx: click.Context, option: click.Parameter, text: str) -> list[int]:
        words = [word.strip() for word in text.split(",")]
        for word in words:
            if not (word.isdecimal() and len(word) < 10 and least <= int(word) <= most):
                raise click.BadParameter(
                    f"{word[:20]!r} is not a whole number from {least} to {most}. Give a list like {least},{least * 4}."
                )
        if len(numbers := sorted(set(map(int, words)))) > _MOST_VALUES:
            raise click.BadParameter(f"Give at most {_MOST_VALUES} values, not {len(numbers)}.")
        return numbers

    return parse


def _seconds(ctx: click.Context, option: click.Parameter, seconds: float) -> float:
    if not _LEAST_SECONDS <= seconds <= _MOST_SECONDS:  # click's own range lets `nan` through.
        raise click.BadParameter(f"Give {_LEAST_SECONDS} to {_MOST_SECONDS} seconds, not {seconds:g}.")
    return seconds


def takes_workload(seconds: float, prompt_tokens: str, concurrency: str) -> Callable[[Command], Command]:
    """The arguments are the defaults. The command gets `workload`."""

    def decorate(function: Command) -> Command:
        @click.option(
            "--seconds",
            type=float,
            default=seconds,
            callback=_seconds,
            metavar="N",
            help=f"The time for one measurement, with its warm-up. Default: {seconds:g}.",
        )
        @click.option(
            "--prompt-tokens",
            default=prompt_tokens,
            callback=_numbers(16, 1 << 20),
            metavar="N,N",
            help=f"Lengths of the synthetic prompts. Default: {prompt_tokens}.",
        )
        @click.option(
            "--concurrency",
            default=concurrency,
            callback=_numbers(1, 512),
            metavar="N,N",
            help=f"Requests at once. Default: {concurrency}.",
        )
        @click.option(
            "--output-tokens",
            type=click.IntRange(1, 8192),
            default=64,
            metavar="N",
            help="The length of each answer. Default: 64.",
        )
        @click.option(
            "--prompts",
            type=click.Path(),
            metavar="FILE",
            help="Your own prompts: JSON Lines, each with `prompt` or `messages`.",
        )
        @click.option("--prefix-cache", is_flag=True, help="Let the server reuse prompts that it has seen.")
        @functools.wraps(function)
        def command(
            *arguments: Any,
            seconds: float,
            prompt_tokens: list[int],
            concurrency: list[int],
            output_tokens: int,
            prompts: str | None,
            prefix_cache: bool,
            **rest: Any,
        ) -> None:
            from . import prompt_files

            has_lengths = click.get_current_context().get_parameter_source("prompt_tokens") != ParameterSource.DEFAULT
            if prompts is not None and has_lengths:
                raise click.UsageError("The prompts of --prompts have their own lengths. Leave out --prompt-tokens.")
            chats = [] if prompts is None else prompt_files.read(prompts)
            workload: Workload = {
                "load": {
                    "seconds": seconds,
                    "prompt_tokens": [] if chats else prompt_tokens,
                    "concurrency": concurrency,
                    "output_tokens": output_tokens,
                    "uses_prefix_cache": prefix_cache,
                    "prompts_digest": prompt_files.digest(chats) if chats else None,
                },
                "prompts": chats,
            }
            function(*arguments, workload=workload, **rest)

        return command

    return decorate
