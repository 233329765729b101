"""A vocabulary on disk: tft's text format, in which a token's line number is its id."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_remap import paths
from tfx_remap.steps import lines

# Holds an unknown id's line once values follow it. `!` is not base64, so no token is stored like this.
_UNKNOWN_LINE = lines.MARKER + b"!unknown"


@dataclass(frozen=True)
class VocabularyFile:
    name: str
    path: str
    size: int
    """The number of ids, the unknown ones included."""
    first_unknown: int
    buckets: int
    escaped: bool
    is_integer: bool
    added: int = 0
    """How many of the last tokens a previous graph did not have."""

    def read(self) -> list[bytes | None]:
        """The token of each id. An unknown id has None."""
        stored = paths.read_bytes(self.path).split(b"\n")[:-1]
        tokens = [None if line.startswith(_UNKNOWN_LINE) else lines.unescape(line) for line in stored]
        return tokens + [None] * (self.size - len(tokens))


def file_name(name: str) -> str:
    """Distinct for distinct names, also where the file system ignores letter case."""
    if re.fullmatch(r"[a-z0-9_]{1,100}", name) and not name.startswith("mapping_"):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', name)[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def describe(name: str, path: str, buckets: int, is_integer: bool) -> VocabularyFile:
    """A file that `write` made with no earlier ids."""
    text = paths.read_bytes(path)
    size = text.count(b"\n")
    return VocabularyFile(name, path, size + buckets, size, buckets, lines.MARKER in text, is_integer)


def write(
    folder: str,
    name: str,
    tokens: Sequence[bytes],
    buckets: int,
    is_integer: bool,
    earlier: Sequence[bytes | None] | None = None,
) -> VocabularyFile:
    """Writes `tokens` after the `earlier` ids, which all keep their place."""
    kept = list(earlier or [])
    reserved = kept.count(None)
    first_unknown = kept.index(None) if reserved else len(kept) + len(tokens)
    before = [token for token in kept[:first_unknown] if token is not None]
    after = [token for token in kept[first_unknown:] if token is not None] + list(tokens)
    (head, head_escaped), (tail, tail_escaped) = lines.join(before), lines.join(after)
    slots = b"".join(b"%s%d\n" % (_UNKNOWN_LINE, i) for i in range(reserved if after else 0))
    path = os.path.join(folder, file_name(name))
    paths.write(path, head + slots + tail)
    return VocabularyFile(
        name=name,
        path=path,
        size=len(before) + len(after) + (reserved or buckets),
        first_unknown=first_unknown,
        buckets=reserved or buckets,
        # Text that spells a slot's line may match it only where that is the id it would get anyway.
        escaped=head_escaped or tail_escaped or (bool(slots) and buckets != 1),
        is_integer=is_integer,
        added=0 if earlier is None else len(tokens),
    )
