"""The move for funnels: shift a coordinate that sets a scale, and rescale what it governs.

With driver j, a shift d takes u[j] to u[j] + d and multiplies the other coordinates' offsets from
a centre by exp(rate * d), each along its own axis. A shift of -d undoes it, so with a symmetric d
the Hastings ratio is the Jacobian.
"""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import helper
from ptmpi.kernels.lanes import PACK, like, load, mask_bits, select, store

_MOST_STRETCHES = 4
_LEAST_CORRELATION = 0.3  # between a driver and the log size of some other coordinate


class Stretches(NamedTuple):
    """Arrays by rung, and then by stretch."""

    stretch_count: np.ndarray
    drivers: np.ndarray
    centres: np.ndarray
    rates: np.ndarray
    to_axes: np.ndarray
    from_axes: np.ndarray


class Stretch(NamedTuple):
    drivers: int
    centres: np.ndarray
    rates: np.ndarray
    to_axes: np.ndarray
    from_axes: np.ndarray


@helper
def stretch(
    stretches: Stretches,
    rung: int,
    spreads: Any,
    lanes: Any,
    state: Any,
    proposal: Any,
    pack: int,
    dice: Any,
    work: Any,
) -> Any:
    """Propose u in `lanes`, and return the log Jacobians. `dice` are a uniform and a normal."""
    size, count = len(work), stretches.stretch_count[rung]
    ratio = like(dice[0], 0.0)
    for k in range(count):
        takers, driver = lanes & (np.floor(dice[0] * count) == k), stretches.drivers[rung, k]
        if not mask_bits(takers):
            continue
        shift = dice[1] * spreads[rung, driver]
        for i in range(size):
            along = like(shift, 0.0)
            for j in range(size):
                offset = load(state, (pack, size + j), PACK) - stretches.centres[rung, k, j]
                along += stretches.to_axes[rung, k, i, j] * offset
            growth = stretches.rates[rung, k, i] * shift
            store(work, i, along * (maths.exp(growth) - 1.0))
            ratio += select(takers, growth, 0.0)
        for i in range(size):
            moved = load(state, (pack, size + i), PACK) + shift * (i == driver)
            for j in range(size):
                moved += stretches.from_axes[rung, k, i, j] * load(work, j, PACK)
            store(
                proposal,
                (pack, size + i),
                select(takers, moved, load(proposal, (pack, size + i), PACK)),
            )
    return ratio


def find_stretches(points: np.ndarray) -> list[Stretch]:
    """The funnels that `points` (coordinate, n) show, clearest first."""
    size, count = points.shape
    if size < 2 or count < 30 * size:
        return []
    with np.errstate(all="ignore"):
        scaled = (points - np.median(points, axis=1, keepdims=True)) / points.std(
            axis=1, keepdims=True
        )
        try:
            # What the other coordinates do not explain of each: its size is what a driver governs.
            residuals = np.linalg.solve(np.cov(scaled), scaled)
            sizes = _log_sizes(residuals - np.median(residuals, axis=1, keepdims=True))
            links = np.nan_to_num(np.corrcoef(scaled, sizes)[:size, size:]) * (1 - np.eye(size))
            drivers = np.argsort(-(links**2).sum(axis=1), kind="stable")[:_MOST_STRETCHES]
            found = [
                _along(points, j, links[j].sum() > 0)
                for j in drivers
                if np.abs(links[j]).max() > _LEAST_CORRELATION
            ]
        except np.linalg.LinAlgError:
            return []
    return [one for one in found if all(np.isfinite(part).all() for part in one)]


def _log_sizes(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return np.asarray(np.log(sizes + 0.01 * np.median(sizes, axis=1, keepdims=True)))


def _along(points: np.ndarray, driver: int, widens: bool) -> Stretch:
    """The axes are those on which the funnel's neck and its mouth are both uncorrelated."""
    size, count = points.shape
    others = np.delete(np.arange(size), driver)
    order = np.argsort(points[driver] * (1 if widens else -1), kind="stable")
    neck, mouth = points[others][:, order[: count // 6]], points[others][:, order[count // 2 :]]
    centre = neck.mean(axis=1)
    whitener = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(neck))))
    axes = np.linalg.eigh(np.atleast_2d(np.cov(whitener @ mouth)))[1].T @ whitener
    offsets = points[driver] - points[driver].mean()
    found = Stretch(
        driver, np.zeros(size), np.zeros(size), np.zeros((size, size)), np.zeros((size, size))
    )
    found.centres[others] = centre
    found.rates[others] = (
        _log_sizes(axes @ (points[others] - centre[:, None])) @ offsets / (offsets @ offsets)
    )
    found.to_axes[np.ix_(others, others)] = axes
    found.from_axes[np.ix_(others, others)] = np.linalg.inv(axes)
    return found


def stacked_stretches(found: list[list[Stretch]], size: int) -> dict[str, np.ndarray]:
    """The arrays of `Stretches`, from each rung's list."""
    counts = np.array([len(rung) for rung in found])
    shapes = {
        "drivers": (),
        "centres": (size,),
        "rates": (size,),
        "to_axes": (size, size),
        "from_axes": (size, size),
    }
    arrays = {
        name: np.zeros((len(found), counts.max(), *shape), float if shape else np.int64)
        for name, shape in shapes.items()
    }
    for rung, stretches in enumerate(found):
        for k, one in enumerate(stretches):
            for name, value in one._asdict().items():
                arrays[name][rung, k] = value
    return arrays | {"stretch_count": counts}
