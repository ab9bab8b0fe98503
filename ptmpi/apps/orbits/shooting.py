"""Newton's method for periodic orbits, by multiple shooting, on a pack of chains at a time.

The unknowns are the changes of the first node and of the period, in units of the scales and of
the period. The other nodes follow from them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.segments import Pack, Shooter, entry, pack_width, packed, segment_ends, shoot
from ptmpi.apps.orbits.space import shortest
from ptmpi.kernels.compiler import helper, kernel
from ptmpi.kernels.fields import WIDTH
from ptmpi.kernels.lanes import add, like, load, select, store
from ptmpi.kernels.linking import invoke

_NUDGE = 1e-7
_LONGEST_MOVE = 0.5  # of the scales and of the period: beyond it the linear model means nothing
_ITERATIONS = 10
_CAUTION = 1.0  # damping for each unit of gap, without which a family lets the nodes wander
_ROUNDING = 1e-3  # of the precision: gaps this small are closed, wherever Newton's method points
_DRIFT, _GAP = range(2)


class Newton(NamedTuple):
    shooter: Shooter
    precision: float  # of Newton's last move, which leaves its square
    damping: float  # keeps the move finite along a direction that the equations leave free
    widest_gap: float


@helper
def _pushes(scales: Any, wraps: Any, pack: Pack, ends: Any, pushes: Any) -> None:
    """Turn the velocities at the segments' ends into drifts with the period, and add the gaps."""
    (count, size, _), segments = pack.nodes.shape, load(pack.segments, 0, WIDTH)
    for i in range(size):
        unit = 1 / scales[i]
        time = load(pack.periods, 0, WIDTH) / segments * unit
        first = load(pack.nodes, (0, i), WIDTH)
        for node in range(count):
            at, later = (i, node * WIDTH), load(pack.nodes, (min(node + 1, count - 1), i), WIDTH)
            gap = load(ends, at, WIDTH) - select(segments > node + 1, later, first)
            gap = shortest(gap, wraps[i]) * unit
            store(pushes, (_GAP, *at), select(segments > node, gap, 0.0))
            store(pushes, (_DRIFT, *at), load(pushes, (_DRIFT, *at), WIDTH) * time)


@helper
def _equations(pack: Pack, shot: Any, pushes: Any, across: Pack) -> Any:
    """Rows whose products with (the unknowns, 1) should vanish."""
    (count, size, _), segments = pack.nodes.shape, load(pack.segments, 0, WIDTH)
    rows, change = np.zeros((size + 2, size + 2, WIDTH)), np.zeros((2, size, size + 2, WIDTH))
    for i in range(size):
        store(change, (0, i, i), like(segments, 1.0))
    for node in range(count):
        now = node & 1  # a node's change is `change[now]` @ (the unknowns, 1)
        for i in range(size if node < len(across.nodes) else 0):
            weight = select(segments > node, load(across.nodes, (node, i), WIDTH), 0.0)
            for j in range(size + 2):
                add(rows, (size + 1, j), weight * load(change, (now, i, j), WIDTH))
        for i in range(size):
            for j in range(size + 2):
                total = like(segments, 0.0)
                if j >= size:
                    total = load(pushes, (j - size, i, node * WIDTH), WIDTH)
                for k in range(size):
                    total += entry(shot, pack.filled, node, i, k) * load(change, (now, k, j), WIDTH)
                store(change, (1 - now, i, j), total)
    for i in range(size):
        for j in range(size + 2):
            store(rows, (i, j), load(change, (count & 1, i, j), WIDTH) - 1.0 * (i == j))
        # The first node may not slide along the orbit.
        store(rows, (size, i), load(pushes, (_DRIFT, i, (count - 1) * WIDTH), WIDTH))
    return rows


@helper
def _least_squares(rows: Any, damping: Any) -> Any:
    """The x that minimises |rows @ (x, 1)|, with damping, by Givens rotations. Overwrites `rows`."""
    size = len(rows) - 1
    triangle, unknowns = np.zeros((size, size + 1, WIDTH)), np.empty((size, WIDTH))
    for i in range(size):
        store(triangle, (i, i), damping)
    for r in range(len(rows)):
        for i in range(size):
            c, s = load(triangle, (i, i), WIDTH), load(rows, (r, i), WIDTH)
            length = math.sqrt(c * c + s * s)
            c, s = c / length, s / length
            for j in range(i, size + 1):
                a, b = load(triangle, (i, j), WIDTH), load(rows, (r, j), WIDTH)
                store(triangle, (i, j), c * a + s * b)
                store(rows, (r, j), c * b - s * a)
    for i in range(size - 1, -1, -1):
        total = load(triangle, (i, size), WIDTH)
        for j in range(i + 1, size):
            total += load(triangle, (i, j), WIDTH) * load(unknowns, j, WIDTH)
        store(unknowns, i, -total / load(triangle, (i, i), WIDTH))
    return unknowns


@helper
def _move(
    pack: Pack, shot: Any, pushes: Any, rows: Any, scales: Any, damping: float, sizes: Any
) -> None:
    """Move the nodes and the periods. `sizes` gets the largest move, and the widest gap before it."""
    count, size, _ = pack.nodes.shape
    gap = like(load(sizes, 0, WIDTH), 0.0)
    for i in range(size):
        for node in range(count):
            gap = max(gap, abs(load(pushes, (_GAP, i, node * WIDTH), WIDTH)))
    moves, later = _least_squares(rows, damping + _CAUTION * gap), np.empty((size, WIDTH))
    longer = load(moves, size, WIDTH)
    largest = abs(longer)
    for node in range(count):
        for i in range(size):
            move, at = load(moves, i, WIDTH), (i, node * WIDTH)
            add(pack.nodes, (node, i), move * scales[i])
            total = load(pushes, (_GAP, *at), WIDTH) + longer * load(pushes, (_DRIFT, *at), WIDTH)
            for k in range(size):
                total += entry(shot, pack.filled, node, i, k) * load(moves, k, WIDTH)
            store(later, i, total)
            largest = select(total == total, max(largest, max(abs(move), abs(total))), np.inf)
        for i in range(size):
            store(moves, i, load(later, i, WIDTH))
    store(pack.periods, 0, load(pack.periods, 0, WIDTH) * (1.0 + longer))
    store(sizes, 0, largest)
    store(sizes, 1, gap)


@kernel
def _converge(
    shooter: Shooter, limits: Any, nodes: Any, periods: Any, across: Any, live: Any, closed: Any
) -> None:
    # Taken apart once, since each use of a large tuple is slow to compile.
    velocity, (scales, wraps, step) = shooter.velocity, shooter.space[1:]
    (precision, damping, widest_gap), width, sizes = limits, pack_width(nodes), np.empty((2, WIDTH))
    for _ in range(_ITERATIONS):
        left = 0
        for first in range(0, len(live), width):
            chosen = live[first : first + width]
            pack = packed(step, nodes, periods, chosen)
            shot = shoot(shooter, pack, _NUDGE)
            ends = segment_ends(shot, pack)
            pushes = np.zeros((2, *ends.shape))
            if not step:
                invoke(velocity, (ends, pushes[_DRIFT]))
            _pushes(scales, wraps, pack, ends, pushes)
            rows = _equations(pack, shot, pushes, packed(0.0, across, periods, chosen))
            _move(pack, shot, pushes, rows, scales, damping, sizes)
            for lane in range(len(chosen)):
                chain, move, gap = np.uintp(chosen[lane]), sizes[0, lane], sizes[1, lane]
                settled = move <= precision or max(gap / _ROUNDING, move * _ROUNDING) <= precision
                closed[chain], segments = settled and gap <= widest_gap, pack.segments[lane]
                if closed[chain] or move < _LONGEST_MOVE:
                    periods[chain], live[left] = pack.periods[lane], chain
                    left += not closed[chain]
                    for node in range(nodes.shape[1] if closed[chain] else int(segments)):
                        for i in range(len(nodes)):
                            nodes[i, node, chain] = pack.nodes[node * (node < segments), i, lane]
        live = live[:left]


def converge(
    newton: Newton, nodes: np.ndarray, periods: np.ndarray, across: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Polished nodes (row, node, chain) and periods; NaN where the method fails.

    With `across`, shaped like the first few nodes, each chain moves only at right angles to it.
    """
    nodes, periods, closed = nodes.copy(), np.array(periods, float), np.zeros(len(periods), bool)
    across = np.zeros((len(nodes), 1, len(periods))) if across is None else across.copy()
    _converge(
        newton.shooter, newton[1:], nodes, periods, across, np.flatnonzero(periods > 0), closed
    )
    return nodes, np.where(closed, periods, np.nan)
