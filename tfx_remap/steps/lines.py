"""Any bytes as one line of a text file, reversibly.

TensorFlow's table files cannot hold an empty token or a line break. Such a token is stored as a
marker and its base64. Every other token is its own line, so ordinary files equal tft's.
"""

import base64
import re
from collections.abc import Sequence

import tensorflow as tf

MARKER = b"__remap__:"
_ODD = re.compile(rb"\A\Z|\A" + MARKER + rb"|[\n\r\0]")
_ODD_IN_GRAPH = rf"|{MARKER.decode()}\C*|\C*[\n\r\x00]\C*"


def escape(token: bytes) -> bytes:
    return MARKER + base64.urlsafe_b64encode(token) if _ODD.search(token) else token


def unescape(line: bytes) -> bytes:
    return base64.urlsafe_b64decode(line[len(MARKER) :]) if line.startswith(MARKER) else line


def join(tokens: Sequence[bytes]) -> tuple[bytes, bool]:
    """The lines of `tokens`, and whether any had to be escaped."""
    text = b"\n".join([*tokens, b""])
    if all(tokens) and text.count(b"\n") == len(tokens) and not any(odd in text for odd in (b"\r", b"\0", MARKER)):
        return text, False
    lines = [escape(token) for token in tokens]
    return b"\n".join([*lines, b""]), lines != list(tokens)


def escape_in_graph(tokens: tf.Tensor) -> tf.Tensor:
    escaped = tf.strings.join([MARKER, tf.io.encode_base64(tokens, pad=True)])
    return tf.where(tf.strings.regex_full_match(tokens, _ODD_IN_GRAPH), escaped, tokens)


def unescape_in_graph(lines: tf.Tensor) -> tf.Tensor:
    is_escaped = tf.strings.substr(lines, 0, len(MARKER)) == MARKER
    encoded = tf.strings.regex_replace(tf.where(is_escaped, lines, ""), f"^{MARKER.decode()}", "")
    return tf.where(is_escaped, tf.io.decode_base64(encoded), lines)
