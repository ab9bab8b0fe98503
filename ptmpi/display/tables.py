"""Tables and numbers as text."""

import io
import math
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def printable(text: str) -> str:
    """Users' names stay text: a control character could drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[str] = ()) -> str:
    """Columns as wide as their contents, aligned right unless named in `left`."""
    columns = [[printable(cell) for cell in column] for column in zip(headings, *rows, strict=True)]
    widths = [max(map(cell_len, column)) for column in columns]
    sides = [
        Column(width=w, justify="left" if h in left else "right")
        for h, w in zip(headings, widths, strict=True)
    ]
    grid = Table.grid(*sides, padding=(0, 2))
    # One cell for each column: rich takes a millisecond for every few cells.
    grid.add_row(*(Text("\n".join(column)) for column in columns))
    output = io.StringIO()
    Console(
        file=output, width=sum(widths) + 2 * len(widths), force_jupyter=False, color_system=None
    ).print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def number(value: float | None, style: str = ".6g") -> str:
    return "-" if value is None else format(value, style)


def to_its_error(value: float | None, error: float | None) -> str:
    """`value` with as many digits as show the first two of its error."""
    if not (value and error):
        return number(value)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
    return f"{value:#.{min(max(digits, 1), 16)}g}".replace(".e", "e").removesuffix(".")


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
