"""A dense matrix in a text file, with or without row and column labels."""

import numpy as np

from ptmpi.apps.spins.edge_table import header_of
from ptmpi.apps.spins.terms import Terms, labelled_matrix_terms, matrix_terms
from ptmpi.apps.spins.terms_file import TermsFile
from ptmpi.apps.spins.weights import parse_weights
from ptmpi.apps.text_file import WHOLE, Row
from ptmpi.errors import InputError


def read_dense_matrix(file: TermsFile) -> Terms | None:
    """Return the terms of the file, or None if it is not a dense matrix."""
    return _read_labelled_matrix(file) or _read_bare_matrix(file)


def _parse_values(file: TermsFile, rows: list[Row], first_column: int = 0) -> np.ndarray:
    cells = [(row, cell) for row in rows for cell in row.cells[first_column:]]
    return parse_weights(file, cells).reshape(len(rows), -1)


def _read_labelled_matrix(file: TermsFile) -> Terms | None:
    """Read a matrix whose header repeats its first column, as pandas, R and Excel write it."""
    size = len(file.rows[-1].cells) - 1
    if not 2 <= size < len(file.rows):
        return None
    header, rows = file.rows[-size - 1], file.rows[-size:]
    corner, column_labels = header.cells[:-size], header.cells[-size:]
    row_labels = [row.cells[0] for row in rows]
    if len(corner) > 1 or len(set(row_labels)) < size or set(row_labels) != set(column_labels):
        return None
    if size == 2 and corner != [""]:  # three columns may be weighted edges
        return None
    if corner and WHOLE.fullmatch(corner[0]):  # the first row of a bare matrix
        return None
    for row in rows:
        if len(row.cells) != size + 1:
            file.fail(row, f"expected a label and {size} weights, but found {row.cells}.")
    return labelled_matrix_terms(_parse_values(file, rows, 1), row_labels, column_labels)


def _read_bare_matrix(file: TermsFile) -> Terms | None:
    """A square of bare numbers. One of three rows may as well be three weighted edges."""
    size = len(file.rows[-1].cells)
    if (size, len(file.rows)) == (3, 4) and _lacks_a_last_column(file):
        file.fail(
            file.rows[0],
            "this may be four edges or a matrix whose last column is blank. Put "
            "source,target,weight above edges, or fill in the column.",
        )
    title, rows = file.rows[:-size], file.rows[-size:]
    if size < 3 or len(rows) < size or any(len(row.cells) != size for row in rows):
        return None
    if size > 3 and title and len(title[-1].cells) == size and not header_of(file):
        return _read_matrix_with_header(file, title[-1].cells, rows)
    is_more_than_a_title = any(len(row.cells) == size or _begins_with_number(row) for row in title)
    if title and (size == 3 or is_more_than_a_title or header_of(file)):
        return None
    try:
        values = _parse_values(file, rows)
    except InputError:
        if size > 3 and sum(map(_begins_with_number, rows)) >= size - 1 and not header_of(file):
            raise
        return None
    if size > 3:
        return matrix_terms(values)
    ends = values[:, :2]
    if (
        (ends % 1).any()
        or (ends < 0).any()
        or (values == values.T).all()
        or not np.tril(values, -1).any()
    ):
        file.fail(
            file.rows[0],
            "this may be a matrix or three edges. Put source,target,weight above edges, and save "
            "so small a matrix as Matrix Market.",
        )
    return None


def _read_matrix_with_header(file: TermsFile, header: list[str], rows: list[Row]) -> Terms | None:
    """Without row labels, a square table is a matrix only if it is numbered or symmetric."""
    if len(set(header)) < len(header) or not all(map(_begins_with_number, rows)):
        return None
    terms = labelled_matrix_terms(_parse_values(file, rows), header, header)
    has_names = not any(_begins_with_number(Row(0, [name])) for name in header)
    is_numbered = terms.labels is None and len(file.rows) == len(rows) + 1
    return terms if is_numbered or (has_names and terms.is_symmetric()) else None


def _lacks_a_last_column(file: TermsFile) -> bool:
    return all(
        _begins_with_number(row) and len(file.lines[row.line - 1].split(file.separator)) == 4
        for row in file.rows
    )


def _begins_with_number(row: Row) -> bool:
    return row.cells[0].lstrip("+-.")[:1].isdigit()
