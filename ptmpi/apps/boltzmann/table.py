"""A table of binary columns in a text file, with or without a title and a header."""

import itertools
import re
import statistics
from pathlib import Path

import numpy as np

from ptmpi.apps.boltzmann.codes import ACCEPTED, MISSING, OTHER, code_of
from ptmpi.apps.text_file import LINES_TO_LOOK_AT, WHOLE, Row, TextFile
from ptmpi.errors import InputError


class TableFile(TextFile):
    """`names` may be empty; `cells` is (row, column), and `body` has the rows' lines."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        binary = self._binary_columns()
        last = [cell for row in self.rows[-LINES_TO_LOOK_AT:][1:] for cell in _cells(row, binary)]
        # Above a table of numbers, y and t are names.
        in_words = 4 * sum(map(_is_word, last)) > len(last)
        shares = (_share_of_values(_cells(row, binary), in_words) for row in self.rows)
        above = list(itertools.takewhile(lambda share: share <= 0.5, shares))
        first = len(above) % len(self.rows)
        usual = min(
            statistics.median_low(len(row.cells) for row in self.rows[first:]), binary[-1] + 1
        )
        headers = [i for i in range(first) if len(self.rows[i].cells) >= usual]
        # A row with a value in it, or only numbers, is data if there are names above it.
        headers = [
            i for i in headers if not above[i] and not all(map(WHOLE.fullmatch, self.rows[i].cells))
        ] or headers
        self.names = self.rows[headers[-1]].cells if headers else []
        self.body = self.rows[headers[-1] + 1 if headers else first :]
        width = len(self.names) or max(len(row.cells) for row in self.body)
        self.cells = np.full((len(self.body), width), "", object)
        for place, row in enumerate(self.body):
            self._require_width(row, width)
            self.cells[place, : len(row.cells)] = row.cells

    def is_comment(self, line: str) -> bool:
        return bool(re.match(r"#([ #]|$)", line))

    def _split(self, line: str) -> list[str]:
        if self.separator is None and "\t" in line and re.search(r"[^\W\deE]", line):
            return [name.strip(' "') for name in line.rstrip().split("\t")]  # names may hold spaces
        return [cell.strip('"') for cell in super()._split(line)]

    def _binary_columns(self) -> list[int]:
        """Judged by rows from all over the file, since a column may be missing for long stretches."""
        rows = self.rows[:: -max(len(self.rows) // (10 * LINES_TO_LOOK_AT), 1)]
        places = {
            place
            for row in rows
            for place, cell in enumerate(row.cells)
            if code_of(cell) not in (MISSING, OTHER)
        }
        binary = [
            place
            for place in sorted(places)
            if 2 * sum(code_of(_cell(row, place)) == OTHER for row in rows) <= len(rows)
        ]
        if not binary:
            raise InputError(
                f"{self.path} holds no rows of {ACCEPTED}. Check the file, or recode its values."
            )
        return binary

    def _require_width(self, row: Row, width: int) -> None:
        """Empty cells at the end of a row are missing values, but only if separators mark them."""
        count = len(row.cells)
        if count < width and self.separator:
            count = min(self.lines[row.line - 1].count(self.separator) + 1, width)
        elif count < width:
            count += self.lines[row.line - 1].endswith("\t" * (width - count)) * (width - count)
        if count != width:
            self.fail(
                row,
                f"expected {width} cells, and found {count}. Give each column a name, and each "
                "row a value, ? or NA in every column.",
            )


def _cell(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def _cells(row: Row, places: list[int]) -> list[str]:
    return [cell for place in places if (cell := _cell(row, place))]


def _is_word(cell: str) -> bool:
    return cell.isalpha() and code_of(cell) not in (MISSING, OTHER)


def _share_of_values(cells: list[str], in_words: bool) -> float:
    counting = [[str(start + n) for n in range(len(cells))] for start in (0, 1)]
    if not cells or (cells in counting and "2" in cells):  # columns that are numbered, not named
        return 0.0
    values = (code_of(cell) != OTHER and (in_words or not _is_word(cell)) for cell in cells)
    return sum(values) / len(cells)
