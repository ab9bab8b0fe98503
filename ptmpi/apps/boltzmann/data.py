"""The complete rows of the chosen columns, from a file, an array or a data frame."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.apps.boltzmann import codes
from ptmpi.apps.boltzmann.table import TableFile
from ptmpi.apps.masked_values import split_mask
from ptmpi.errors import MOST_LISTED, InputError, listed, suggestion

MOST_COLUMNS = 500
_ROWS_AT_ONCE = 2**14  # single precision counts exactly to far beyond this


@dataclass
class Data:
    rows: np.ndarray  # (row, column) of 0 and 1
    names: list[str]
    dropped: int = 0

    @property
    def size(self) -> int:
        return len(self.names)

    @functools.cached_property
    def moments(self) -> np.ndarray:
        return pair_counts(self.rows) / len(self.rows)


def pair_counts(rows: np.ndarray) -> np.ndarray:
    """For each two columns, the rows in which both are 1."""
    counts = np.zeros((rows.shape[1], rows.shape[1]))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[first : first + _ROWS_AT_ONCE].astype(np.float32)
        counts += part.T @ part
    return counts


def read_data(source: Any, columns: Sequence[str] | None, drop: Sequence[str] | None) -> Data:
    cells, given, place = _cells(source)
    names = [
        (given[column] if given else "") or f"x{column + 1}" for column in range(cells.shape[1])
    ]
    chosen = _chosen(names, columns, drop)
    names, cells = [names[column] for column in chosen], cells[:, chosen]
    found = codes.codes_of(cells)
    _require_binary(found, cells, names, place)
    missing = found == codes.MISSING
    complete = ~missing.any(axis=1)
    if not complete.any():
        raise InputError(
            f"no row is complete; {names[missing.sum(axis=0).argmax()]} lacks the most values. "
            "Leave such columns out with --drop."
        )
    rows = np.ascontiguousarray(found[complete] == codes.ONE).view(np.uint8)
    return Data(rows, names, len(found) - len(rows))


def _cells(source: Any) -> tuple[np.ndarray, list[str], Callable[[int], str]]:
    """The cells, any names of columns, and a way to tell the user where a row is."""
    if isinstance(source, str | os.PathLike):
        file = TableFile(Path(source))
        return file.cells, file.names, lambda row: f"on line {file.body[row].line} of {file.path}"
    if field_names := getattr(getattr(source, "dtype", None), "names", None):
        source = {name: source[name] for name in field_names}
    if isinstance(source, Mapping):
        return (
            _cells(list(source.values()))[0].T,
            list(map(str, source)),
            lambda row: f"in row {row}",
        )
    try:
        cells, mask = split_mask(source.toarray() if hasattr(source, "toarray") else source)
    except ValueError:
        raise InputError("the rows of the data differ in length. Mark gaps with NaN.") from None
    if cells.ndim != 2 or not cells.size:
        raise InputError(
            f"the data have the shape {cells.shape}. Give a file, or a table of rows by columns."
        )
    if mask.any():
        cells = cells.astype(float if cells.dtype.kind in "biuf" else object)
        cells[mask] = np.nan
    return cells, list(map(str, getattr(source, "columns", []))), lambda row: f"in row {row}"


def _chosen(
    names: list[str], columns: Sequence[str] | None, drop: Sequence[str] | None
) -> list[int]:
    def places(wanted: str) -> list[int]:
        exact = [place for place, name in enumerate(names) if name == wanted]
        alike = [place for place, name in enumerate(names) if name.lower() == wanted.lower()]
        if not alike:
            raise InputError(f"there is no column {wanted!r}. {suggestion(wanted, names)}")
        return exact or alike

    dropped = {place for name in drop or () for place in places(name)}
    wanted = range(len(names)) if columns is None else [p for name in columns for p in places(name)]
    chosen = [place for place in wanted if place not in dropped]
    if not 0 < len(chosen) <= MOST_COLUMNS:
        raise InputError(
            f"a fit takes 1 to {MOST_COLUMNS} columns, and this has {len(chosen):,}. "
            "Choose them with --columns; each row must be one observation."
        )
    kept = [names[place] for place in chosen]
    for name in (name for name in kept if kept.count(name) > 1):
        raise InputError(f"the column {name!r} occurs twice. Rename one, or choose it once.")
    return chosen


def _require_binary(
    found: np.ndarray, cells: np.ndarray, names: list[str], place: Callable[[int], str]
) -> None:
    three_valued = (found == codes.ZERO).any(axis=0) & (found == codes.MINUS_ONE).any(axis=0)
    wrong = (found == codes.OTHER) | ((found == codes.MINUS_ONE) & three_valued)
    if not len(columns := np.flatnonzero(wrong.any(axis=0))):
        return
    row, culprits = int(wrong[:, columns[0]].argmax()), [names[column] for column in columns]
    subject = "the column {} is" if len(culprits) == 1 else "the columns {} are"
    raise InputError(
        f"{subject.format(listed(culprits))} not binary: {culprits[0]} holds "
        f"{str(cells[row, columns[0]])!r} {place(row)}. Write each column as {codes.ACCEPTED}, "
        f"or leave out with --drop {','.join(culprits[:MOST_LISTED])}."
    )
