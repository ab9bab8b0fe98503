"""Metropolis proposals that multiply, for priors that span many decades towards an edge or infinity."""

import math
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

_FURTHEST = 1e150  # leaps stay where the user's functions can still square x
_FAR, _FEW_DOUBLES = 1e100, 1e-13
_NO_MASS = 100.0  # a fall in log density
_WIDENINGS, _HALVINGS = 21, 64


@register_jitable
def leap(x: float, low: float, high: float, step: float) -> tuple[float, float]:
    """Multiply by exp(step) x's odds between two edges, or its distance from the one edge or 0.

    Returns the point and the log Jacobian, which is -inf if either end of the leap is out of range.
    """
    factor = math.exp(min(step, 700.0))
    if high - low < math.inf:
        if not low < x < high:
            return x, -math.inf
        odds = (x - low) * factor / (high - x)
        below_high = (high - low) / (1 + odds)
        new = low + below_high * odds if odds < 1 else high - below_high  # from the nearer edge
        before, after = (x - low) * (high - x), (new - low) * (high - new)
    else:
        edge = low if low > -math.inf else high if high < math.inf else 0.0
        new = edge + (x - edge) * factor
        before, after = abs(x - edge), abs(new - edge)
    if 1 / _FURTHEST < before < _FURTHEST and 1 / _FURTHEST < after < _FURTHEST:
        return new, math.log(after / before)
    return x, -math.inf


def find_edges(log_prior: Callable[[np.ndarray], float], x: np.ndarray, row: int) -> np.ndarray:
    """Where the prior ends below and above x along `row`, or NaNs if both its tails are light.

    Edges may move with the other parameters. Leaps are exact whatever is found here.
    """
    point = x.copy()

    def along(value: float) -> float:
        point[row] = value
        return log_prior(point)

    edges = np.array([_edge(along, x[row], side) for side in (-1, 1)])
    return edges if np.isnan(edges).all() else np.where(np.isnan(edges), [-np.inf, np.inf], edges)


def _edge(log_prior: Callable[[float], float], start: float, side: int) -> float:
    """Infinite for a heavy tail, and NaN for a light one."""
    inside, floor = start, log_prior(start) - _NO_MASS
    for widening in range(_WIDENINGS):
        outside = start + side * (abs(start) or 1) * 4**widening
        if (density := log_prior(outside)) == -math.inf:
            break
        if density + widening * math.log(4) < floor:
            return math.nan
        inside = outside
    else:
        return side * math.inf
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if log_prior(middle) > -math.inf else (inside, middle)
    return outside


def near_the_end_of_the_doubles(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each point of x (point, row), given `edges` (row, side) of the rows that leap."""
    gaps = np.abs(x[..., None] - edges)
    cramped = gaps < np.maximum(1 / _FAR, _FEW_DOUBLES * np.abs(edges))
    return np.asarray(cramped.any(axis=(1, 2)) | (np.abs(x) > _FAR).any(axis=1))
