"""Integer vertex ids, in the number formats of NumPy and spreadsheets."""

import re
from collections.abc import Sequence
from decimal import Decimal

from ptmpi.apps.text_file import WHOLE, Cell, Row, TextFile

_GROUPED = re.compile(r"[1-9]\d{0,2}([ ,'\u2019]\d{3})+")
_POINT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_SCIENTIFIC = re.compile(r"\d(\.\d+)?e[+]\d\d", re.IGNORECASE)


def parse_vertex_ids(file: TextFile, cells: Sequence[Cell]) -> list[int] | None:
    """Return the ids in `cells`, or None if they are names."""
    texts = {text for _, text in cells}
    formats = (WHOLE, _GROUPED, _POINT_GROUPED, _SCIENTIFIC)
    if not all(any(pattern.fullmatch(text) for pattern in formats) for text in texts):
        return None
    if any("." not in text for text in texts):
        for row, text in cells:
            if _POINT_GROUPED.fullmatch(text):
                file.fail(
                    row, f"the vertex {text} could be a decimal or thousands. Remove the point."
                )
    if any(_POINT_GROUPED.fullmatch(text) and not WHOLE.fullmatch(text) for text in texts):
        return None
    return [_parse_id(file, row, text) for row, text in cells]


def _parse_id(file: TextFile, row: Row, text: str) -> int:
    if _GROUPED.fullmatch(text):
        return file.whole(row, re.sub(r"\D", "", text))
    if not _SCIENTIFIC.fullmatch(text):
        return file.whole(row, text)
    value = Decimal(text)
    if int(value.as_tuple().exponent) > 0 or value != int(value):
        file.fail(row, f"the vertex {text} is rounded or fractional. Save the ids with all digits.")
    return int(value)
