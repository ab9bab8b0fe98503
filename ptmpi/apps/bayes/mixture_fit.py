"""Fitting a mixture of normals to a rung's recent states, with as many components as help."""

from typing import NamedTuple

import numpy as np

_MOST_COMPONENTS = 40
_EM_STEPS = 4
_WORTH_CUTTING = -0.07  # nats a point
_WORTH_KEEPING = 0.04  # nats a point by which more components must predict better
_JITTER = 1e-12  # of the variances, so that no covariance is singular


class Fit(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray

    def whiteners(self) -> np.ndarray:
        return np.tril(np.linalg.inv(self.factors))

    def log_peaks(self) -> np.ndarray:
        return np.asarray(
            np.log(self.weights) - np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        )


def _weigh(fit: Fit, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log densities of `points` (coordinate, n), and responsibilities (component, n)."""
    whiteners = fit.whiteners()
    white = (whiteners.reshape(-1, len(points)) @ points).reshape(len(whiteners), *points.shape)
    white -= whiteners @ fit.means[:, :, None]
    logs = fit.log_peaks()[:, None] - 0.5 * np.einsum("kin,kin->kn", white, white)
    peak = logs.max(axis=0)
    shares = np.exp(np.maximum(logs - peak, -100))
    total = shares.sum(axis=0)
    return peak + np.log(total), shares / total


def _refit(points: np.ndarray, shares: np.ndarray) -> Fit:
    """The M step, for weighted responsibilities. Components with too few points are dropped."""
    size, counts = len(points), shares.sum(axis=1)
    keep = (counts > size + 2) | (counts == counts.max())
    shares, counts = shares[keep], counts[keep]
    means = shares @ points.T / counts[:, None]
    covariances = np.empty((len(counts), size, size))
    for k, share in enumerate(shares):
        near = np.flatnonzero(share > 1e-6) if len(shares) > 2 else slice(None)
        offsets = points[:, near] - means[k, :, None]
        covariances[k] = (offsets * share[near]) @ offsets.T / counts[k]
    # Few points give a covariance that is too narrow, and in some directions far too narrow.
    scarcity = np.minimum(size / counts, 1)[:, None]
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    ridge = variances * (0.2 * scarcity**2 + _JITTER) + 1e-24
    covariances = covariances * (1 + 2 * scarcity[:, None]) + ridge[:, :, None] * np.eye(size)
    return Fit(counts / counts.sum(), means, np.linalg.cholesky(covariances))


def _improved(fit: Fit, points: np.ndarray, weights: np.ndarray, steps: int) -> Fit:
    for _ in range(steps):
        fit = _refit(points, _weigh(fit, points)[1] * weights)
    return fit


def _split(
    fit: Fit, points: np.ndarray, weights: np.ndarray, room: int, blindly: bool
) -> Fit | None:
    """Cut in two each component that gains by it, up to `room` of them; None if none does."""
    owners, whiteners = _weigh(fit, points)[1].argmax(axis=0), fit.whiteners()
    size, count = len(points), len(fit.weights)
    cuts = []
    for k in range(count):
        mine = np.flatnonzero(owners == k)
        if len(mine) > 4 * (size + 2):
            gain, side = _best_cut(
                points[:, mine] - fit.means[k, :, None], fit.factors[k], whiteners[k]
            )
            # Cutting a normal through its middle loses 0.19 nats a point, and chance gains a little.
            gain -= _WORTH_CUTTING * len(mine) + size * (size + 3) / 2
            cuts += [(gain, mine[side])] if gain > 0 or (blindly and np.isfinite(gain)) else []
    cuts = sorted(cuts, key=lambda cut: -cut[0])[:room]
    for number, (_, members) in enumerate(cuts):
        owners[members] = count + number
    return (
        _refit(points, (owners == np.arange(count + len(cuts))[:, None]) * weights)
        if cuts
        else None
    )


def _best_cut(
    offsets: np.ndarray, factor: np.ndarray, whitener: np.ndarray
) -> tuple[float, np.ndarray]:
    """The gain in log-likelihood, and one side: across the longest axis or the most skewed."""
    white = whitener @ offsets
    lengthwise = np.linalg.svd(factor)[0][:, 0] @ offsets
    skewed = (white @ (white * white).sum(axis=0)) @ white
    sides = [lengthwise > 0, skewed > 0, skewed > skewed.std()]
    whole = _volume(white, np.ones(len(skewed), bool))
    gains = np.nan_to_num(
        [whole - _volume(white, side) - _volume(white, ~side) for side in sides],
        nan=-np.inf,
        neginf=-np.inf,
    )
    return gains.max(), sides[gains.argmax()]


def _volume(white: np.ndarray, side: np.ndarray) -> float:
    """Minus the log-likelihood of the points on one side, under a normal of their own."""
    count = side.sum()
    if count <= len(white) + 2:
        return np.inf
    offsets = white[:, side] - white[:, side].mean(axis=1, keepdims=True)
    return float(
        count
        * (
            np.linalg.slogdet(offsets @ offsets.T / count + 1e-9 * np.eye(len(white)))[1] / 2
            - np.log(count)
        )
    )


def fit_mixture(
    points: np.ndarray, weights: np.ndarray, held_out: np.ndarray, distinct: float
) -> Fit:
    """Fit `points` (coordinate, n), of which about `distinct` are independent.

    Components are split for as long as that predicts the `held_out` points better.
    Those come from other ladders, so a replica that is stuck does not earn a component.
    """
    size = len(points)
    centre = points @ weights / weights.sum()
    spread = np.sqrt((points - centre[:, None]) ** 2 @ weights / weights.sum())
    spread = np.maximum(spread, 1e-12 * np.abs(centre) + 1e-150)
    points = (points - centre[:, None]) / spread[:, None]
    # Repeated states count once, so that a component of a few such is widened or dropped.
    weights = weights * np.clip(distinct / len(weights), 0.2, 1) ** 2 if distinct else weights
    training, tests = (points[:, ~held_out], weights[~held_out]), points[:, held_out]

    def score(fit: Fit) -> float:
        # A few points in a mode that training missed must not decide the matter.
        logs = _weigh(fit, tests)[0]
        return float(
            np.average(
                np.maximum(logs, np.median(logs) - 10 * (size + 2)), weights=weights[held_out]
            )
        )

    best = fit = _refit(training[0], training[1][None])
    best_score, misses = score(fit), 0
    most = min(_MOST_COMPONENTS, int(distinct / (8 * (size + 2))))
    while len(fit.weights) < most and misses <= (6 if size <= 3 else 0):
        # In few dimensions a lattice of modes looks flat until there is a component for nearly each.
        blindly = size <= 3 and len(fit.weights) < 8
        finer = _split(fit, *training, most - len(fit.weights), blindly)
        if finer is None:
            break
        fit = _improved(finer, *training, _EM_STEPS)
        found, misses = score(fit), misses + 1
        if found > best_score + _WORTH_KEEPING:
            best, best_score, misses = fit, found, 0
    fit = _improved(best, points, weights, 1 if len(best.weights) == 1 else 3)
    return Fit(fit.weights, centre + fit.means * spread, fit.factors * spread[:, None])
