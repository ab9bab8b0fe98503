"""A text file as rows of cells, with errors that name the line."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from ptmpi.apps.decoding import read_text
from ptmpi.errors import InputError

WHOLE = re.compile(r"[+-]?\d+(\.0*)?")
_BLANKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "unknown"}
LINES_TO_LOOK_AT = 30  # for a header, or the separator
_COMPLETE_QUOTED_CELL = re.compile(r'(?<![^,;|\t ])"(?:[^"]|"")*+"')
_OPENING_QUOTE = re.compile(r'(?:^|[,;|\t]) *"')
_CLOSING_QUOTE = re.compile(r'(?:[^"]|"")*+" *(?:[,;|\t]|$)')
_UNCLOSED_QUOTE = "a quoted cell never ends. Close the quote, or delete it."


def is_blank(text: str) -> bool:
    """Whether a cell is one of the ways in which people write that a value is missing."""
    return text.lower() in _BLANKS


def plain_heading(text: str) -> str:
    """Without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", text.lower())


class Row(NamedTuple):
    line: int
    cells: list[str]


Cell = tuple[Row, str]


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = unicodedata.normalize("NFKC", read_text(path)).splitlines()
        records = list(self._read_records())
        self.separator = self.choose_separator([self.lines[number - 1] for number, _ in records])
        self.rows: list[Row] = []
        for number, source_lines in records:
            row = Row(number, self._split(self.lines[number - 1]))
            if len(source_lines) > 1:
                self._require_one_row(row, source_lines)
            if row.cells:
                self.rows.append(row)

    def _read_records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line number and the source lines of each record.

        A record spans several lines if a quoted cell holds line breaks. Its entry in `lines`
        becomes the whole record, on one line.
        """
        numbered_lines = enumerate(self.lines, 1)
        for number, line in numbered_lines:
            text = line.strip()
            if not text or text.startswith("```") or self.is_comment(text):
                continue
            source_lines = [line]
            is_open = _ends_inside_quotes(line)
            while is_open:
                _, continuation = next(numbered_lines, (0, None))
                if continuation is None:
                    self.fail(Row(number, []), _UNCLOSED_QUOTE)
                source_lines.append(continuation)
                if '"' in continuation.replace('""', ""):
                    if not _CLOSING_QUOTE.match(continuation):
                        self.fail(Row(number, []), _UNCLOSED_QUOTE)
                    is_open = _ends_inside_quotes(" ".join(source_lines))
            self.lines[number - 1] = self.normalize_record(" ".join(source_lines))
            yield number, source_lines

    def _require_one_row(self, row: Row, source_lines: list[str]) -> None:
        """Refuse two stray quotes, such as ditto marks, that enclose complete rows."""
        widths = [len(line.split(self.separator)) for line in source_lines]
        if len(row.cells) > 1 and sum(width >= len(row.cells) for width in widths) > 1:
            self.fail(
                row,
                f"a quoted cell runs to line {row.line + len(source_lines) - 1}, over lines that "
                "may be rows. Delete the quotes, or the line breaks between them.",
            )

    def normalize_record(self, record: str) -> str:
        return record

    def is_comment(self, line: str) -> bool:
        return False  # a header, an id or a missing value may begin with #

    def choose_separator(self, lines: list[str]) -> str | None:
        return _separator(lines[-LINES_TO_LOOK_AT:])

    def _split(self, line: str) -> list[str]:
        if self.separator is None:
            return line.split()
        parts = (
            next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            if '"' in line
            else line.split(self.separator)
        )
        cells = [cell.strip() for cell in parts]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def fail(self, row: Row, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {row.line}: {problem}")

    def whole(self, row: Row, text: str) -> int:
        if not WHOLE.fullmatch(text) or len(text) > 30:
            self.fail(row, f"{text!r} is not a whole number.")
        return int(text.partition(".")[0])


def _ends_inside_quotes(line: str) -> bool:
    return '"' in line and bool(_OPENING_QUOTE.search(_COMPLETE_QUOTED_CELL.sub("", line)))


def _separator(lines: list[str]) -> str | None:
    """None stands for any white space."""
    for mark in ";|\t,":
        if 2 * sum(mark in line for line in lines) > len(lines):
            decimal_commas = mark == "," and all(
                re.fullmatch(r"[^,]*\d\s+[^,]*\d(,\d+)?\s*", line) for line in lines
            )
            mixed = (
                mark == "\t"
                and not any(re.search(r"[^\W\deE]", line) for line in lines[1:])
                and not any("\t\t" in line or line[0] == "\t" for line in lines)
            )
            return None if decimal_commas or mixed else mark
    return None
