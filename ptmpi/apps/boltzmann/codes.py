"""The ways in which people write a binary value, or the lack of one."""

import functools

import numpy as np

from ptmpi.apps.text_file import is_blank

ZERO, ONE, MINUS_ONE, MISSING, OTHER = range(5)
ACCEPTED = "0/1, -1/+1, y/n or true/false"

_NUMBERS = {0: ZERO, 1: ONE, -1: MINUS_ONE}
_WORDS = {
    **dict.fromkeys(("n", "no", "f", "false"), ZERO),
    **dict.fromkeys(("y", "yes", "t", "true"), ONE),
}


@functools.lru_cache(maxsize=1024)
def code_of(text: str) -> int:
    word = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if is_blank(word):
        return MISSING
    if word in _WORDS:
        return _WORDS[word]
    try:
        return _NUMBERS.get(float(word.replace(",", ".")), OTHER)  # type: ignore[call-overload]
    except ValueError:
        return OTHER


def codes_of(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind not in "biuf":
        flat = np.fromiter(map(code_of, map(str, cells.flat)), np.int8, cells.size)
        return flat.reshape(cells.shape)
    codes = np.full(cells.shape, OTHER, np.int8)
    for number, code in _NUMBERS.items():
        codes -= (cells == number) * np.int8(OTHER - code)
    codes[np.isnan(cells)] = MISSING
    return codes
