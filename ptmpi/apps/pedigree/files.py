"""Reading a pedigree: a table with named columns, a LINKAGE file, or rows from Python."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.apps.pedigree.genetics import ALLELES, observation
from ptmpi.apps.pedigree.people import Entry, People, linked_people
from ptmpi.apps.text_file import LINES_TO_LOOK_AT, Row, TextFile, is_blank, plain_heading
from ptmpi.errors import InputError

# The first spelling that is found counts.
_HEADINGS = {
    "id": ("id", "iid", "personid", "individualid", "person", "individual", "name"),
    "father": ("father", "fatherid", "dad", "dadid", "sire", "pat"),
    "mother": ("mother", "motherid", "mom", "mum", "momid", "dam", "mat"),
    "blood_type": ("bloodtype", "bloodgroup", "abo", "abotype", "abogroup", "blood", "phenotype"),
    "family": ("family", "familyid", "famid", "fid", "pedigree", "ped"),
}
_COLUMNS = ("id", "father", "mother", "blood_type")
_SEXES = {"0", "1", "2", "-9", "m", "f", "u", "x", "male", "female"}
_PHENOTYPE = re.compile(r"x|[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_LINKAGE = "family, id, father, mother, sex, a phenotype if any, and a blood type or two alleles"


def read_people(data: Any) -> People:
    if not isinstance(data, str):
        header, *rows = _python_rows(data)
        return linked_people(_table_entries(header, rows, "the pedigree", "row"), "the pedigree")
    file = _PedigreeFile(Path(data))
    rows = [row for row in file.rows if not re.match(r"#(\W|$)", row.cells[0])]
    top = next((n for n, row in enumerate(rows[:LINES_TO_LOOK_AT]) if _is_header(row.cells)), None)
    if top is None or _heads_linkage(rows[top].cells):
        return linked_people(_linkage_entries(file, rows if top is None else rows[top + 1 :]), data)
    header, rows = rows[top], _without_notes(file, rows[top + 1 :])
    for row in rows:
        if file.separator is None and len(row.cells) != len(header.cells):
            file.fail(row, "between spaces a blank cell cannot be seen. Write ? in it, or use CSV.")
        if len(row.cells) > len(header.cells):
            file.fail(
                row,
                f"there are {len(row.cells)} cells under {len(header.cells)} headings. "
                "Put quotes round a cell that holds the separator.",
            )
    return linked_people(_table_entries(header, rows, data, "line"), data)


def _without_notes(file: TextFile, rows: list[Row]) -> list[Row]:
    """A line with no separator, which no other row mentions, is not a person."""
    mentioned = {cell for row in rows for cell in row.cells[1:]}
    rows = [
        row
        for row in rows
        if (file.separator or " ") in file.lines[row.line - 1] or row.cells[0] in mentioned
    ]
    return _unless_commented_out(file, rows, mentioned)


def _unless_commented_out(file: TextFile, rows: list[Row], mentioned: set[str]) -> list[Row]:
    marked = [row for row in rows if row.cells[0].startswith("#")]
    if 2 * len(marked) <= len(rows):
        for row in (row for row in marked if row.cells[0] not in mentioned):
            file.fail(
                row,
                f"{row.cells[0]} may be a name or a comment. Put a space after the #, or drop it.",
            )
    return rows


class _PedigreeFile(TextFile):
    def choose_separator(self, lines: list[str]) -> str | None:
        """The header knows best, since rows may leave out their last, blank cells."""
        for line in lines[:LINES_TO_LOOK_AT]:
            for mark in ",;\t|":
                if _is_header(next(csv.reader([line[:10_000]], delimiter=mark))):
                    return mark
        separator = super().choose_separator(lines)
        if separator == "," and _is_linkage_row(lines[-1].partition(",")[0].split()):
            return None  # the comma is the decimal mark of a phenotype
        return separator


def _is_linkage_row(cells: list[str]) -> bool:
    return len(cells) > 4 and cells[4].lower() in _SEXES


def _columns(headings: list[str]) -> dict[str, list[int]]:
    """Where each column that we know stands."""
    plain, columns = list(map(plain_heading, headings)), {}
    for column, spellings in _HEADINGS.items():
        if found := next((spelling for spelling in spellings if spelling in plain), None):
            columns[column] = [place for place, name in enumerate(plain) if name == found]
    return columns


def _is_header(cells: list[str]) -> bool:
    return {"id", "father", "mother"} <= _columns(cells).keys()


def _heads_linkage(cells: list[str]) -> bool:
    columns = _columns(cells)
    first = [columns.get(name) for name in ("family", "id", "father", "mother")]
    # Before two alleles, a phenotype is an affection status.
    is_typed = any(
        plain_heading(cells[place]) != "phenotype" or place == len(cells) - 1
        for place in columns.get("blood_type", ())
    )
    return (
        first == [[0], [1], [2], [3]]
        and [*map(plain_heading, cells[4:5])] == ["sex"]
        and not is_typed
    )


def _table_entries(header: Row, rows: list[Row], source: str, unit: str) -> list[Entry]:
    columns = _columns(header.cells)
    for name in _COLUMNS:
        if (count := len(columns.get(name, ()))) != 1:
            raise InputError(
                f"{source} has {count or 'no'} columns called {name}. "
                f"It needs one each of {', '.join(_COLUMNS)}."
            )
    entries = []
    for row in rows:
        cells = {
            name: "".join(row.cells[places[0] : places[0] + 1]) for name, places in columns.items()
        }
        place = f"{unit} {row.line}"
        if row.cells == header.cells or not any(cells.values()):
            continue
        if not cells["id"]:
            raise InputError(f"{source}, {place}: the id is blank. Give each person one.")
        observed = "" if is_blank(text := cells["blood_type"]) else observation(text)
        if observed is None:
            zero = " A zero could mean either." if text == "0" else ""
            raise InputError(
                f"{source}, {place}: {cells['id']} has the blood type {text!r}. "
                f"Write A, B, AB or the letter O, or leave it blank if it is unknown.{zero}"
            )
        names = cells["id"], cells["father"], cells["mother"]
        entries.append(Entry(place, cells.get("family", ""), *names, observed))
    # Where ids are unique, a family is only a label, and parents may belong to another.
    unique = len({entry.name for entry in entries}) == len(entries)
    return [entry._replace(family="") for entry in entries] if unique else entries


def _linkage_entries(file: TextFile, rows: list[Row]) -> list[Entry]:
    is_person = [_is_linkage_row(row.cells) for row in rows]
    if not any(is_person[:LINES_TO_LOOK_AT]):
        raise InputError(
            f"{file.path} is not a pedigree. Put the header {','.join(_COLUMNS)} above its rows, "
            f"or give a LINKAGE file: {_LINKAGE}."
        )
    families = {row.cells[0] for row, good in zip(rows, is_person, strict=True) if good}
    families |= {row.cells[0] for row in rows if row.cells[2:4] == ["0", "0"]}
    rows = rows[next(n for n, row in enumerate(rows) if row.cells[0] in families) :]  # not a title
    rows = [row for row in rows if len(row.cells) > 4 or not row.cells[0].startswith("#")]
    rows = _unless_commented_out(file, rows, set())
    # Tabs may part the columns and a space the two alleles.
    tails = [_split_alleles(" ".join(row.cells[5:])) for row in rows]
    has_phenotype = _has_phenotype_column(tails)
    entries = []
    for row, tail in zip(rows, tails, strict=True):
        if not tail or len(tail) != len(tails[0]) or len(tail) - has_phenotype > 2:
            file.fail(row, f"each row of a LINKAGE file must hold the same columns: {_LINKAGE}.")
        if (observed := _linkage_observation(tail[has_phenotype:])) is None:
            file.fail(
                row,
                f"{' '.join(tail[has_phenotype:])!r} is neither a blood type nor two ABO alleles. "
                "Write them with the letters A, B and O, and 0 for unknown: numbered alleles and "
                "binary factors do not say which allele is which.",
            )
        family, name, father, mother = row.cells[:4]
        entries.append(Entry(f"line {row.line}", family, name, father, mother, observed))
    if has_phenotype:
        _require_no_binary_factors(file, rows, tails)
    return entries


def _split_alleles(text: str) -> list[str]:
    return [
        part
        for word in text.split()
        for part in ([word] if is_blank(word) else word.split("/"))
        if part
    ]


def _has_phenotype_column(tails: list[list[str]]) -> bool:
    """Whether the cells after the sex begin with an affection status or a quantitative trait."""
    if not all(len(tail) > 1 for tail in tails):
        return False
    known = [tail[0] for tail in tails if not is_blank(tail[0])]
    return all(map(_PHENOTYPE.fullmatch, known)) and (bool(known) or len(tails[0]) > 2)


def _require_no_binary_factors(file: TextFile, rows: list[Row], tails: list[list[str]]) -> None:
    """The factors `1 0` (type A) and `0 0` (type O) would pass for a phenotype and no blood type."""
    if any(tail[0] not in ("0", "1") or set(tail[1:]) != {"0"} for tail in tails):
        return
    for row, tail in zip(rows, tails, strict=True):
        if tail[0] == "1":
            file.fail(
                row,
                f"{' '.join(tail)!r} may be binary factors, which do not say which allele is "
                "which. Write blood types with the letters A, B and O, or ? if nobody is typed.",
            )


def _linkage_observation(cells: list[str]) -> str | None:
    known = [cell.upper() for cell in cells if cell != "0" and not is_blank(cell)]
    if len(cells) == 1 or not known:
        return observation("".join(known))
    return "".join(sorted(known)).ljust(2, "?") if set(known) <= set(ALLELES) else None


def _python_rows(data: Any) -> list[Row]:
    """A header and the rows of a DataFrame, a dict of columns, or a list of dicts or tuples."""
    field_names = getattr(getattr(data, "dtype", None), "names", None)
    if field_names and _is_header(list(field_names)):
        data = {name: data[name] for name in field_names}
    try:
        if hasattr(data, "keys"):
            headings = list(data.keys())
            rows: list[Any] = list(zip(*(data[key] for key in headings), strict=True))
        elif (rows := list(data)) and isinstance(rows[0], Mapping):
            headings = list({key: None for row in rows for key in row})
            rows = [[row.get(key) for key in headings] for row in rows]
        else:
            headings = list(_COLUMNS)
        if any(isinstance(row, str) or len(row) != len(headings) for row in rows):
            raise ValueError
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"a pedigree is a file, a table, or a list of rows ({', '.join(_COLUMNS)})."
        ) from None
    return [Row(number, list(map(_cell, row))) for number, row in enumerate([headings, *rows])]


def _cell(value: Any) -> str:
    is_missing = value is None or value is np.ma.masked or str(value) in ("nan", "<NA>")
    return "" if is_missing else str(value).strip()
