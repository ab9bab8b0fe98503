"""The stepping-stone estimate of the ratios of normalising constants along a ladder.

With r a state's weight on the upper rung over that on the lower, the ratio is the lower rung's mean
of r. That misses a mode which only the upper rung visits. But for any cap c it is also the lower
rung's mean of min(r, c) over the upper rung's mean of min(1, c / r), and both of those are bounded.
"""

import math
from typing import Any

import numpy as np

from ptmpi.kernels.compiler import inline
from ptmpi.tempering.diagnostics import small_sample_factor

UNDERFLOW = -746.0  # below this exp is 0, and the C library is slow to say so
_NEGLIGIBLE = -40.0


@inline
def add_stones(stones: Any, overshoots: Any, pair: int, ups: Any, downs: Any) -> None:
    """From each ladder's log r on the lower rung, and minus that on the upper.

    A ladder's cap is the others' largest r, since it must not depend on the ladder's own states.
    """
    largest = second = steepest = -np.inf
    for ladder in range(len(ups)):
        largest, second = max(largest, ups[ladder]), max(second, min(largest, ups[ladder]))
        steepest = max(steepest, downs[ladder])
    for ladder in range(len(ups)):
        cap = second if ups[ladder] == largest else largest
        cap = cap if cap + steepest > UNDERFLOW else np.inf  # one of no weight would waste the draw
        _add_stone(stones, pair, ladder, min(ups[ladder], cap))
        if -downs[ladder] > cap:
            overshoots[pair, ladder] += 1.0 - math.exp(max(cap + downs[ladder], _NEGLIGIBLE))


@inline
def _add_stone(stones: Any, pair: int, ladder: int, log_ratio: float) -> None:
    """Add exp(log_ratio) to a sum that is kept as (peak, sum / exp(peak))."""
    peak, total = stones[pair, ladder, 0], stones[pair, ladder, 1]
    if not math.isfinite(log_ratio):
        return
    if total == 0.0 or log_ratio > peak:
        stones[pair, ladder, 0] = log_ratio
        stones[pair, ladder, 1] = 1.0 + (total * math.exp(peak - log_ratio) if total else 0.0)
    elif log_ratio - peak > UNDERFLOW:
        stones[pair, ladder, 1] = total + math.exp(log_ratio - peak)


def log_normalisers(
    stones: np.ndarray, overshoots: np.ndarray, exchanges: int
) -> tuple[np.ndarray, np.ndarray]:
    """log(Z / Z of the first rung) for each rung, and its error; NaN where there is no estimate.

    Ladders are pooled before the logarithm is taken, which keeps its bias small. The error is
    their spread carried through to first order, so it includes the correlation between rungs.
    """
    ladders = stones.shape[1]
    with np.errstate(all="ignore"):
        logs = stones[..., 0] + np.log(stones[..., 1] / exchanges)
        peaks = logs.max(axis=1, keepdims=True)
        ratios = np.exp(logs - peaks)
        means = ratios.mean(axis=1, keepdims=True)
        # Between rungs that never meet, this is as if one state had fallen under its cap.
        within = np.maximum(1 - overshoots / exchanges, 1 / (exchanges * ladders))
        shares = within.mean(axis=1, keepdims=True)
        deviations = np.cumsum(ratios / means - within / shares, axis=0)
        errors = np.sqrt((deviations**2).sum(axis=1) / (ladders * (ladders - 1)))
        totals = np.cumsum(peaks + np.log(means / shares))
    return np.append(0.0, totals), np.append(0.0, errors * small_sample_factor(ladders))
