"""Reads YAML so that scalars keep the text that was typed, and remembers the line of every key."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from .problems import BadConfig, KeyPath, Problem

MOST_BYTES = 1 << 20
MOST_DEPTH = 32
MOST_VALUES = 100_000

_BOOLEANS = {"true": True, "false": False}
_NULLS = {"", "~", "null"}
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_NO_VALUE = (
    "has an entry with no value. Inside { }, write `name: value` with a space after the colon, "
    "and quote text that has a comma or a brace."
)
_NO_SPACE = re.compile(r" *[\w-]+:[^ \t]")
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Plain(str):
    """A scalar that was not quoted. Inside a mapping that becomes JSON, it may be a number."""


@dataclass
class Document:
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # Keys with nothing after the colon, which YAML reads as null.
    blanks: list[KeyPath] = field(default_factory=list)


@dataclass
class _Node:
    value: Any
    line: int
    size: int = 1
    depth: int = 0


def load_file(path: Path, name: str) -> Document:
    try:
        with open(path, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadConfig([Problem(name, (), f"cannot be read: {error.strerror}.")]) from None
    if len(raw) > MOST_BYTES:
        raise BadConfig([Problem(name, (), f"is larger than {MOST_BYTES >> 20} MiB. Split it by group.")])
    return load_text(decode(raw, name), name)


def decode(raw: bytes, name: str) -> str:
    unmarked = "utf-16-be" if raw[:1] == b"\0" else "utf-16-le" if raw[1:2] == b"\0" else "utf-8"
    encoding = next((encoding for mark, encoding in _MARKS if raw.startswith(mark)), unmarked)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise BadConfig([Problem(f"{name}:{line}", (), "is not UTF-8 or UTF-16. Save the file as UTF-8.")]) from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def load_text(text: str, name: str) -> Document:
    lines = text.split("\n")
    reader = _Reader(yaml.parse(text, _PARSER), name)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        # The parser notices an unclosed quote or bracket only later, so the line that opened it is reported.
        is_open = re.search(r"expected '[:,]'|end of stream", error.problem or "")
        mark = error.context_mark if is_open and error.context_mark else error.problem_mark
        line = mark.line if mark else 0
        if line and not is_open and _NO_SPACE.match(lines[min(line, len(lines)) - 1]):
            line -= 1  # `name:value` is read as text, so the parser fails one line after the mistake.
        hint = _hint(lines[min(line, len(lines) - 1)], error.problem or "")
        raise reader.refusal(line + 1, f"is not valid YAML: {error.problem}. {hint}".strip()) from None
    except (yaml.YAMLError, UnicodeError):
        line = next((index for index, each in enumerate(lines) if not each.replace("\t", "").isprintable()), 0)
        raise reader.refusal(line + 1, "holds a control character. Remove it, or write it as an escape.") from None


def _hint(line: str, problem: str) -> str:
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "Indent with spaces, not tabs."
    if line.startswith("```"):
        return "Remove the code fence that was copied with it."
    if "\xa0" in line:
        return "The line has a no-break space; use plain spaces."
    if "expected ':'" in problem or _NO_SPACE.match(line):
        return "Write `name: value`, with a space after the colon. A flag with no value is `name: true`."
    if "expected ','" in problem:
        return "Close the bracket that opens on this line, and quote a value in it that has a comma or a bracket."
    if "end of stream" in problem:
        return "Close the quote that opens on this line."
    if "mapping values" in problem:
        return "Check the indentation, and quote a value that contains ': '."
    if "nesting" in problem:
        return "Flatten it."
    if "escape" in problem:
        return "A backslash starts an escape in double quotes; use single quotes."
    return "Check the indentation, and quote values that start with a symbol."


class _Reader:
    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self.events = events
        self.name = name
        self.anchors: dict[str, _Node] = {}
        self.result = Document()

    def refusal(self, line: int, message: str, path: KeyPath = ()) -> BadConfig:
        return BadConfig([*self.result.problems, Problem(f"{self.name}:{line}", path, message)])

    def document(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, ())
                if node.value is not None and self.result.data is not None:
                    raise self.refusal(node.line, "starts a second YAML document. Remove the `---` above it.")
                if node.value is not None:
                    self.result.data = self._unfold(node, ())
        return self.result

    def _node(self, event: Any, path: KeyPath) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                # Its text is not repeated, as it may be a password.
                raise self.refusal(line, "starts with `*`, and names no anchor above. Quote it if it is text.", path)
            node = self.anchors[event.anchor]
        elif event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.refusal(line, "YAML tags are not supported. Quote a value that starts with `!`.", path)
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(_scalar(event), line)
        elif len(path) >= MOST_DEPTH:
            node = _Node(None, line, depth=1)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(line, path)
        else:
            node = self._mapping(line, path, event.flow_style)
        if len(path) + node.depth > MOST_DEPTH:
            raise self.refusal(line, f"is nested more than {MOST_DEPTH} levels deep. Flatten it.")
        if node.size > MOST_VALUES:
            raise self.refusal(line, f"has more than {MOST_VALUES:,} values once its aliases are expanded. Use fewer.")
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _sequence(self, line: int, path: KeyPath) -> _Node:
        items: list[_Node] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self._node(event, (*path, len(items))))
        return _collection(items, items, line)

    def _mapping(self, line: int, path: KeyPath, in_braces: bool) -> _Node:
        own: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key_line = event.start_mark.line + 1 if event.start_mark else line
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refusal(key_line, "a key must be text. Quote a value that starts with `{` or `[`.", path)
            key = event.value
            if key != key.strip() and not event.style:
                raise self.refusal(key_line, "has a no-break space beside a key. Use plain spaces.", path)
            node = self._node(value := next(self.events), (*path, key))
            is_blank = isinstance(value, yaml.ScalarEvent) and node.value is None and not value.value
            if is_blank and in_braces:
                # The key is not named, since it is often the whole of NAME=value.
                self.result.problems.append(Problem(f"{self.name}:{key_line}", path, _NO_VALUE))
            elif key == "<<" and not event.style:
                for part in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(part.value, dict):
                        raise self.refusal(key_line, "`<<` takes the alias of a mapping, or a list of them.", path)
                    merged = {**part.value, **merged}
            elif key in own:
                message = f"is already set on line {own[key].line}. Keep one, or merge the two."
                self.result.problems.append(Problem(f"{self.name}:{key_line}", (*path, key), message))
            else:
                own[key] = _Node(node.value, key_line, node.size, node.depth)
                if is_blank:
                    self.result.blanks.append((*path, key))
        entries = {**merged, **own}
        return _collection(entries, list(entries.values()), line)

    def _unfold(self, node: _Node, path: KeyPath) -> Any:
        self.result.lines[path] = node.line
        if isinstance(node.value, dict):
            return {key: self._unfold(child, (*path, key)) for key, child in node.value.items()}
        if isinstance(node.value, list):
            return [self._unfold(child, (*path, index)) for index, child in enumerate(node.value)]
        return node.value


def _collection(value: Any, children: list[_Node], line: int) -> _Node:
    depth = 1 + max((child.depth for child in children), default=0)
    return _Node(value, line, 1 + sum(child.size for child in children), depth)


def _scalar(event: yaml.ScalarEvent) -> str | bool | None:
    if event.style or event.tag:
        return event.value
    return None if event.value in _NULLS else _BOOLEANS.get(event.value, Plain(event.value))
