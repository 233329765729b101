"""A mapping's keys and values, as Arrow columns."""

import itertools
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_remap.errors import RemapError, show
from tfx_remap.text import numerals

_SPOILT = re.compile(
    "|".join(
        [numerals.WITH_MARKS, numerals.ODDLY_WRITTEN, numerals.SPREADSHEET_ERROR, *map(re.escape, numerals.MISSING)]
    )
)


@dataclass(frozen=True)
class Entries:
    keys: pa.StringArray
    """Distinct, and as typed."""
    texts: pa.StringArray
    """The values as typed, with vectors laid flat."""
    numbers: np.ndarray | None
    """The same values as int64 or float64, if all are numbers."""
    width: int | None = None
    """Of each vector. None for single values."""
    doubtful_key: str | None = None
    """The first name in a header that nothing tells apart from an entry."""

    @classmethod
    def of(cls, mapping: Mapping[str, Any]) -> "Entries":
        """From values that have their types: text, numbers, or lists of them."""
        widths = {len(value) if isinstance(value, list) else None for value in mapping.values()}
        if len(widths) > 1 or 0 in widths:
            raise uneven_values()
        width = next(iter(widths), None)
        flat = list(itertools.chain.from_iterable(mapping.values()) if width else mapping.values())
        kinds = set(map(type, flat))
        numbers = None if str in kinds else _as_array(flat, float in kinds)
        return cls(text_array(list(mapping)), text_array(list(map(str, flat))), numbers, width)

    def with_composed_keys(self) -> "Entries":
        """Some programs save ö as o and a mark. Such a key also matches the usual form, unless that is a key too."""
        if not (places := np.flatnonzero(~pc.string_is_ascii(self.keys).to_numpy(zero_copy_only=False))).size:
            return self
        typed = dict(zip(self.keys.take(places).to_pylist(), places.tolist(), strict=True))
        composed = {unicodedata.normalize("NFC", key): place for key, place in typed.items()}
        # A few signs, such as that for kelvin, compose to ASCII. They stay as they are.
        if not (added := {key: place for key, place in composed.items() if key not in typed and not key.isascii()}):
            return self
        rows, width = np.append(np.arange(len(self.keys)), list(added.values())), self.width or 1
        cells = (rows[:, None] * width + np.arange(width)).ravel()
        keys = pa.concat_arrays([self.keys, text_array(list(added))])
        return replace(
            self, keys=keys, texts=self.texts.take(cells), numbers=None if self.numbers is None else self.numbers[cells]
        )

    def as_dict(self, as_text: bool = False) -> dict[str, Any]:
        flat = self.texts.to_pylist() if as_text or self.numbers is None else self.numbers.tolist()
        values = [flat[i : i + self.width] for i in range(0, len(flat), self.width)] if self.width else flat
        return dict(zip(self.keys.to_pylist(), values, strict=True))


def uneven_values() -> RemapError:
    return RemapError("the values, and any `default`, must all be single values or vectors of one length.")


def text_array(texts: list[Any], kind: pa.DataType | None = None) -> pa.Array:
    try:
        return pa.array(texts, kind or pa.string())
    except UnicodeEncodeError as error:
        raise RemapError(f"{show(error.object)} is not valid Unicode. Retype it.") from None


def numbers_in(cells: pa.StringArray) -> np.ndarray | None:
    """The cells as numbers, or None if they are text."""
    encoded = cells.dictionary_encode()
    numbers, spoilt = [], None
    for cell in encoded.dictionary.to_pylist():
        if (number := numerals.number(cell)) is not None:
            numbers.append(number)
        elif _SPOILT.fullmatch(cell):
            spoilt = spoilt or cell
        else:
            return None
    if spoilt is None:
        return _as_array(numbers, float in set(map(type, numbers)))[encoded.indices.to_numpy()]
    if re.fullmatch(numerals.WITH_MARKS, spoilt):
        raise RemapError(f"{show(spoilt)} may be a decimal or have a thousands mark. Write numbers like 1234.5.")
    if not numbers:
        return None
    what = "a spreadsheet's error" if spoilt.startswith("#") else "no plain number"
    raise RemapError(
        f"{show(spoilt)} is {what}, among numbers, and would turn them all into text. Correct or remove that entry. "
        "If they are text, quote them in a JSON or YAML file."
    )


def _as_array(numbers: list[Any], has_floats: bool) -> np.ndarray:
    try:
        return np.array(numbers, np.float64 if has_floats else np.int64)
    except OverflowError:
        largest = max(numbers, key=abs)
        raise RemapError(f"{show(largest)} does not fit in int64. Use a smaller number, or quote it as text.") from None
