"""Runs inside an image, as the start of the rehearsal of an engine in Python. Standard library only.

The engine's script ends by calling `rehearse` with a function that starts the engine.
"""

from __future__ import annotations

import argparse
import ast
import linecache
import multiprocessing.process
import os
import re
import socket
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

LACKS_GPUS = LACKS_FILES = False
# Why a later error says nothing about the real start. An engine's script adds to it.
DOUBTS: list[str] = []
_HARDWARE = re.compile(r"platform|cuda|rocm|_hip|gpu|device|capability", re.IGNORECASE)
_HARDWARE_CODE = re.compile(r"/(platforms|cuda|triton\w*|pynvml|amdsmi)[/.]")
_OFFLINE = re.compile(r"LocalEntryNotFoundError|OfflineModeIsEnabled")
# vLLM swallows those, and says this of a name that is no path.
_NO_REPO = re.compile(r"Invalid repository ID[^']*'[^/]")
# How engines reject a config. Any other error may be one of the surroundings.
_REJECTIONS = (ValueError, TypeError, KeyError, AssertionError, NotImplementedError, FileNotFoundError)
_report = 1


def conclude(stance: str, words: str = "") -> NoReturn:
    os.write(_report, f"\n@hostler {stance} {' '.join(words.split())}\n".encode(errors="replace"))
    os._exit(0)


def rehearse(start: Callable[[], object]) -> NoReturn:
    """The engine runs until it starts its first worker process, which is where weights are read."""
    global _report
    # Its log repeats its arguments, among which a file of the user's may have put a key.
    _report, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    _watch_parser()
    replace(multiprocessing.process.BaseProcess, "start", lambda *_: conclude("accepts"))
    # The address to listen on may be one of the host's.
    replace(socket.socket, "bind", lambda *_: None)
    try:
        start()
    except (Exception, SystemExit) as error:
        conclude(*_judge(error))
    conclude("accepts")


def replace(owner: object, name: str, function: Callable[..., Any]) -> None:
    """Fails if the engine has moved it, so that nothing runs on unwatched."""
    try:
        getattr(owner, name)
    except AttributeError as error:
        conclude("unsure", str(error))
    setattr(owner, name, function)


def _watch_parser() -> None:
    parse = argparse.ArgumentParser.parse_args

    def parse_args(parser: argparse.ArgumentParser, *words: Any, **more: Any) -> Any:
        parsed = parse(parser, *words, **more)
        if LACKS_FILES and getattr(parsed, "served_model_name", None):
            conclude("accepts")
        return parsed

    def error(parser: argparse.ArgumentParser, message: str) -> NoReturn:
        conclude("rejects", message)

    replace(argparse.ArgumentParser, "parse_args", parse_args)
    replace(argparse.ArgumentParser, "error", error)


def _judge(error: BaseException) -> tuple[str, str]:
    chain = list(_chain(error))
    # pydantic's own text is mostly a copy of the config.
    reasons = [f"{'.'.join(map(str, each['loc']))} {each['msg']}" for each in _validation_errors(error)]
    words = " ".join(reasons).replace("Value error, ", "") or " ".join(map(str, error.args)) or type(error).__name__
    words = str(error) if isinstance(error, OSError) else words
    if any(_OFFLINE.fullmatch(type(each).__name__) for each in chain) or _NO_REPO.search(words):
        return "downloads", words
    is_doubted = DOUBTS or not _is_meant(error) or (LACKS_GPUS and any(map(_is_of_hardware, chain)))
    return "unsure" if is_doubted else "rejects", words


def _validation_errors(error: BaseException) -> list[dict[str, Any]]:
    return getattr(error, "errors", list)() if type(error).__name__ == "ValidationError" else []


def _chain(error: BaseException) -> Iterator[BaseException]:
    yield error
    wrapped = [each.get("ctx", {}).get("error") for each in _validation_errors(error)]
    for cause in (error.__cause__ or error.__context__, *wrapped):
        if isinstance(cause, BaseException):
            yield from _chain(cause)


def _is_meant(error: BaseException) -> bool:
    """Whether the engine raised it on purpose. A slip in its code may come from the way in which it is run here."""
    statements = _statements_around(traceback.extract_tb(error.__traceback__)[-1])
    is_raised = any(isinstance(node, (ast.Raise, ast.Assert)) for node in statements)
    return isinstance(error, _REJECTIONS) and (is_raised or bool(_validation_errors(error)))


def _is_of_hardware(error: BaseException) -> bool:
    """Whether it came through a platform's code, or through a branch or an assertion that asks about hardware."""
    for frame in traceback.extract_tb(error.__traceback__):
        tests = [node.test for node in _statements_around(frame) if isinstance(node, (ast.If, ast.Assert))]
        if _HARDWARE_CODE.search(frame.filename) or any(_HARDWARE.search(ast.dump(test)) for test in tests):
            return True
    return False


def _statements_around(frame: traceback.FrameSummary) -> list[ast.stmt]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(frame.filename))))
    line = frame.lineno or 0
    return [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)]
