"""Monte Carlo errors and convergence, from the means or the draws of independent ladders."""

__lazy_modules__ = ["scipy"]

import math
from collections.abc import Callable

import numpy as np
from scipy import special, stats

_MIN_DRAWS = 4  # of each ladder, for R-hat
_BATCH_COUNT = 16
_FALSE_ALARM_RATE = 1e-3
_Z = 1.959964
_STUDENT = {1: 12.7062, 2: 4.30265}  # the series below is poor for so few degrees of freedom


def small_sample_factor(samples: int) -> float:
    """Student's 97.5% point over the normal's: with it, 1.96 errors cover the truth 95% of the time."""
    freedom = samples - 1
    if freedom < 1:
        return math.nan
    z2 = _Z * _Z
    terms = (
        1,
        (z2 + 1) / 4,
        (5 * z2**2 + 16 * z2 + 3) / 96,
        (3 * z2**3 + 19 * z2**2 + 17 * z2 - 15) / 384,
    )
    return (
        _STUDENT[freedom] / _Z
        if freedom in _STUDENT
        else sum(t / freedom**k for k, t in enumerate(terms))
    )


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean of independent `values` along the first axis; NaN for a single one."""
    count = len(values)
    spread = ((values - values.mean(axis=0)) ** 2).sum(axis=0) / max(count - 1, 1)
    return np.asarray(np.sqrt(spread / count) * small_sample_factor(count))


def summarise(
    counts: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> dict[str, np.ndarray]:
    """Mean, sd, mcse, ess and r_hat of each quantity.

    `means` (time, ladder, k) are running means over the first `counts` steps, evenly spaced but
    for the last; `variances` (ladder, k) are over all steps. The error is the larger of two
    estimates: from whole ladders, which sees a ladder that is stuck, and from batches within
    them, which is steadier. R-hat is the split version.
    """
    sums = means * counts[:, None, None]
    final = means[-1]
    variance = variances.mean(axis=0) + final.var(axis=0)
    error = standard_error(final)
    r_hat = np.full(len(variance), np.nan)
    with np.errstate(all="ignore"):
        if len(counts) > 2:
            batches = np.diff(sums[:-1], axis=0, prepend=0) / counts[0]
            share = math.sqrt(counts[-2] / counts[-1])
            error = np.fmax(error, standard_error(batches.reshape(-1, len(variance))) * share)
        if len(counts) > 1:
            half = np.argmin(np.abs(counts[:-1] - counts[-1] / 2))
            first, second = means[half], (sums[-1] - sums[half]) / (counts[-1] - counts[half])
            weight = counts[half] / counts[-1]
            within = (variances - weight * (1 - weight) * (first - second) ** 2).mean(axis=0)
            between = np.concatenate([first, second]).var(axis=0, ddof=1)
            r_hat = np.where(
                variance > 0, np.sqrt(1 + between / np.maximum(within, 1e-12 * variance)), 1.0
            )
        draws = counts[-1] * len(final)
        ess = np.where(variance > 0, variance / error**2, draws)
    return {
        "mean": final.mean(axis=0),
        "sd": np.sqrt(variance),
        "mcse": error,
        "ess": ess,
        "r_hat": r_hat,
    }


def summarise_draws(draws: np.ndarray) -> dict[str, np.ndarray]:
    """As `summarise`, from `draws` (draw, ladder, k) and with the rank-normalised R-hat."""
    batch_length = max(len(draws) // _BATCH_COUNT, 1)
    counts = np.append(np.arange(batch_length, len(draws), batch_length), len(draws))
    with np.errstate(all="ignore"):
        origin = draws[0, 0]
        deviations = draws - origin  # exactly zero for a constant
        means = deviations.cumsum(axis=0)[counts - 1] / counts[:, None, None]
        statistics = summarise(counts, means, deviations.var(axis=0))
        return statistics | {
            "mean": statistics["mean"] + origin,
            "r_hat": compute_rank_r_hat(draws),
        }


def compute_rank_r_hat(draws: np.ndarray) -> np.ndarray:
    """Return the rank-normalised split R-hat of each quantity in `draws` (draw, ladder, k).

    It is the larger of the values for the draws and for their distances from the median, as in
    ArviZ, so it detects ladders that differ in location or in scale. A constant gives 1.
    """
    if len(draws) < _MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    half_length = len(draws) // 2
    halves = np.concatenate([draws[:half_length], draws[-half_length:]], axis=1)
    halves = np.ascontiguousarray(halves.T)  # (k, half of a ladder, draw)
    with np.errstate(all="ignore"):
        folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        return np.asarray(np.fmax(_compute_r_hat_of_ranks(halves), _compute_r_hat_of_ranks(folded)))


def _compute_r_hat_of_ranks(halves: np.ndarray) -> np.ndarray:
    quantity_count, half_count, half_length = halves.shape
    ranks = stats.rankdata(halves.reshape(quantity_count, -1), axis=1)
    scores = special.ndtri((ranks - 3 / 8) / (half_count * half_length + 1 / 4))
    scores = scores.reshape(halves.shape)
    between = scores.mean(axis=2).var(axis=1, ddof=1)
    # The floor keeps the value finite where every ladder is stuck at a point of its own.
    within = np.maximum(scores.var(axis=2, ddof=1).mean(axis=1), 1e-12 * between)
    r_hat = np.sqrt((half_length - 1) / half_length + between / within)
    return np.where(np.ptp(ranks, axis=1) == 0, 1.0, r_hat)


def compute_r_hat_noise_limit(draw_count: int, ladder_count: int, quantity_count: int) -> float:
    """Return the rank R-hat that independent draws exceed, in any quantity, once in 1,000 runs."""
    if draw_count < _MIN_DRAWS:
        return math.inf
    half_count, half_length = 2 * ladder_count, draw_count // 2
    level = 1 - _FALSE_ALARM_RATE / (2 * quantity_count)
    variance_ratio = special.fdtri(half_count - 1, half_count * (half_length - 1), level)
    return math.sqrt(1 + (variance_ratio - 1) / half_length)


def jackknife(
    quantities: Callable[[np.ndarray], dict[str, np.ndarray]], means: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The value and the error of functions of averages, from each ladder's `means` (ladder, ...)."""
    count, pooled = len(means), means.mean(axis=0)
    with np.errstate(all="ignore"):
        values = quantities(pooled)
        without = [quantities((count * pooled - one) / (count - 1)) for one in means]
        return {
            name: (value, (count - 1) * standard_error(np.array([one[name] for one in without])))
            for name, value in values.items()
        }
