"""The ladder of a search: each rung is uniform on the part of the box below its level.

The levels are set so that a rung's part has volume P^beta, where P is the last rung's. Unlike
weights exp(-beta E), that suits an energy of any scale, with steps, poles or phase transitions.
"""

from typing import Any

import numpy as np

from ptmpi.kernels.compiler import kernel
from ptmpi.tempering.ladder import MOST_TUNED_RUNGS

PENALTY = 1e4  # in log weight, for a state above its level: exp of it is 0
_EXPLORING_RUNGS = 0.75  # of a search for the best alone; the others close in on what these find
# Steps of log volume between rungs. The first gives about the least error for the work.
_BEST_RUNG, _WIDEST_RUNG, _WAITING_RUNG = 0.75, 0.8, 1.2


def volumes(energies: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Falling energies, and minus the log of the share of the box at or below each.

    `energies` (rung, ladder) are uniform below their rung's level. As in nested sampling, each is
    one draw among all those that were free to lie above it and did not.
    """
    inside = (energies < levels[:, None]) | (levels[:, None] == np.inf)
    ceilings = np.sort(np.broadcast_to(levels[:, None], energies.shape)[inside])
    values, counts = np.unique(energies[inside], return_counts=True)
    free = counts.cumsum() - np.searchsorted(
        ceilings, np.minimum(values, np.finfo(float).max), "right"
    )
    drops = -np.log1p(-counts / (np.maximum(free, counts) + 1.0))[::-1]
    return values[::-1], drops.cumsum() - drops


def _depths(
    energies: np.ndarray, levels: np.ndarray, below: float | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """As `volumes`, down to the lowest energy or the first that is `below`; and whether any is."""
    values, depths = volumes(energies, levels)
    if energies.min() < values[-1]:
        values, depths = np.append(values, energies.min()), np.append(depths, depths[-1] + 1)
    if below is None or values[-1] >= below:
        return values, depths, False
    end = np.argmax(values < below) + 1
    return values[:end], depths[:end], True


def rungs_wanted(energies: np.ndarray, levels: np.ndarray, below: float | None) -> int:
    """Enough to reach `below`; until it is in sight, enough to go more than twice as deep."""
    _, depths, reached = _depths(energies, levels, below)
    return int(np.clip(2 + depths[-1] / _BEST_RUNG * (1 if reached else 2), 4, MOST_TUNED_RUNGS))


def next_levels(
    energies: np.ndarray,
    levels: np.ndarray,
    betas: np.ndarray,
    below: float | None,
    may_grow: bool = False,
) -> np.ndarray:
    """For rungs at `betas`: down to `below` once a state is there, and until then to the lowest.

    While the ladder `may_grow`, levels wait for it: a gap wider than the ladders can see never heals.
    """
    values, depths, reached = _depths(energies, levels, below)
    shares, deepest = betas / (betas[-1] or 1), depths[-1]
    if may_grow and len(betas) < MOST_TUNED_RUNGS and deepest > _WAITING_RUNG * len(betas):
        deepest, reached = _WAITING_RUNG * len(betas), False
    wanted = shares * deepest
    if below is None:
        knee = _EXPLORING_RUNGS * min(deepest, _WIDEST_RUNG * len(betas))
        wanted = np.interp(shares, [0, _EXPLORING_RUNGS, 1], [0, knee, deepest])
    # A state must lie strictly below its level, and may lie on a plateau.
    chosen = np.nextafter(values[np.searchsorted(depths, wanted, "right") - 1], np.inf)
    if reached and below is not None:
        chosen = np.append(np.maximum(chosen[:-1], below), below)
    return np.where(betas > 0, np.minimum(chosen, np.finfo(float).max), np.inf)


@kernel
def level_weights(levels: Any, greedy: bool, rung: Any, energy: Any, log_weights: Any) -> None:
    """Fill (the rung below, own or above; pack, lane) with 0 for a state below that rung's level.

    Above it the penalty is convex in the state's place among the levels, so swaps sort such states.
    If `greedy` they do so between two levels too, which sinks faster than volumes can be measured.
    """
    last = len(levels) - 1
    for pack, lane in np.ndindex(energy.shape):
        value, top = energy[pack, lane], min(rung[pack, lane] + 1, last)
        passed = top  # the deepest level that the state is below
        while passed >= 0 and not (value < levels[passed] or levels[passed] == np.inf):
            passed -= 1
        height = 0.0
        if greedy and 0 <= passed < top and levels[passed] < np.inf:
            height = (value - levels[passed + 1]) / (levels[passed] - levels[passed + 1])
        for side in range(3):
            above = min(max(rung[pack, lane] + side - 1, 0), last) - passed
            log_weights[side, pack, lane] = -PENALTY * (above + height) ** 2 if above > 0 else 0.0
