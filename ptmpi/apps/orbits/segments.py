"""The segments of closed chains of nodes: where each ends, and its Jacobian.

A chain's nodes are equally spaced in time. Where periods are multiples of a step, there is a node
for each step and the nodes beyond the period repeat the first. Derivatives are differences of
trajectories, which need nothing from the user, and are in units of the scales.

Chains are the lanes of a pack. The large arrays hold only as many lanes as are filled, so they are
written in rising order: each vector's spare lanes are overwritten by the next.
"""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.space import Space, shortest
from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.fields import WIDTH
from ptmpi.kernels.lanes import like, load, mask_bits, select, store
from ptmpi.kernels.linking import invoke

_NUDGE, _KINK = 1e-5, 1e-2
_MOST_ENTRIES = 2_000_000  # in a pack's Jacobians, unless one chain alone has more


class Shooter(NamedTuple):
    advance: tuple[int, Any]
    velocity: tuple[int, Any]
    space: Space
    discrete: bool


class Pack(NamedTuple):
    nodes: np.ndarray  # (node, row, lane), as far as the longest chain goes
    periods: np.ndarray
    segments: np.ndarray
    filled: int


@inline
def pack_width(nodes: Any) -> int:
    return max(min(_MOST_ENTRIES // (len(nodes) * len(nodes) * nodes.shape[1]), WIDTH), 1)


@helper
def packed(step: float, nodes: Any, periods: Any, chosen: Any) -> Pack:
    """The `chosen` of `nodes` (row, node, chain)."""
    own, segments, longest = np.empty(WIDTH), np.empty(WIDTH), 1
    for lane in range(WIDTH):
        own[lane] = periods[chosen[min(lane, len(chosen) - 1)]]
        segments[lane] = min(nodes.shape[1], np.rint(own[lane] / step)) if step else nodes.shape[1]
        longest = max(longest, int(segments[lane]))
    chains = np.zeros((longest, len(nodes), WIDTH))
    for node in range(longest):
        for i in range(len(nodes)):
            for lane in range(len(chosen)):
                chains[node, i, lane] = nodes[i, node, np.uintp(chosen[lane])]
    return Pack(chains, own, segments, len(chosen))


@helper
def shoot(shooter: Shooter, pack: Pack, nudge: float) -> Any:
    """For `entry`: each segment's Jacobian, with its end as a last column."""
    (advance, velocity, space, discrete), (count, size, _) = shooter, pack.nodes.shape
    scales, wraps = space.scales, space.wraps
    used, segments = count * (size + 1) * pack.filled, load(pack.segments, 0, WIDTH)
    room = used + WIDTH + -used % WIDTH
    starts, stops, times = np.empty((size, room)), np.empty((1, size, room)), np.empty((2, room))
    for node in range(count):
        time = select(segments > node, load(pack.periods, 0, WIDTH) / segments, np.nan)
        for copy in range(size + 1):
            at = (node * (size + 1) + copy) * pack.filled
            store(times, (0, at), time)
            for i in range(size):
                shift = (i == copy) * nudge * scales[i]
                store(starts, (i, at), load(pack.nodes, (node, i), WIDTH) + shift)
    for at in range(used, room):
        times[0, at] = np.nan
        for i in range(size):
            starts[i, at] = starts[i, 0]
    moving = size
    if discrete:  # the field is the map, and spares the integrator's work for each lane
        invoke(velocity, (starts, stops[0]))
        moving -= len(velocity[1].varied)
    else:
        invoke(advance, (starts, times[0], stops, times[1]))
    shot = np.empty((size, room))
    for i in range(size):
        unit, source = 1 / (nudge * scales[i]), stops[0] if i < moving else starts
        for node in range(count):
            first = node * (size + 1) * pack.filled
            end = load(source, (i, first + size * pack.filled), WIDTH)
            for j in range(size):
                change = shortest(load(source, (i, first + j * pack.filled), WIDTH) - end, wraps[i])
                slope = select(segments > node, change * unit, 1.0 * (i == j))
                store(shot, (i, first + j * pack.filled), slope)
            store(shot, (i, first + size * pack.filled), end)
    return shot


@inline
def entry(shot: Any, filled: int, node: int, row: int, column: int) -> Any:
    return load(shot, (row, (node * (len(shot) + 1) + column) * filled), WIDTH)


@inline
def segment_ends(shot: Any, pack: Pack) -> Any:
    """(row, node * lane)."""
    ends = np.empty((len(shot), len(pack.nodes) * WIDTH))
    for i in range(len(shot)):
        for node in range(len(pack.nodes)):
            store(ends, (i, node * WIDTH), entry(shot, pack.filled, node, i, len(shot)))
            for lane in range(pack.filled, WIDTH):  # the user's function will be called on them
                ends[i, node * WIDTH + lane] = ends[i, node * WIDTH]
    return ends


@helper
def _widest(first: Any, second: Any, weight: float, filled: int, node: int, column: int) -> Any:
    """The largest entry in a column of `first - weight * second`; infinite if one is NaN."""
    widest = like(load(first, 0, WIDTH), 0.0)
    for i in range(len(first)):
        other = weight * entry(second, filled, node, i, column)
        size = abs(entry(first, filled, node, i, column) - other)
        widest = select(size == size, max(widest, size), np.inf)
    return widest


@kernel
def _differentiate(shooter: Shooter, nodes: Any, periods: Any, jacobians: Any) -> None:
    size, width, values = len(nodes), pack_width(nodes), np.empty(WIDTH)
    for first in range(0, len(periods), width):
        chosen = np.arange(first, min(first + width, len(periods)))
        pack, filled = packed(shooter.space.step, nodes, periods, chosen), len(chosen)
        up = half_up = shoot(shooter, pack, _NUDGE)
        down = half_down = shoot(shooter, pack, -_NUDGE)
        halved = False
        for node in range(nodes.shape[1]):
            for j in range(size):
                at = filled, min(node, len(pack.nodes) - 1), j
                least = min(_widest(up, up, 0.0, *at), _widest(down, down, 0.0, *at))
                # One side may lie across a kink, a jump or the edge of the equations' domain.
                # The other changes less with the nudge.
                upper = uneven = _widest(up, down, 1.0, *at) > _KINK * (1.0 + least)
                if mask_bits(uneven) % (1 << filled):
                    if not halved:
                        half_up, halved = shoot(shooter, pack, _NUDGE / 2), True
                        half_down = shoot(shooter, pack, -_NUDGE / 2)
                    upper = _widest(half_up, up, 1.0, *at) < _widest(half_down, down, 1.0, *at)
                for i in range(size):
                    place = filled, at[1], i, j
                    above, below = entry(up, *place), entry(down, *place)
                    half = select(upper, entry(half_up, *place), entry(half_down, *place))
                    smooth = 2.0 * half - select(upper, above, below)
                    store(values, 0, select(uneven, smooth, 0.5 * (above + below)))
                    for lane in range(filled):
                        jacobians[first + lane, node, i, j] = (
                            values[lane] if node == at[1] else i == j
                        )


def segment_jacobians(shooter: Shooter, nodes: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """By central differences: (orbit, node, row, column). Nodes beyond the period have the identity."""
    jacobians = np.empty((len(periods), nodes.shape[1], len(nodes), len(nodes)))
    _differentiate(shooter, nodes.copy(), periods.copy(), jacobians)
    return jacobians
