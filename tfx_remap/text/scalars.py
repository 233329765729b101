"""Values written in a spec, and their conversion to a feature's type."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from tfx_remap.errors import RemapError, show
from tfx_remap.text import numerals
from tfx_remap.text.documents import DecimalText

_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,15}")
_TRUTHS = {"true": "1", "false": "0"}


def _scalar(value: Any) -> int | float | str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
        if "\ufffd" in value:
            raise RemapError(f"{show(value)} is not UTF-8 text. A spec holds text and numbers only.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float):
        return value
    hint = " Quote it if it is text." if value is None else ""
    raise RemapError(f"expected text or a number, but got {show(value)}.{hint}")


def as_result(value: Any) -> Any:
    """A value that a mapping gives: text, a number, or a vector of them."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_single_result(item) for item in value]
    return _single_result(value)


def _single_result(value: Any) -> int | float | str:
    if isinstance(value, DecimalText):
        return float(value)
    return int(value) if isinstance(value, bool) else _scalar(value)


def as_mapping(given: Any) -> dict[str, Any]:
    return from_pairs(pairs_of(given))


def pairs_of(given: Any) -> Collection[tuple[Any, Any]]:
    if not isinstance(given, Mapping):
        raise RemapError(f"expected keys with their values, like {{cat: 0}}, but got {show(given)}.")
    return given.items()


def from_pairs(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if value is None:
            raise RemapError(f"the key {show(key)} has no value. Write `key: value`, with a space after the colon.")
        result = as_result(value)
        text = str(int(key) if isinstance(key, bool) else _scalar(key))
        if mapping.setdefault(text, result) is not result and mapping[text] != result:
            raise RemapError(f"the key {show(key)} is mapped two ways. Keep one of them.")
    return mapping


def first_number(results: Iterable[Any]) -> int | float | None:
    """Among single values and vectors."""
    flat = (item for result in results for item in (result if isinstance(result, list) else [result]))
    return next((item for item in flat if not isinstance(item, str)), None)


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, np.ndarray | range) else value


Scalar = Annotated[int | float | str, BeforeValidator(_scalar)]
Scalars = Annotated[list[Scalar], BeforeValidator(_as_list)]


def convert(values: Sequence[Any], dtype: Any) -> np.ndarray:
    """`values` in a feature's numpy type. Text is held as bytes objects."""
    if dtype in (object, np.object_):
        try:
            return np.fromiter(map(str.encode, map(str, values)), object, len(values))
        except UnicodeEncodeError as error:
            raise RemapError(f"{show(error.object)} is not valid Unicode. Retype it.") from None
    if np.issubdtype(dtype, np.integer):
        typed = {value: _integer(value) for value in dict.fromkeys(values)}
        return np.fromiter(map(typed.__getitem__, values), np.int64, len(values))
    return as_floats(np.array([_real(value) for value in values], np.float64), dtype)


def as_floats(exact: np.ndarray, dtype: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = exact.astype(dtype)
    lost = np.isinf(rounded) & ~np.isinf(exact)
    if lost.any():
        raise RemapError(f"{exact[lost][0]} does not fit in {np.dtype(dtype).name}. Use a smaller number.")
    return rounded


def integer_in(text: str) -> int | None:
    """What `text` means for a feature of integers. Colours are written like 0x800000."""
    return int(text, 16) if _HEXADECIMAL.fullmatch(text) else numerals.whole(_TRUTHS.get(text.lower(), text))


def _integer(value: Any) -> int:
    if (number := integer_in(text := str(value))) is not None:
        return number
    if _is_number(text) and 2**63 <= abs(float(text)) < math.inf:
        raise RemapError(f"{show(value)} does not fit in int64. Use a smaller number, or quote it as text.")
    raise RemapError(
        f"{show(value)} is not an integer, but the feature holds integers. Correct it, or `cast` the feature."
    )


def _real(value: Any) -> float:
    if isinstance(value, float):
        return value
    if not _is_number(text := str(value)) and text.lower() != "nan":
        raise RemapError(
            f"{show(value)} is not a number, but the feature holds floats. Correct it, or `cast` the feature."
        )
    return float(text)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(numerals.NUMBER, text.strip()))
