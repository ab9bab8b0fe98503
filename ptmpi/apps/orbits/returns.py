"""The energy of the search for orbits: how nearly a trajectory returns to its start."""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.space import Space, shortest
from ptmpi.kernels import maths
from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.lanes import PACK, like, load, select, store
from ptmpi.kernels.linking import invoke
from ptmpi.kernels.steps import pack_step


class Shots(NamedTuple):
    """How a state (the free rows of a point, then the period) becomes a trajectory."""

    advance: tuple[int, Any]
    origin: np.ndarray  # a starting point, with the rows that a state does not hold
    axes: np.ndarray  # the point's row for each row of a state but the last
    box: np.ndarray  # (row of a point, end): a state beyond it stands for a point on it
    step: float  # if not 0, the period is rounded to a multiple of it


class Returns(NamedTuple):
    shots: Shots
    velocity: tuple[int, Any]
    space: Space
    floor: float


@pack_step
def _fill_starts(
    pack: int, shots: Shots, proposal: Any, log_ratio: Any, starts: Any, durations: Any
) -> None:
    period = load(proposal, (pack, len(shots.axes)), PACK)
    if shots.step:
        period = np.rint(period / shots.step) * shots.step
    is_allowed = load(log_ratio, pack, PACK) > -np.inf
    store(durations, pack * PACK, select(is_allowed, period, np.nan))
    for axis in range(len(shots.origin)):
        store(starts, (axis, pack * PACK), like(period, shots.origin[axis]))
    for row in range(len(shots.axes)):
        axis, value = shots.axes[row], load(proposal, (pack, row), PACK)
        store(starts, (axis, pack * PACK), min(max(value, shots.box[axis, 0]), shots.box[axis, 1]))


@inline
def shoot(shots: Shots, proposal: Any, log_ratio: Any) -> Any:
    """Starts and ends (row, replica) of the proposals that are not ruled out."""
    count, size = log_ratio.size, len(shots.origin)
    starts, ends, times = np.empty((size, count)), np.empty((1, size, count)), np.empty((2, count))
    _fill_starts(shots, proposal, log_ratio, starts, times[0])
    invoke(shots.advance, (starts, times[0], ends, times[1]))
    return starts, ends[0]


@pack_step
def _score_returns(
    pack: int, space: Space, proposal: Any, paths: Any, floor: float, energies: Any
) -> None:
    starts, ends, slopes = paths
    period = load(proposal, (pack, proposal.shape[1] - 1), PACK)
    miss = early = late = like(period, 0.0)
    for axis in range(len(starts)):
        first, weight = pack * PACK, 1 / space.scales[axis] ** 2
        gap = load(ends, (axis, first), PACK) - load(starts, (axis, first), PACK)
        gap = shortest(gap, space.wraps[axis])
        miss += weight * gap * gap
        early += weight * load(slopes, (0, axis, first), PACK) ** 2
        late += weight * load(slopes, (1, axis, first), PACK) ** 2
    ratio = miss if space.step else miss / (min(early, late) * period * period)
    energy = maths.log(math.sqrt(ratio) + floor)
    store(energies, pack, select(energy < np.inf, energy, np.nan))


@kernel
def return_energy(returns: Returns, proposal: Any, log_ratio: Any, energies: Any) -> None:
    """log(miss / (speed * period) + floor), or log(miss + floor) where periods are whole steps.

    The speed is the lower of those at both ends. Dividing by it keeps the search from equilibria
    and, in a stiff flow, from the quick fall onto a slow curve. Dividing by the period keeps it
    from trajectories that have had no time to leave.
    """
    starts, ends = shoot(returns.shots, proposal, log_ratio)
    slopes = np.zeros((2, *starts.shape))
    if not returns.space.step:
        invoke(returns.velocity, (starts, slopes[0]))
        invoke(returns.velocity, (ends, slopes[1]))
    _score_returns(returns.space, proposal, (starts, ends, slopes), returns.floor, energies)
