"""The .pbtxt label maps of TensorFlow's Object Detection API."""

import functools
from typing import Any

from google.protobuf import text_format

from tfx_remap import limits
from tfx_remap.errors import RemapError, shorten
from tfx_remap.text import numerals

_CLOSERS = {"{": "}", "<": ">"}


def parse(text: str) -> list[dict[str, Any]]:
    """Each `item` with its fields. The API's own message class is not needed, so any field may be picked."""
    try:
        fields = _fields(text_format.Tokenizer(text.split("\n")), "", depth=0)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise RemapError(f"it is not a label map in text format ({shorten(str(error), 200)}). Correct it.") from None
    if not all(isinstance(item, dict) for item in fields.get("item", [None])):
        raise RemapError("it is not a label map. Write entries like `item { id: 1 name: 'cat' }`.")
    return [{name: found[0] if len(found) == 1 else found for name, found in item.items()} for item in fields["item"]]


def _fields(tokens: text_format.Tokenizer, closer: str, depth: int) -> dict[str, list[Any]]:
    if depth > limits.NESTING:
        raise tokens.ParseError("Nested too deeply.")
    fields: dict[str, list[Any]] = {}
    at_end = functools.partial(tokens.TryConsume, closer) if closer else tokens.AtEnd
    while not at_end():
        values = fields.setdefault(tokens.ConsumeIdentifier(), [])
        tokens.TryConsume(":")
        values.append(_value(tokens, depth))
        _ = tokens.TryConsume(",") or tokens.TryConsume(";")
    return fields


def _value(tokens: text_format.Tokenizer, depth: int) -> Any:
    if tokens.token.startswith(("'", '"')):
        return tokens.ConsumeByteString().decode()
    token = tokens.token
    tokens.NextToken()
    if token in _CLOSERS:
        return _fields(tokens, _CLOSERS[token], depth + 1)
    number = numerals.whole(token) if token.isdigit() else numerals.number(token)
    return token if number is None else number
