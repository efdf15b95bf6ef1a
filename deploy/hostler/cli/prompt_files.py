"""Reads the file of `--prompts`. Its errors quote nothing from it, since prompts may be private."""

import hashlib
import json
from typing import Any

from ..errors import Invalid

Chat = list[dict[str, Any]]

_MOST_MIB = 16
_EXAMPLE = 'Each line is one object, like {"prompt": "Hi"} or {"messages": [{"role": "user", "content": "Hi"}]}.'


def read(path: str) -> list[Chat]:
    chats: list[Chat] = []
    # Not `splitlines`, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1):
        # Files that were joined have a byte order mark in the middle.
        if line := line.removeprefix("\ufeff").strip():
            if line.startswith("[") and not chats:
                raise Invalid(f"{path}:{number}: This is a JSON list. `jq -c '.[]'` makes lines of one. {_EXAMPLE}")
            try:
                chats.append(_chat(json.loads(line)))
            except json.JSONDecodeError as error:
                raise Invalid(f"{path}:{number}: This is not JSON, at column {error.colno}. {_EXAMPLE}") from None
            except RecursionError:
                raise Invalid(f"{path}:{number}: This is nested too deeply. {_EXAMPLE}") from None
            except ValueError as error:
                raise Invalid(f"{path}:{number}: {error} {_EXAMPLE}") from None
    if not chats:
        raise Invalid(f"{path} has no prompts. {_EXAMPLE}")
    return chats


def digest(chats: list[Chat]) -> str:
    return hashlib.sha256(json.dumps(chats, sort_keys=True).encode()).hexdigest()[:12]


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read((_MOST_MIB << 20) + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}. Give --prompts a JSON Lines file.") from None
    if len(data) > _MOST_MIB << 20:
        raise Invalid(f"{path} is larger than {_MOST_MIB} MiB. Take a part of it, as with `head -n 1000`.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}:{number}: This is not UTF-8. Save the file in that encoding.") from None


def _chat(entry: Any) -> Chat:
    if not isinstance(entry, dict):
        raise ValueError("This is not an object.")
    # A table that was exported has both columns, and null in one.
    prompt, messages = entry.get("prompt"), entry.get("messages")
    if messages is None:
        if prompt is None:
            raise ValueError("It has neither `prompt` nor `messages`.")
        if not (isinstance(prompt, str) and prompt.strip()):
            raise ValueError("`prompt` must be a text that is not empty.")
        return [{"role": "user", "content": prompt}]
    if not (isinstance(messages, list) and messages):
        raise ValueError("`messages` must be a list that is not empty.")
    for number, message in enumerate(messages, start=1):
        if not _is_message(message):
            raise ValueError(f"Message {number} needs a `role`, and a `content` that is a text or a list of parts.")
    # A data set for training ends each chat with the answer, which is the server's to give.
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    if not messages:
        raise ValueError("All of its messages are the assistant's.")
    return messages


def _is_message(message: Any) -> bool:
    if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(isinstance(part, dict) for part in content)
    return isinstance(content, str) or (content is None and "tool_calls" in message)
