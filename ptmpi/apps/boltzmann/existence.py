"""Whether the likelihood has a finite maximum and, if not, which columns are to blame.

It has none just when some quadratic that is not constant takes its least value on every row. Then
moving the parameters along that quadratic raises the likelihood for ever.
"""

import itertools
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from scipy import special

from ptmpi.apps.boltzmann.data import Data, pair_counts
from ptmpi.apps.boltzmann.machine import CHEAP_TO_ENUMERATE
from ptmpi.apps.boltzmann.newton import climb, fit_exactly
from ptmpi.errors import InputError, listed

_FIRST_ROWS_A_COLUMN = 12
_REMEDY = "Give a penalty such as --l2 0.001, or leave columns out with --drop."


def empty_cells(data: Data) -> list[str]:
    """The causes that involve the fewest columns, if one, two or three are enough."""
    both, rows = np.rint(data.moments * len(data.rows)), len(data.rows)
    for causes in (_constant_columns, _empty_pairs, _empty_triples):
        if found := list(itertools.islice(causes(both, rows, data.names), 10_000)):
            return found
    return []


def _constant_columns(both: np.ndarray, rows: int, names: list[str]) -> Iterator[str]:
    for name, ones in zip(names, both.diagonal(), strict=True):
        if ones in (0, rows):
            yield f"{name} is always {int(ones > 0)}"


def _empty_pairs(both: np.ndarray, rows: int, names: list[str]) -> Iterator[str]:
    first, second = both.diagonal()[:, None], both.diagonal()
    cells = np.array([[rows - first - second + both, second - both], [first - both, both]])
    for i, j, a, b in np.argwhere(np.triu(cells == 0, 1).transpose(2, 3, 0, 1)):
        yield f"no row has {names[i]} = {a} with {names[j]} = {b}"


def _empty_triples(both: np.ndarray, rows: int, names: list[str]) -> Iterator[str]:
    """The count of a pattern and its opposite together follows from those of disagreements."""
    apart = both.diagonal()[:, None] + both.diagonal() - 2 * both
    for i in range(len(names)):
        around = apart[i, :, None] + apart[i]
        for j, k in np.argwhere(np.triu(around == apart, 1)):
            if i not in (j, k):
                yield f"{names[i]} never differs from both {names[j]} and {names[k]}"
        for j, k in np.argwhere(np.triu(around + apart == 2 * rows, 1)):
            if i < j:
                yield f"{names[i]}, {names[j]} and {names[k]} are never all alike"


def refuse(causes: list[str]) -> NoReturn:
    raise InputError(
        f"the likelihood has no finite maximum, because {listed(causes, '; ')}. {_REMEDY}"
    )


def exact_maximum(data: Data) -> np.ndarray:
    """The form of greatest likelihood, or an error that names the columns which rule one out."""
    if causes := empty_cells(data):
        refuse(causes)
    form, escape, has_maximum = fit_exactly(data)
    if not has_maximum:
        names = ", ".join(_fewest_culprits(data, escape).names)
        refuse([f"the patterns of {names} that never occur could all be given no weight"])
    return form


def require_maximum(data: Data) -> None:
    """As `exact_maximum` decides, for any number of columns.

    Flipping one entry of a row cannot lower the quadratic. So a column can take part in it only
    if the other columns that do so separate its 0s from its 1s.
    """
    if causes := empty_cells(data):
        refuse(causes)
    suspects = data
    for rows in (_FIRST_ROWS_A_COLUMN * data.size, len(data.rows)):
        before = None
        while suspects.size != before and suspects.size > CHEAP_TO_ENUMERATE // 2:
            before, suspects = suspects.size, _separable(suspects, rows)
    if suspects.size > CHEAP_TO_ENUMERATE:
        raise InputError(
            f"{len(data.rows):,} rows are too few to show that the likelihood has a finite "
            f"maximum: the other columns predict each of {listed(suspects.names)} without error "
            f"in some rows. {_REMEDY}"
        )
    if suspects.size:
        exact_maximum(suspects)


def _only(data: Data, columns: list[int]) -> Data:
    return Data(data.rows[:, columns], [data.names[column] for column in columns])


def _separable(data: Data, most_rows: int) -> Data:
    """Rows that cannot be separated stay so when more are added, so a few may clear a column."""
    rows = data.rows[:: max(len(data.rows) // most_rows, 1)]
    kept = list(range(data.size))
    for column in range(data.size):
        if _has_logistic_fit(rows[:, kept], kept.index(column)):
            kept.remove(column)
    return _only(data, kept)


def _has_logistic_fit(rows: np.ndarray, column: int) -> bool:
    signs, design = 2.0 * rows[:, column] - 1, rows.astype(float)
    design[:, column] = 1
    if np.linalg.matrix_rank(pair_counts(design), hermitian=True) < design.shape[1]:
        return False

    def objective(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        margins = signs * (design @ point)
        misses = special.expit(-margins)
        scaled = design * np.sqrt(misses * (1 - misses) / len(rows))[:, None]
        return (
            special.log_expit(margins).mean(),
            (signs * misses) @ design / len(rows),
            scaled.T @ scaled,
        )

    return climb(objective, np.zeros(design.shape[1])).has_maximum


def _fewest_culprits(data: Data, escape: np.ndarray) -> Data:
    """Columns that have no maximum by themselves, though they would without any one of them."""
    shares = np.abs(escape + escape.T).max(axis=0)
    kept = list(range(data.size))
    for column in np.argsort(shares, kind="stable"):
        rest = [other for other in kept if other != column]
        if len(rest) > 3 and not fit_exactly(_only(data, rest)).has_maximum:
            kept = rest
    return _only(data, kept)
