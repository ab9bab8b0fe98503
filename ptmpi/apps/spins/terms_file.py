"""A text file whose rows are pairs of vertices with weights."""

import functools
import re

import numpy as np

from ptmpi.apps.spins.terms import Listing, Terms, require_room
from ptmpi.apps.spins.weights import parse_weights
from ptmpi.apps.text_file import Row, TextFile

FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)", re.IGNORECASE)
_NETWORKX_ATTRIBUTES = re.compile(r"(?<=[\s,;])\{('.*)?\}\s*$")
_NETWORKX_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")


class TermsFile(TextFile):
    @functools.cached_property
    def is_qbsolv(self) -> bool:
        return any(re.match(r"\s*p\s+qubo\s", line, re.IGNORECASE) for line in self.lines)

    @functools.cached_property
    def _names_have_hashes(self) -> bool:
        """A graph of hashtags shows in its second column. One `#nodes, #edges` is a comment."""
        rows = [line for line in self.lines if re.match(r"#?\w[^,;\t]*[,;\t]\s*#\w", line)]
        return len(rows) > 1 or any(row[0] != "#" for row in rows)

    def is_comment(self, line: str) -> bool:
        if re.match(r"#\w", line):
            return not (self._names_have_hashes or FAILED_FORMULA.match(line))
        return line[0] in "#%" + "cC" * self.is_qbsolv

    def normalize_record(self, record: str) -> str:
        """Replace the attribute dict that NetworkX writes after an edge by the edge's weight."""
        attributes = _NETWORKX_ATTRIBUTES.search(record) if "{" in record else None
        if attributes is None:
            return record
        weight = _NETWORKX_WEIGHT.search(attributes[0])
        return record[: attributes.start()] + (weight[1] if weight else "1")

    def numbered(self, header: Row, size: int, count: int, base: int, listing: Listing) -> Terms:
        """The rows after `header`, which says that there are `count`, on vertices from `base`."""
        require_room(size, f"{self.path}, line {header.line}: the problem")
        rows = [row for row in self.rows if row.line > header.line]
        width, entries = 2 + any(len(row.cells) > 2 for row in rows), []
        for row in rows:
            if len(row.cells) != width:
                self.fail(row, expected(width, row))
            i, j = self.whole(row, row.cells[0]), self.whole(row, row.cells[1])
            if not (base <= i < base + size and base <= j < base + size):
                self.fail(
                    row, f"the vertices must be from {base} to {base + size - 1}, not {i} and {j}."
                )
            entries.append((i - base, j - base))
        weights = parse_weights(self, [(row, row.cells[2] if width == 3 else "1") for row in rows])
        if len(rows) != count:
            self.fail(
                header,
                f"the header promises {count:,} entries, but {len(rows):,} follow. Is the file whole?",
            )
        first, second = np.array(entries, np.int64).reshape(-1, 2).T.copy()
        return Terms(size, first, second, weights, listing)


def expected(columns: int, row: Row) -> str:
    return f"expected two vertices{' and a weight' * (columns == 3)}, but found {row.cells}."
