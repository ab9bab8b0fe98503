"""Floquet multipliers from the Jacobians of an orbit's segments."""

import functools
import math
from typing import Any

import numpy as np

from ptmpi.kernels.compiler import helper, inline, kernel

_LAPS = 20
_DECOUPLED = 1e-10
_NEGLIGIBLE = 1e-150  # the square of anything smaller loses digits
_ALIKE = 1e3  # directions whose growths are within this factor may stay coupled


@inline
def _rotate(rows: Any, upper: int, lower: int, cosine: float, sine: float) -> None:
    for k in range(rows.shape[1]):
        above, below = rows[upper, k], rows[lower, k]
        rows[upper, k], rows[lower, k] = (
            cosine * above + sine * below,
            cosine * below - sine * above,
        )


@helper
def _carry_round(jacobians: Any, q: Any, r: Any) -> None:
    """One lap of QR steps: product of jacobians @ old q = new q @ r.

    Rotations keep q orthogonal where a Jacobian is singular, and Gram-Schmidt would not.
    """
    nodes, size, _ = jacobians.shape
    both = np.empty((size, 2 * size))  # a step's triangle, and the transpose of its q
    for i in range(size):
        for j in range(size):
            r[i, j] = i == j
    for node in range(nodes):
        for i in range(size):
            for j in range(size):
                total = 0.0
                for k in range(size):
                    total += jacobians[node, i, k] * q[k, j]
                both[i, j], both[i, size + j] = total, i == j
        for j in range(size):
            for i in range(j + 1, size):
                length = math.sqrt(both[j, j] ** 2 + both[i, j] ** 2)
                if not length < _NEGLIGIBLE:
                    _rotate(both, j, i, both[j, j] / length, both[i, j] / length)
        for i in range(size):
            for j in range(size):
                q[j, i] = both[i, size + j]
            for j in range(size - 1, i - 1, -1):
                total = 0.0
                for k in range(i, j + 1):
                    total += both[i, k] * r[k, j]
                r[i, j] = total


@helper
def _find_blocks(turn: Any, growth: Any, ends: Any) -> bool:
    """Note where the block that each direction begins ends. Gives whether all blocks are alike."""
    size, first, reach, alike, low, high = len(turn), 0, 0, True, np.inf, 0.0
    for j in range(size):
        for i in range(j + 1, size):
            reach = reach if abs(turn[i, j]) < _DECOUPLED else max(reach, i)
        ends[j], low, high = 0, min(low, abs(growth[j, j])), max(high, abs(growth[j, j]))
        alike &= high <= _ALIKE * low
        if reach <= j:
            ends[first], first, low, high = j + 1, j + 1, np.inf, 0.0
    return alike


@kernel
def _separate(jacobians: Any, start: Any, turns: Any, growths: Any, ends: Any) -> None:
    size = len(start)
    for orbit in range(len(jacobians)):
        basis, turn = start.copy(), turns[orbit]
        for lap in range(_LAPS):
            before = basis.copy()
            _carry_round(jacobians[orbit], basis, growths[orbit])
            for i in range(size):
                for j in range(size):
                    turn[i, j] = 0.0
                    for k in range(size):
                        turn[i, j] += before[k, i] * basis[k, j]
            if _find_blocks(turn, growths[orbit], ends[orbit]) and lap:
                break


@functools.cache
def _generic_basis(size: int) -> np.ndarray:
    """The coordinate axes may be invariant, in the wrong order."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0].copy()


def multipliers(jacobians: np.ndarray) -> np.ndarray:
    """Eigenvalues (orbit, k) of the products of `jacobians` (orbit, node, row, column), largest first.

    The product itself would lose the small ones: Lorenz orbits have some below 1e-35. So a basis
    is carried round each orbit by QR steps until directions of unlike growth have come apart, and
    only the blocks that stay coupled are multiplied out.
    """
    count, _, size, _ = jacobians.shape
    (turns, growths), ends = np.zeros((2, count, size, size)), np.empty((count, size), np.int64)
    _separate(jacobians, _generic_basis(size), turns, growths, ends)
    values = np.einsum("nii,nii->ni", turns, growths).astype(complex)
    lost = ~np.isfinite(turns + growths).all(axis=(1, 2))
    values[lost], ends[lost] = np.nan, 0
    for first, column in enumerate(ends.T[:-1]):
        for end in np.unique(column[column > first + 1]):
            block = np.s_[column == end, first:end, first:end]
            values[block[:2]] = np.linalg.eigvals(turns[block] @ growths[block])
    return np.take_along_axis(values, np.argsort(-np.abs(values), axis=1, kind="stable"), axis=1)
