"""Reading graphs and QUBOs: Gset and Biq Mac lists, qbsolv, Matrix Market and edge tables."""

import os
from pathlib import Path

import numpy as np

from ptmpi.apps.decoding import get_format_suffix
from ptmpi.apps.spins.edge_table import header_of, read_table
from ptmpi.apps.spins.matrix_file import read_dense_matrix
from ptmpi.apps.spins.terms import Listing, Terms, matrix_terms
from ptmpi.apps.spins.terms_file import TermsFile
from ptmpi.apps.spins.weights import parse_weights
from ptmpi.apps.text_file import LINES_TO_LOOK_AT, WHOLE, Row
from ptmpi.errors import InputError


def read_terms(source: str | os.PathLike[str]) -> Terms:
    """The format is told from the contents; docs/spins.md gives each one's conventions."""
    file = TermsFile(Path(source))
    banner = next((line.lower().split() for line in file.lines if line.strip()), [""])
    if "%matrixmarket" in banner[0]:
        return _matrix_market(file, banner)
    if file.is_qbsolv:
        return _qbsolv(file)
    if not file.rows:
        raise InputError(f"{file.path} holds no edges.")
    if dense := read_dense_matrix(file):
        return dense
    for place, row in enumerate(file.rows[:LINES_TO_LOOK_AT]):
        if all(WHOLE.fullmatch(cell) for cell in row.cells[:2]) and len(row.cells) > 1:
            is_below_header = place > 0 and header_of(file) is not None
            if not is_below_header and _holds_counts(file, row, file.rows[place + 1 :]):
                return _counted(file, row)
            break
    return read_table(file)


def _holds_counts(file: TermsFile, first: Row, rows: list[Row]) -> bool:
    """Whether `first` gives the numbers of vertices and entries, and not an unweighted edge."""
    if len(first.cells) != 2:
        return False
    if rows and len(rows[0].cells) > 2:
        return True
    if get_format_suffix(file.path) in (".csv", ".tsv"):
        return False
    size, count = (file.whole(first, cell) for cell in first.cells)
    vertices = [
        file.whole(row, cell) for row in rows for cell in row.cells if WHOLE.fullmatch(cell)
    ]
    if size > 0 and max(vertices, default=0) <= size:
        return True  # even if `count` differs: a truncated file must not pass for edges
    return count == len(rows) and 0 < count <= size * (size - 1) // 2


def _counted(file: TermsFile, header: Row) -> Terms:
    size, count = (file.whole(header, cell) for cell in header.cells)
    try:
        return file.numbered(header, size, count, 1, Listing.TRIANGLE)
    except InputError as error:
        if file.separator is None and len(file.rows[-1].cells) > 2:
            raise
        raise InputError(
            f"{error} Line {header.line} was read as the numbers of vertices and entries; if it "
            "is an edge, give its weight, or put the column names source and target above it."
        ) from None


def _matrix_market(file: TermsFile, banner: list[str]) -> Terms:
    kind = [*banner, "", "", "", ""][2:5]
    if (
        kind[0] not in ("coordinate", "array")
        or kind[1] == "complex"
        or kind[2] not in ("general", "symmetric")
        or not file.rows
    ):
        file.fail(
            Row(1, []),
            "only real, integer or pattern matrices, general or symmetric, with a size line, can be read.",
        )
    header, listing = file.rows[0], Listing.TRIANGLE if kind[2] == "symmetric" else Listing.MATRIX
    sizes = [file.whole(header, cell) for cell in header.cells]
    if len(sizes) != 2 + (kind[0] == "coordinate") or sizes[0] != sizes[1]:
        file.fail(
            header, f"expected the size of a square matrix, but found {' '.join(header.cells)!r}."
        )
    if kind[0] == "coordinate":
        return file.numbered(header, sizes[0], sizes[2], 1, listing)
    size = sizes[0]
    values = parse_weights(file, [(row, cell) for row in file.rows[1:] for cell in row.cells])
    if size < 1 or len(values) != (
        size * size if listing is Listing.MATRIX else size * (size + 1) // 2
    ):
        file.fail(header, f"{len(values):,} values do not fill a {kind[2]} matrix of size {size}.")
    if listing is Listing.MATRIX:
        return matrix_terms(np.reshape(values, (size, size), order="F"))
    second, first = np.triu_indices(size)
    return Terms(size, first, second, values, listing)


def _qbsolv(file: TermsFile) -> Terms:
    header = file.rows[0]
    if header.cells[0].lower() != "p":
        file.fail(header, "only comments may come before the line `p qubo`.")
    if len(header.cells) != 6:
        file.fail(header, "expected `p qubo topology maxNodes nNodes nCouplers`.")
    size, nodes, couplers = (file.whole(header, cell) for cell in header.cells[3:])
    return file.numbered(header, size, nodes + couplers, 0, Listing.ONCE)
