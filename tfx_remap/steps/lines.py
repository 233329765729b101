"""Any bytes as one line of a text file, reversibly.

TensorFlow's table files cannot hold an empty token or a line break. Such a token is stored as a
marker and its base64. Every other token is its own line, so ordinary files equal tft's.
"""

import base64
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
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
    return join_array(pa.array(tokens, pa.large_binary()))


def join_array(tokens: pa.Array) -> tuple[bytes, bool]:
    """`join`, with no Python object for each token unless one must be escaped."""
    ends = pa.array([0, len(tokens) + 1], pa.int64())
    one_list = pa.LargeListArray.from_arrays(ends, pa.concat_arrays([tokens, pa.array([b""], tokens.type)]))
    text = pc.binary_join(one_list, pa.scalar(b"\n", tokens.type))[0].as_py()
    has_empty = text.startswith(b"\n") or b"\n\n" in text
    if text.count(b"\n") == len(tokens) and not has_empty and not any(odd in text for odd in (b"\r", b"\0", MARKER)):
        return text, False
    lines = [escape(token) for token in tokens.to_pylist()]
    escaped = b"\n".join([*lines, b""])
    return escaped, escaped != text


def escape_in_graph(tokens: tf.Tensor) -> tf.Tensor:
    escaped = tf.strings.join([MARKER, tf.io.encode_base64(tokens, pad=True)])
    return tf.where(tf.strings.regex_full_match(tokens, _ODD_IN_GRAPH), escaped, tokens)


def unescape_in_graph(lines: tf.Tensor) -> tf.Tensor:
    is_escaped = tf.strings.substr(lines, 0, len(MARKER)) == MARKER
    encoded = tf.strings.regex_replace(tf.where(is_escaped, lines, ""), f"^{MARKER.decode()}", "")
    return tf.where(is_escaped, tf.io.decode_base64(encoded), lines)
