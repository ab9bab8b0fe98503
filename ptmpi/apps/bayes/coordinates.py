"""The prior in kernels. Replicas move in unbounded coordinates u, which map to the parameters x.

A state's rows are x, then u, then the prior's log density in u.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.lanes import PACK, like, load, select, store

SAME, ABOVE, BELOW, BETWEEN, ROUNDED, SINH = range(6)  # maps from u to x

# With y = (x - loc) / scale, the usual families' log densities are all sums of these terms.
TERMS = np.dtype(
    [
        (name, float)
        for name in (
            *("map", "low", "high", "loc", "scale", "constant"),
            *("least", "most"),  # x is held between these, where its density is known from u
            *("y", "y2", "abs_y", "over_y", "log_y", "log2_y", "log_1_minus_y"),
            *("log_1_plus", "times_y2"),  # log_1_plus * log(1 + times_y2 * y^2)
            *("log_factorial", "lgamma", "offset", "slope"),  # lgamma * lgamma(offset + slope * y)
        )
    ]
)
KNOTS = np.linspace(-5, 5, 201)  # normal scores at which each coordinate's quantiles are tabulated
TINY = 1e-300  # leaves room to divide by it
_FIRST_KNOT, _SPACING = KNOTS[0], KNOTS[1] - KNOTS[0]


class PriorTables(NamedTuple):
    terms: np.ndarray
    quantiles: np.ndarray  # (coordinate, knot), in u
    log_slopes: np.ndarray  # (coordinate, interval)
    joint: np.ndarray  # (block, 3): first, end, and whether to normalise, for joint priors
    mixing: np.ndarray  # (coordinate, coordinate + 1): a joint block is mixing @ (x, 1)
    is_whole: bool  # whether `terms` give all of the density
    fresh_share: float  # of the steps at beta = 0 that draw from the table


def unbounded(terms: Any, x: np.ndarray) -> np.ndarray:
    """The u of one coordinate's x."""
    if terms["map"] == SINH:
        return np.asarray(np.arcsinh((x - terms["loc"]) / terms["scale"]))
    if terms["map"] in (SAME, ROUNDED):
        return x
    above = np.log(x - terms["low"]) if terms["map"] != BELOW else 0
    below = np.log(terms["high"] - x) if terms["map"] != ABOVE else 0
    return np.asarray(above - below)


@inline
def _mapped(terms: Any, u: Any) -> Any:
    """x and log |dx/du|, less a constant."""
    if terms.map == SAME or terms.map == ROUNDED:
        return (u if terms.map == SAME else np.rint(u)), like(u, 0.0)
    if terms.map == BETWEEN:
        root = maths.exp(-0.5 * abs(u))  # its square may underflow, though the margin does not
        margin = (terms.high - terms.low) * root * root / (1.0 + root * root)
        x = select(u < 0.0, terms.low + margin, terms.high - margin)
        return x, -abs(u) - 2.0 * maths.log(1.0 + root * root)
    decay = maths.exp(u if terms.map == ABOVE else -u if terms.map == BELOW else -abs(u))
    if terms.map == ABOVE:
        return terms.low + decay, u
    if terms.map == BELOW:
        return terms.high - decay, -u
    x = terms.loc + terms.scale * math.copysign((1.0 / decay - decay) * 0.5, u)
    return x, abs(u) + maths.log(1.0 + decay * decay)


@inline
def _log_density(terms: Any, x: Any, u: Any, log_jacobian: Any) -> Any:
    """Where y starts at 0 its logarithms come from u: half of gamma(0.001) lies below every double."""
    y = (x - terms.loc) * (1.0 / terms.scale)
    total = terms.constant + y * (terms.y + terms.y2 * y) + terms.abs_y * abs(y)
    if terms.log_y or terms.log2_y:
        if terms.low != terms.loc:
            log_y = maths.log(y)
        else:
            log_y = u - math.log(terms.scale) if terms.map == ABOVE else 0.5 * (log_jacobian + u)
        total += log_y * (terms.log_y + terms.log2_y * log_y) + terms.over_y / y
    if terms.log_1_minus_y:
        total += terms.log_1_minus_y * 0.5 * (log_jacobian - u)
    if terms.log_1_plus:
        total += terms.log_1_plus * maths.log(1.0 + terms.times_y2 * y * y)
    if terms.log_factorial:
        total += terms.log_factorial * math.lgamma(y + 1.0)
        total += terms.lgamma * math.lgamma(terms.offset + terms.slope * y)
    return select((x > terms.low) & (x < terms.high), total, -np.inf)


@inline
def _normalise(state: Any, pack: int, size: int, first: int, end: int) -> None:
    """A Dirichlet's shares, from the logarithms of gammas that may all underflow."""
    peak = load(state, (pack, size + first), PACK)
    for i in range(first, end):
        peak = max(peak, load(state, (pack, size + i), PACK))
    total = like(peak, 0.0)
    for i in range(first, end):
        share = max(maths.exp(load(state, (pack, size + i), PACK) - peak), TINY)
        store(state, (pack, i), share)
        total += share
    for i in range(first, end):
        store(state, (pack, i), load(state, (pack, i), PACK) / total)


@kernel
def derive(prior: PriorTables, state: Any) -> None:
    """Fill in x and the log density, up to a constant, from u."""
    size = len(prior.terms)
    for pack in range(len(state)):
        total = like(load(state, (pack, size), PACK), 0.0)
        for i in range(size):
            terms, u = prior.terms[i], load(state, (pack, size + i), PACK)
            x, log_jacobian = _mapped(terms, u)
            x = min(max(x, terms.least), terms.most)
            store(state, (pack, i), x)
            total += _log_density(terms, x, u, log_jacobian) + log_jacobian
        store(state, (pack, 2 * size), select(total < np.inf, total, -np.inf))
        for block in range(len(prior.joint)):
            first, end = prior.joint[block, 0], prior.joint[block, 1]
            if prior.joint[block, 2]:
                _normalise(state, pack, size, first, end)
                continue
            for i in range(end - 1, first - 1, -1):
                x = like(total, prior.mixing[i, size])
                for j in range(first, i + 1):
                    x += prior.mixing[i, j] * load(state, (pack, j), PACK)
                store(state, (pack, i), x)


@helper
def fresh_draw(
    prior: PriorTables, state: Any, proposal: Any, pack: int, lane: int, normals: Any
) -> float:
    """Propose a draw from the tabulated prior, and return the log Hastings ratio.

    The table is only a proposal: the Metropolis step corrects its error, so any prior is exact.
    """
    size, last = len(prior.terms), prior.log_slopes.shape[1] - 1
    ratio = 0.0
    for i in range(size):
        z, u = normals[i, lane], state[pack, size + i, lane]
        place = (z - _FIRST_KNOT) * (1 / _SPACING)
        k = min(max(int(place), 0), last)
        low, high = prior.quantiles[i, k], prior.quantiles[i, k + 1]
        proposal[pack, size + i, lane] = low + (place - k) * (high - low)
        ratio += z * z / 2 + prior.log_slopes[i, k]
        k = 0
        for power in range(7, -1, -1):
            ahead = min(k + (1 << power), last)
            k = ahead if prior.quantiles[i, ahead] <= u else k
        low, high = prior.quantiles[i, k], prior.quantiles[i, k + 1]
        z = _FIRST_KNOT + _SPACING * (k + (u - low) / (high - low))
        ratio -= z * z / 2 + prior.log_slopes[i, k]
    return ratio
