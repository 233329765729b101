"""YAML and JSON to plain Python, without retyping what was typed.

Keys are always text. A bare YAML value is a number only if it reads back as typed, so `010`,
`NO` and `1.10` survive until the type of the feature that they are compared with is known.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from tfx_remap import limits
from tfx_remap.errors import RemapError, shorten, show
from tfx_remap.text import numerals

_NULLS = ("", "~", "null", "Null", "NULL")
_DECIMAL = re.compile(rf"(?=.*[.eE]){numerals.NUMBER}")
_NO_KEY = object()


class DecimalText(str):
    """A bare decimal such as 0.50 or 1e-3: text where it is compared, a number where it is a result."""


def exact_number(text: str) -> int | float | None:
    """The number that prints as `text`, if there is one."""
    if text[-1:].isdigit():
        for kind in (int, float):
            try:
                number = kind(text)
            except ValueError:
                continue
            return number if str(number) == text else None
    return None


def parse(text: str, max_items: int, repeats_allowed: bool = False) -> Any:
    """`repeats_allowed` lets a key stand twice with the same value."""
    with contextlib.suppress(ValueError, RecursionError):
        return _parse_json(text, max_items, repeats_allowed)
    try:
        return _YamlBuilder(max_items, repeats_allowed).build(text)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise RemapError(
            f"{where}this is not valid YAML or JSON ({shorten(problem, 200)}). "
            "Check the brackets and quotes, and indent with spaces."
        ) from None


def _repeated(key: str, lines: list[int]) -> RemapError:
    where = f", on lines {' and '.join(map(str, lines[:5]))}" if lines else ""
    return RemapError(f"the key {show(key)} is given twice{where}. Keep one of them.")


def _too_big(depth: int, items: int, max_items: int) -> None:
    if depth > limits.NESTING:
        raise RemapError(f"it is nested more than {limits.NESTING} levels deep. Flatten it.")
    if items > max_items:
        raise RemapError(f"it holds more than {max_items:,} items. Put a large mapping in a CSV file.")


def _parse_json(text: str, max_items: int, repeats_allowed: bool) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result and not (repeats_allowed and result[key] == value):
                spellings = {re.escape(json.dumps(key, ensure_ascii=escaped)) for escaped in (True, False)}
                found = list(re.finditer(rf"({'|'.join(spellings)})\s*:", text))[:5]
                raise _repeated(key, sorted({text.count("\n", 0, match.start()) + 1 for match in found}))
            result[key] = value
        return result

    def decimal(typed: str) -> float | str:
        return float(typed) if exact_number(typed) is not None else DecimalText(typed)

    document = json.loads(text, object_pairs_hook=unique, parse_float=decimal)
    level, depth, items = [document], 0, 0
    while level := [node for node in level if isinstance(node, dict | list)]:
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
        depth, items = depth + 1, items + len(level)
        _too_big(depth, items, max_items)
    return document


@dataclass
class _Open:
    """A list or mapping whose end has not been read yet."""

    content: Any
    anchor: str | None
    items_before: int
    key: Any = _NO_KEY
    key_line: int = 0
    lines: dict[str, int] = field(default_factory=dict)
    depth: int = 1


class _YamlBuilder:
    """Builds from parser events, so that no tag runs code and the limits hold before any expansion."""

    def __init__(self, max_items: int, repeats_allowed: bool) -> None:
        self._max_items = max_items
        self._repeats_allowed = repeats_allowed
        self._items = 0
        self._stack = [_Open([], None, 0)]
        self._anchors: dict[str | None, tuple[Any, int, int]] = {}

    def build(self, text: str) -> Any:
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            self._take(event)
        documents = [document for document in self._stack[0].content if document is not None]
        if len(documents) > 1:
            raise RemapError("it holds several YAML documents. Remove the `---` between them.")
        return documents[0] if documents else None

    def _take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise RemapError(f"line {line}: the tag {show(event.tag)} is not allowed. Write a plain value.")
        if isinstance(event, yaml.ScalarEvent):
            self._add(self._scalar(event), event.anchor, line, items=1, depth=0)
        elif isinstance(event, yaml.CollectionStartEvent):
            content: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._stack.append(_Open(content, event.anchor, self._items))
            _too_big(len(self._stack) - 1, self._items, self._max_items)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._stack.pop()
            items, self._items = self._items - done.items_before + 1, done.items_before
            self._add(_merged(done.content), done.anchor, line, items, done.depth)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise RemapError(
                    f"line {line}: no anchor is named {show(event.anchor)}. Quote text that starts with *."
                )
            value, items, depth = self._anchors[event.anchor]
            self._add(value, None, line, items, depth)

    def _scalar(self, event: Any) -> Any:
        parent, text = self._stack[-1], event.value
        if event.style or event.tag or (isinstance(parent.content, dict) and parent.key is _NO_KEY):
            return text
        if text in _NULLS:
            return None
        number = exact_number(text)
        if number is not None:
            return number
        return DecimalText(text) if _DECIMAL.fullmatch(text) else text

    def _add(self, value: Any, anchor: str | None, line: int, items: int, depth: int) -> None:
        parent = self._stack[-1]
        self._items += items
        if depth or self._items > self._max_items:
            parent.depth = max(parent.depth, depth + 1)
            _too_big(len(self._stack) - 1 + depth, self._items, self._max_items)
        if anchor:
            self._anchors[anchor] = (value, items, depth)
        if isinstance(parent.content, list):
            parent.content.append(value)
        elif parent.key is _NO_KEY:
            if isinstance(value, dict | list):
                raise RemapError(f"line {line}: a key must be a single value. Check the colons and brackets.")
            parent.key, parent.key_line = str(value), line
        else:
            key, parent.key = parent.key, _NO_KEY
            if key in parent.content and not (self._repeats_allowed and parent.content[key] == value):
                raise _repeated(key, [parent.lines[key], parent.key_line])
            parent.content[key], parent.lines[key] = value, parent.key_line


def _merged(content: Any) -> Any:
    """Applies YAML's `<<: *anchor`."""
    if isinstance(content, dict) and isinstance(content.get("<<"), dict):
        return {**content.pop("<<"), **content}
    return content


class Dumper(yaml.SafeDumper):
    """Writes YAML that `parse` reads back unchanged."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        looks_numeric = exact_number(text) is not None or _DECIMAL.fullmatch(text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if looks_numeric else None)


Dumper.add_representer(str, Dumper.represent_text)
