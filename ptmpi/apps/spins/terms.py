"""Weighted pairs as the user gave them, from a file, a dict or a matrix."""

import dataclasses
import enum
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ptmpi.apps.masked_values import split_mask
from ptmpi.apps.text_file import plain_heading
from ptmpi.engine.resources import require_memory
from ptmpi.errors import InputError
from ptmpi.kernels.fingerprint import is_reproducing_version_1

MOST_SITES = 2**31 - 1
LARGEST_WEIGHT, SMALLEST_WEIGHT = 1e150, 1e-150
USABLE = f"It must be 0, or of a size from {SMALLEST_WEIGHT} to {LARGEST_WEIGHT}."
_BYTES_A_SITE = 400  # one pack of replicas with its working copies, and the graph
_SYMMETRY_TOLERANCE = 1e-5  # of the largest off-diagonal entry; covers float32 and six digits
_MIN_SPARSE_ID = 100_000  # from here on, mostly unused vertex numbers are labels
ENDPOINT_HEADINGS = [
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("i", "j"),
    ("u", "v"),
    ("row", "col"),
    ("row", "column"),
    *((f"{word}1", f"{word}2") for word in ("node", "vertex", "v", "id")),
]


class Listing(enum.Enum):
    """What an entry off the diagonal stands for."""

    ONCE = "one edge, or one product"
    TRIANGLE = "one edge, or both halves of a symmetric matrix"
    MATRIX = "one product; an edge, or half of one if the matrix is symmetric"


@dataclass
class Terms:
    size: int
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    listing: Listing = Listing.ONCE
    labels: list[Any] | None = None  # None where the vertices are simply numbered
    is_mirror_masked: np.ndarray | None = None  # for each entry (i, j), whether (j, i) is masked

    def as_products(self) -> "Terms":
        """With each weight the coefficient of x[first] * x[second]."""
        twice = (self.first != self.second) & (self.listing is Listing.TRIANGLE)
        return dataclasses.replace(self, weights=self.weights * (1 + twice), listing=Listing.ONCE)

    def as_edges(self) -> "Terms":
        """With each entry an edge of its own; two mirrored entries of a symmetric matrix are one."""
        first, second, weights = self.first, self.second, self.weights
        if self.listing is Listing.MATRIX and self.is_symmetric():
            matrix = self._build_off_diagonal_matrix()
            is_kept = ~self._find_paired_entries()
            if (matrix != matrix.T).nnz == 0:
                is_kept |= first < second  # in the given order, which `--glass` depends on
                first, second, weights = first[is_kept], second[is_kept], weights[is_kept]
            else:
                mean = sparse.triu((matrix + matrix.T) / 2).tocoo()
                first, second = (
                    np.append(mean.row, first[is_kept]),
                    np.append(mean.col, second[is_kept]),
                )
                weights = np.append(mean.data, weights[is_kept])
        return Terms(self.size, first, second, weights, labels=self.labels)

    def is_symmetric(self) -> bool:
        """Whether the entries form a symmetric matrix, up to rounding unless all are small integers."""
        matrix = self._build_off_diagonal_matrix()
        largest = np.abs(matrix.data).max(initial=0)
        is_exact = largest < 2**24 and not (matrix.data % 1).any()
        asymmetry = np.abs((matrix - matrix.T).data).max(initial=0)
        return bool(asymmetry <= (0 if is_exact else _SYMMETRY_TOLERANCE * largest))

    def _find_paired_entries(self) -> np.ndarray:
        """Return a mask of the entries that are off the diagonal and have an unmasked mirror."""
        is_paired = self.first != self.second
        return np.asarray(
            is_paired if self.is_mirror_masked is None else is_paired & ~self.is_mirror_masked
        )

    def _build_off_diagonal_matrix(self) -> Any:
        is_paired = self._find_paired_entries()
        indices = self.first[is_paired], self.second[is_paired]
        return sparse.csr_array((self.weights[is_paired], indices), (self.size, self.size))


def require_room(size: int, what: str) -> None:
    if not 0 < size <= MOST_SITES:
        raise InputError(f"{what} has {size:,} spins; ptmpi takes 1 to {MOST_SITES:,}.")
    require_memory(size * _BYTES_A_SITE, f"{what}, with {size:,} spins,", "Check the size.")


def is_usable(weight: Any) -> Any:
    return (weight == 0) | ((abs(weight) >= SMALLEST_WEIGHT) & (abs(weight) <= LARGEST_WEIGHT))


def _are_vertex_numbers(labels: list[Any]) -> bool:
    """Whether `labels` index the vertices. Large integers that leave most indices unused do not."""
    if not labels or not all(isinstance(label, numbers.Integral) for label in labels):
        return False
    is_dense = max(labels) < max(_MIN_SPARSE_ID, 2 * len(labels))
    # A stored run keeps the spins that it was started with.
    return bool(min(labels) >= 0 and (is_dense or is_reproducing_version_1()))


def labelled_terms(pairs: list[tuple[Any, Any]], weights: Any, what: str, lowest: int = 0) -> Terms:
    """Whole numbers count from `lowest`, or from 0 if it occurs; other labels in order of appearance."""
    labels = list(dict.fromkeys(label for pair in pairs for label in pair))
    if _are_vertex_numbers(labels):
        base = min(lowest, min(labels))
        require_room(max(labels) + 1 - base, what)
        first, second = np.array(pairs, np.int64).T - base
        return Terms(int(max(labels) + 1 - base), first, second, np.array(weights, float))
    require_room(len(labels), what)
    places = {label: place for place, label in enumerate(labels)}
    first, second = np.array([(places[a], places[b]) for a, b in pairs]).T
    return Terms(
        len(labels), first, second, np.array(weights, float), labels=list(map(str, labels))
    )


def terms_from(source: Any) -> Terms:
    if isinstance(source, Terms):
        return source
    if isinstance(source, str | os.PathLike):
        from ptmpi.apps.spins.files import read_terms

        return read_terms(source)
    try:
        if hasattr(source, "columns") and hasattr(source, "index"):
            terms = _convert_data_frame(source)
        elif isinstance(source, Mapping) and not hasattr(source, "tocoo"):
            terms = _from_dict(source)
        else:
            terms = matrix_terms(source)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"give a file, a dict of (i, j): weight, or a square matrix of numbers ({error})."
        ) from None
    for entry in np.flatnonzero(~is_usable(terms.weights))[:1]:
        pair = [
            terms.labels[i] if terms.labels else int(i)
            for i in (terms.first[entry], terms.second[entry])
        ]
        raise InputError(f"the weight of {tuple(pair)} is {terms.weights[entry]}. {USABLE}")
    return terms


def _from_dict(source: Mapping[Any, Any]) -> Terms:
    if not all(isinstance(key, tuple) and len(key) == 2 for key in source):
        raise TypeError("its keys are not all pairs")
    weights, _ = split_mask(list(source.values()))
    return labelled_terms(list(source), weights, "the dict")


def _convert_data_frame(frame: Any) -> Terms:
    row_labels, column_labels = list(map(str, frame.index)), list(map(str, frame.columns))
    if sorted(set(row_labels)) == sorted(column_labels):
        return labelled_matrix_terms(np.asarray(frame), row_labels, column_labels)
    headings = set(map(plain_heading, column_labels))
    if any(set(pair) <= headings for pair in ENDPOINT_HEADINGS):
        raise InputError(
            "the data frame is an edge list, not a matrix. Give a dict of (source, target): "
            "weight, or save it as CSV."
        )
    return matrix_terms(frame)


def labelled_matrix_terms(
    matrix: np.ndarray, row_labels: Sequence[str], column_labels: Sequence[str]
) -> Terms:
    """The columns are put in the order of the rows, whose labels they must repeat."""
    column_indices = {label: index for index, label in enumerate(column_labels)}
    terms = matrix_terms(matrix[:, [column_indices[label] for label in row_labels]])
    numberings = [[str(base + index) for index in range(terms.size)] for base in (0, 1)]
    terms.labels = None if list(row_labels) in numberings else list(row_labels)
    return terms


def matrix_terms(source: Any) -> Terms:
    """A masked entry is no term."""
    is_sparse = hasattr(source, "tocoo")
    matrix: Any
    matrix, mask = (source.tocoo(), None) if is_sparse else split_mask(source)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise ValueError(f"this has shape {matrix.shape} and type {matrix.dtype}")
    require_room(matrix.shape[0], "the matrix")
    first, second = (matrix.row, matrix.col) if is_sparse else np.nonzero(matrix)
    weights = matrix.data if is_sparse else matrix[first, second]
    return Terms(
        matrix.shape[0],
        first.astype(np.int64),
        second.astype(np.int64),
        weights.astype(float),
        Listing.MATRIX,
        is_mirror_masked=None if mask is None else mask[second, first],
    )
