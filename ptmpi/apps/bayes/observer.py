"""What is noted after each step: material for tuning during burn-in, and moments after it."""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.bayes import moves
from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.lanes import PACK, add, like, load, mask_bits, select, store

STARTING, TUNING, SAMPLING = range(3)
_TARGET_RATE, _GAIN = 0.3, 0.3


class Observer(NamedTuple):
    stage: int
    stride: int  # steps between the snapshots of a tuning round
    target: int  # the rung of the posterior
    rung: np.ndarray
    moves: np.ndarray
    snapshots: np.ndarray  # (pack, snapshot * (u, energy), lane), filled round and round
    moments: np.ndarray  # (pack, (mean, sum of squared deviations) * (x, energy), lane)


@inline
def _tune(observer: Observer, state: Any, energy: Any, pack: int, kind: Any, taken: Any) -> None:
    size, steps = state.shape[1] // 2, int(observer.moves[pack, moves.STEPS, 0])
    for row, move, largest in (
        (moves.GLIDE_SIZE, moves.GLIDE, 0.5),
        (moves.WALK_SIZE, moves.WALK, 3.0),
    ):
        change = select(kind == move, _GAIN * (taken - _TARGET_RATE), 0.0)
        store(
            observer.moves,
            (pack, row),
            min(load(observer.moves, (pack, row), PACK) + change, largest),
        )
    if steps % observer.stride == 0:
        first = (steps // observer.stride - 1) * (size + 1) % observer.snapshots.shape[1]
        for i in range(size):
            store(observer.snapshots, (pack, first + i), load(state, (pack, size + i), PACK))
        store(observer.snapshots, (pack, first + size), load(energy, pack, PACK))


@inline
def _accumulate(observer: Observer, state: Any, energy: Any, pack: int) -> None:
    """Welford's update, which loses no digits to a large mean."""
    size, unit = state.shape[1] // 2, 1.0 / observer.moves[pack, moves.STEPS, 0]
    for i in range(size + 1):
        value = load(state, (pack, i), PACK) if i < size else load(energy, pack, PACK)
        deviation = value - load(observer.moments, (pack, i), PACK)
        add(observer.moments, (pack, i), deviation * unit)
        add(observer.moments, (pack, size + 1 + i), deviation * deviation * (1.0 - unit))


@kernel
def observe(observer: Observer, state: Any, energy: Any, accepted: Any) -> None:
    for pack in range(0 if observer.stage == STARTING else len(state)):
        kind, taken = load(observer.moves, (pack, moves.KIND), PACK), load(accepted, pack, PACK)
        add(observer.moves, (pack, moves.STEPS), like(kind, 1.0))
        add(observer.moves, (pack, moves.JUMPS_TRIED), select(kind == moves.JUMP, 1.0, 0.0))
        add(observer.moves, (pack, moves.JUMPS_TAKEN), select(kind == moves.JUMP, taken, 0.0))
        if observer.stage == TUNING:
            _tune(observer, state, energy, pack, kind, taken)
        elif mask_bits(load(observer.rung, pack, PACK) == observer.target):
            _accumulate(observer, state, energy, pack)
