"""The one grammar for a number written as text. Python's `re`, Arrow and TensorFlow all take these patterns."""

import decimal
import re

NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
"""What is read where a number is asked for."""
CODE = r"[-+]?0[0-9].*|\+[0-9]{7,}"
"""Numbers that are not taken for one unless asked, since they would lose something: 007, +4930123456."""
WITH_MARKS = (
    "[-+]?[0-9]+(?:[. '\u00a0\u202f][0-9]{3})*,[0-9]+|[-+]?[0-9]{1,3}(?:[,'\u00a0\u202f][0-9]{3})+(?:\\.[0-9]+)?"
)
"""Numbers with a comma or a thousands mark, which mean different things in different countries."""
POINT_OR_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"
"""Where cells are separated by semicolons, 1.200 may well be 1200."""
SCIENTIFIC = r"[-+]?[0-9.]+[eE][-+][0-9]+"
"""R, NumPy and spreadsheets write integers so too, as in 1e+05, so it does not make a whole number a float."""
_OTHER_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\uff10-\uff19"
ODDLY_WRITTEN = "|".join(
    [
        "[\u2212\u2013][0-9][0-9.,]*",
        r"\([0-9.,]+\)",
        "[0-9][0-9.,]*-",
        r"-?[1-9][0-9]{0,2}(?:\.[0-9]{3}){2,}",
        f"[-\u2212\uff0d]?[0-9.]*[{_OTHER_DIGITS}][0-9{_OTHER_DIGITS}.\uff0e]*",
    ]
)
"""As by a word processor, an accountant or another script: a long minus, (4), 4-, 1.234.567, or full-width digits."""
SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None", "-", "?", "<NA>", "\\N")
"""The ways of writing that there is no number."""

_NUMBER, _CODE, _DIGITS = re.compile(NUMBER), re.compile(CODE), re.compile(r"[-+]?[0-9]+")
_SCIENTIFIC = re.compile(SCIENTIFIC)


def number(text: str) -> int | float | None:
    """`text` as a number, or None if it is a word, a code, or an integer past int64. 0.50 and 1E-05 are floats."""
    text = text.strip()
    if not _NUMBER.fullmatch(text) or _CODE.fullmatch(text):
        return None
    if _DIGITS.fullmatch(text):
        return whole(text)
    exact = whole(text) if _SCIENTIFIC.fullmatch(text) else None
    return float(text) if exact is None else exact


def whole(text: str) -> int | None:
    """The exact int64 that `text` stands for, however it is written: 007, 7.0, 7e0. None if there is none."""
    text = text.strip()
    if not _NUMBER.fullmatch(text) or not abs(float(text)) <= 2**63:
        return None
    try:
        exact = decimal.Decimal(text)
    except decimal.InvalidOperation:  # an exponent of some twenty digits
        return None
    return int(exact) if exact == int(exact) and -(2**63) <= exact < 2**63 else None
