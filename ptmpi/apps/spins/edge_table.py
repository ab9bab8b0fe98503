"""A table of edges. No row that could be an edge is ever skipped."""

import re

from ptmpi.apps.spins.terms import ENDPOINT_HEADINGS, Terms, labelled_terms
from ptmpi.apps.spins.terms_file import FAILED_FORMULA, TermsFile, expected
from ptmpi.apps.spins.vertex_ids import parse_vertex_ids
from ptmpi.apps.spins.weights import parse_weights
from ptmpi.apps.text_file import LINES_TO_LOOK_AT, WHOLE, Row, is_blank, plain_heading
from ptmpi.errors import InputError

_WEIGHTS = ("weight", "w", "value", "coupling", "q", "cost", "strength", "bias")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?", re.IGNORECASE)
_NAME_THE_COLUMNS = (
    "cannot tell what the columns hold. Put source,target,weight or source,target above them."
)


def _stands_alone(file: TermsFile, row: Row, names: set[str]) -> bool:
    """A column's name is no vertex of another row."""
    return not any(
        other is not row and other.cells != row.cells and names & set(other.cells[:2])
        for other in file.rows
    )


def header_of(file: TermsFile) -> tuple[Row, list[int]] | None:
    """The row that names the columns, and those of the two ends and of any weight."""
    for row in file.rows[:LINES_TO_LOOK_AT]:
        names = list(map(plain_heading, row.cells))
        for ends in (
            list(map(names.index, pair)) for pair in ENDPOINT_HEADINGS if set(pair) <= set(names)
        ):
            others = [place for place, name in enumerate(names) if name and place not in ends]
            weights = [place for place in others if names[place] in _WEIGHTS]
            has_number = any(names[place][0].isdigit() for place in others)
            if weights or (
                not has_number and _stands_alone(file, row, {row.cells[e] for e in ends})
            ):
                if len(weights) != min(len(others), 1):
                    file.fail(row, _NAME_THE_COLUMNS)
                return row, ends + weights
    return None


def _unnamed_rows(file: TermsFile) -> list[Row]:
    """The data of a table with no header that we know: what is left below a title and column names."""
    rows, width = file.rows, len(file.rows[-1].cells)
    if width not in (2, 3):
        file.fail(
            rows[-1],
            f"{_NAME_THE_COLUMNS} A matrix must be square, and any column labels must repeat the "
            "row labels.",
        )
    while len(rows[0].cells) != width and not rows[0].cells[0][:1].isdigit():
        if len(rows[0].cells) == 2 and not _stands_alone(file, rows[0], set(rows[0].cells)):
            break
        rows = rows[1:]
    first = rows[0]
    if (
        len(rows) > 1
        and len(first.cells) == width
        and _stands_alone(file, first, set(first.cells[:2]))
    ):
        if width == 3:
            return rows[1:] if plain_heading(first.cells[2]) in _WEIGHTS else rows
        if not any(map(WHOLE.fullmatch, first.cells)):
            if not all(WHOLE.fullmatch(cell) for row in rows[1:] for cell in row.cells):
                file.fail(first, _NAME_THE_COLUMNS)
            return rows[1:]
    return rows


def read_table(file: TermsFile) -> Terms:
    if named := header_of(file):
        header, columns = named
        rows, width = [row for row in file.rows if row.line > header.line], len(header.cells)
    else:
        rows = _unnamed_rows(file)
        columns = list(range(width := len(rows[-1].cells)))
    if not rows:
        raise InputError(f"{file.path} holds no edges.")
    for row in rows:
        if len(row.cells) > width or not all(c < len(row.cells) and row.cells[c] for c in columns):
            file.fail(row, expected(len(columns), row))
    cells = [(row, row.cells[column]) for row in rows for column in columns[:2]]
    vertices: list[int] | list[str] | None = parse_vertex_ids(file, cells)
    if vertices is None:
        vertices = [text for _, text in cells]
        _require_names(file, rows, columns[:2], is_headed=bool(named))
        _require_distinct_names(file, rows, columns[:2])
    weights = parse_weights(
        file, [(row, row.cells[columns[2]] if len(columns) == 3 else "1") for row in rows]
    )
    pairs = list(zip(vertices[::2], vertices[1::2], strict=True))
    return labelled_terms(pairs, weights, str(file.path), lowest=1)


def _require_names(file: TermsFile, rows: list[Row], columns: list[int], is_headed: bool) -> None:
    """A gap among numbered vertices, or a piece of a matrix, must not pass for named vertices."""
    odd = [
        (row, row.cells[c]) for row in rows for c in columns if not WHOLE.fullmatch(row.cells[c])
    ]
    only_gaps = all(is_blank(name) for _, name in odd)
    for row, name in odd:
        if only_gaps or FAILED_FORMULA.match(name):
            file.fail(row, f"a vertex is missing ({name!r}). Fill it in, or delete the row.")
    if not is_headed and all(_FRACTION.fullmatch(name) for _, name in odd):
        file.fail(
            odd[0][0],
            f"{odd[0][1]} is no vertex number, and this is no square matrix. Fill in a matrix's "
            "missing cells, or put source,target,weight above edges.",
        )


def _require_distinct_names(file: TermsFile, rows: list[Row], columns: list[int]) -> None:
    spellings: dict[str, str] = {}
    for row in rows:
        for name in (row.cells[column] for column in columns):
            if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
                file.fail(
                    row,
                    f"{name!r} and {first!r} may be one vertex. Spell them alike, or rename one.",
                )
