"""The weights of a file as numbers. A decimal mark is inferred from all of the file's weights."""

import re
from collections.abc import Sequence

import numpy as np

from ptmpi.apps.spins.terms import USABLE, is_usable
from ptmpi.apps.text_file import Cell, Row, TextFile

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,' \u2019])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d*)?"
)
_OTHER_MARK = {".": ",", ",": "."}


def parse_weights(file: TextFile, cells: Sequence[Cell]) -> np.ndarray:
    texts = [text.replace("\N{MINUS SIGN}", "-") for _, text in cells]
    distinct_texts = set(texts)
    decimal_marks = {mark for text in distinct_texts if (mark := _find_decimal_mark(text))}
    # Semicolons suggest a locale in which a point groups thousands.
    default_mark = "." if not decimal_marks and file.separator != ";" else None
    weights: dict[str, float] = {}
    for (row, _), text in zip(cells, texts, strict=True):
        if text not in weights:
            weights[text] = _parse_weight(file, row, text, decimal_marks, default_mark)
    return np.array([weights[text] for text in texts], float)


def _find_decimal_mark(text: str) -> str | None:
    """Return the decimal mark that `text` alone implies, if it implies one."""
    if _AMBIGUOUS.fullmatch(text):
        return None
    grouped = _GROUPED.fullmatch(text)
    if grouped and grouped["group"] in _OTHER_MARK:
        return _OTHER_MARK[grouped["group"]]
    return "," if "," in text else "." if "." in text else None


def _parse_weight(
    file: TextFile, row: Row, text: str, decimal_marks: set[str], default_mark: str | None
) -> float:
    digits = text
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        mark = ambiguous[1]
        if decimal_marks == {_OTHER_MARK[mark]}:
            digits = text.replace(mark, "")
        elif decimal_marks != {mark} and mark != default_mark:
            file.fail(
                row,
                f"{text} could be a decimal or thousands. Write it as "
                f"{text.replace(',', '.')}0 or as {text.replace(mark, '')}.",
            )
    elif grouped := _GROUPED.fullmatch(text):
        digits = text.replace(grouped["group"], "")
    try:
        weight = float(digits.replace(",", "."))
    except ValueError:
        file.fail(row, f"the weight {text!r} is not a number.")
    if not is_usable(weight):
        file.fail(row, f"the weight is {text}. {USABLE}")
    return weight
