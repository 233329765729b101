"""The error that users see, and helpers that keep its message short."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

_LONGEST_VALUE = 80
_MOST_LISTED = 12


class RemapError(Exception):
    """A fault in the spec, the data or the call. The message names the cause and the remedy."""


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Puts `where` in front of any RemapError raised inside."""
    try:
        yield
    except RemapError as error:
        raise RemapError(f"{where}: {error}") from None


def shorten(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Cuts out the middle, since a path says most at its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[-limit // 2 :]}"


def show(value: object) -> str:
    """A value as it appears in a message: quoted if text, on one line, and short."""
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            value = value.decode()
    return shorten(repr(value))


def listing(names: Iterable[object]) -> str:
    shown = [show(name) for name in names]
    rest = len(shown) - _MOST_LISTED
    return (", ".join(shown[:_MOST_LISTED]) or "none") + (f" and {rest} more" if rest > 0 else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(shorten(name).lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {show(by_lower[nearest[0]])}?"
    return f"Choose from: {listing(sorted(by_lower.values()))}."
