"""A vocabulary on disk: tft's text format, in which a token's line number is its id."""

import dataclasses
import hashlib
import os
import re
from dataclasses import dataclass

import pyarrow as pa

from tfx_remap import paths
from tfx_remap.errors import RemapError, show
from tfx_remap.steps import lines

# Holds the line of an id that no value has. `!` is not base64, so no token is stored like this.
_RESERVED = lines.MARKER + b"!"
ODD_FOR_TFT = r"^$|[\n\r]"
_INTEGER = re.compile(rb"0|-?[1-9]\d{0,18}")


@dataclass(frozen=True)
class VocabularyFile:
    name: str
    path: str
    size: int
    """The number of ids: those of values, and the unknown, padding and spare ones."""
    first_unknown: int
    buckets: int
    escaped: bool
    is_integer: bool
    added: int = 0
    """How many of the last tokens no previous graph had."""
    padding: bool = False
    """Whether id 0 is kept for padding."""
    spare: int = 0
    """How many ids at the end a `capacity` holds for later values."""
    capacity: int | None = None
    continues: str | None = None
    """The vocabulary in previous_graph whose ids it keeps."""
    skips_odd_tokens: bool = False
    """tft leaves empty text and text with line breaks unknown, and a model trained behind it relies on that."""
    digest: str | None = None

    @property
    def used(self) -> int:
        return self.size - self.spare

    @property
    def has_unknown_lines(self) -> bool:
        """The unknown ids need lines only once values follow them."""
        return bool(self.buckets) and self.first_unknown + self.buckets < self.used

    @property
    def has_only_integers(self) -> bool:
        """Whether a table can read each line as a number. Earlier ids may be those of words, or hold reserved lines."""
        return self.is_integer and not self.padding and self.continues is None

    def skips(self, token: object) -> bool:
        return self.skips_odd_tokens and isinstance(token, bytes) and bool(re.search(ODD_FOR_TFT.encode(), token))

    def text(self) -> bytes:
        """The file's content. A table would load a damaged one without complaint, and give other ids."""
        text = paths.read_bytes(self.path)
        expected = self.used - (0 if self.has_unknown_lines else self.buckets)
        if text.count(b"\n") != expected or self.digest not in (None, _digest(text)):
            raise RemapError(
                f"The file of the vocabulary {show(self.name)}, {self.path}, is truncated or edited. Restore it."
            )
        return text

    def read(self, most: int | None = None) -> list[bytes | None]:
        """The token of each id, or of the `most` first. An unknown, padding or spare id has None."""
        text = self.text()
        tokens: list[bytes | None] = [*text.split(b"\n", most or -1)[:-1]]
        if lines.MARKER in text:
            tokens = [None if line is None or line.startswith(_RESERVED) else lines.unescape(line) for line in tokens]
        return tokens + [None] * (min(self.size, most or self.size) - len(tokens))

    def values(self) -> list[str | int | None]:
        """`read`, in the feature's type. Words from a time when the feature was text stay text."""
        return [
            int(token) if self.is_integer and token and is_integer(token) else _decoded(token) for token in self.read()
        ]


def _decoded(token: bytes | None) -> str | None:
    return None if token is None else token.decode(errors="surrogateescape")


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def is_integer(token: bytes) -> bool:
    """Whether an integer is looked up as this token."""
    return bool(_INTEGER.fullmatch(token))


def file_name(name: str) -> str:
    """Distinct for distinct names, also where the file system ignores letter case."""
    if re.fullmatch(r"[a-z0-9_]{1,100}", name) and not name.startswith("mapping_"):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', name)[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def write(
    folder: str,
    name: str,
    tokens: pa.Array,
    buckets: int,
    is_integer: bool,
    earlier: VocabularyFile | None = None,
    padding: bool = False,
    capacity: int | None = None,
) -> VocabularyFile:
    """Writes `tokens` after the `earlier` ids, which all keep their place."""
    text, taken = (
        (earlier.text(), earlier.used) if earlier else (_RESERVED + b"padding\n" if padding else b"", int(padding))
    )
    used = taken + len(tokens)
    if earlier and earlier.buckets:
        first_unknown, buckets = earlier.first_unknown, earlier.buckets
        if len(tokens) and not earlier.has_unknown_lines:
            text += b"".join(b"%sunknown%d\n" % (_RESERVED, i) for i in range(buckets))
    else:
        first_unknown, used = used, used + buckets
    added, escaped = lines.join_array(tokens)
    file = VocabularyFile(
        name=name,
        path=os.path.join(folder, file_name(name)),
        size=capacity or used,
        first_unknown=first_unknown,
        buckets=buckets,
        escaped=escaped or bool(earlier and earlier.escaped),
        is_integer=is_integer,
        added=len(tokens),
        padding=padding,
        spare=(capacity or used) - used,
        capacity=capacity,
        continues=earlier.name if earlier else None,
        skips_odd_tokens=bool(earlier and earlier.skips_odd_tokens),
    )
    paths.write(file.path, text := text + added)
    return dataclasses.replace(file, digest=_digest(text))


def rewrite(folder: str, name: str, stored: list[bytes], buckets: int, is_integer: bool) -> VocabularyFile:
    """From the lines of a file that `write` made with no earlier ids."""
    padding = stored[0].startswith(_RESERVED)
    tokens = pa.array(map(lines.unescape, stored[padding:]), pa.large_binary())
    return write(folder, name, tokens, buckets, is_integer, padding=padding)
