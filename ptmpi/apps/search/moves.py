"""Steps that keep a replica uniform below its level, and what is noted after each."""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.box_walk import confine
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.gathering import gather
from ptmpi.kernels.lanes import PACK, convert, load, mask_bits, select, store
from ptmpi.kernels.linking import invoke
from ptmpi.kernels.steps import pack_step
from ptmpi.kernels.streams import load_streams, store_streams, uniform

# Rows of the tally "walk": the log sizes of both kinds of step, and the kind last tried.
ROUND_SIZE, SHAPED_SIZE, KIND = range(3)
_SPREAD = 3.0  # a step's size lies within half this of the tuned one, in its logarithm
_LEAPS = 0.1  # of the steps have any size from the tuned one up to the box's
_ALONG_AN_AXIS = 0.06  # of the steps draw one coordinate afresh, which hops between wells in a grid
_TARGET_RATE, _GAIN, _SMALLEST = 0.3, 0.4, -40.0


class Walk(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    guides: np.ndarray  # (rung, k, row): earlier states, whose differences have the rung's shape
    rung: np.ndarray
    sizes: np.ndarray


class Ceiling(NamedTuple):
    energy_of: Any
    level: np.ndarray
    energy: np.ndarray


class Notes(NamedTuple):
    tuning: bool
    sizes: np.ndarray
    best: np.ndarray  # (pack, the energy and then the state, lane)


@pack_step
def walk(
    pack: int, box: Walk, state: Any, beta: Any, streams: Any, proposal: Any, log_ratio: Any
) -> None:
    """A symmetric step: round, along an axis, or along the difference of two guides.

    At beta = 0 it is a fresh draw.
    """
    rows, guides = state.shape[1], box.guides.shape[1]
    kind, stream = uniform(load_streams(streams, pack))
    u, stream = uniform(stream)
    shaped, fresh = kind < 0.5, load(beta, pack, PACK) == 0.0
    size = select(
        shaped,
        load(box.sizes, (pack, SHAPED_SIZE), PACK),
        load(box.sizes, (pack, ROUND_SIZE), PACK),
    )
    leaps, along_an_axis = abs(kind - 0.5) < _LEAPS / 2, kind > 1 - _ALONG_AN_AXIS
    size = maths.exp(select(leaps, size * u, size + _SPREAD * (u - 0.5)))
    store(
        box.sizes,
        (pack, KIND),
        select(leaps | along_an_axis, -1.0, select(shaped, 1.0 * SHAPED_SIZE, 1.0 * ROUND_SIZE)),
    )
    first_guide = load(box.rung, pack, PACK) * guides
    u, stream = uniform(stream)
    head = (first_guide + convert(u * guides, np.int64)) * rows
    u, stream = uniform(stream)
    tail = (first_guide + convert(u * guides, np.int64)) * rows
    axis = select(along_an_axis, np.floor(u * rows), -1.0)
    for row in range(rows):
        u, stream = uniform(stream)
        width = box.high[row] - box.low[row]
        difference = gather(box.guides, head + row) - gather(box.guides, tail + row)
        step = select(shaped, difference, width * (2.0 * u - 1.0))
        stepped = load(state, (pack, row), PACK) + select(axis < 0.0, size * step, 0.0)
        anew = fresh | (axis == row)
        store(proposal, (pack, row), select(anew, box.low[row] + width * u, stepped))
    store_streams(streams, pack, stream)
    confine(box, proposal, pack, log_ratio)


@pack_step
def rule_out(pack: int, level: Any, energy: Any, log_ratio: Any, proposed: Any) -> None:
    """A replica that a lowered level has left above it may only go down."""
    new, top = load(proposed, pack, PACK), load(level, pack, PACK)
    allowed = (new < top) | (new <= load(energy, pack, PACK)) | (top == np.inf)
    store(proposed, pack, select(allowed, new, np.nan))


@kernel
def capped_energy(ceiling: Ceiling, proposal: Any, log_ratio: Any, energies: Any) -> None:
    invoke(ceiling.energy_of, (proposal, log_ratio, energies))
    rule_out(ceiling.level, ceiling.energy, log_ratio, energies)


@pack_step
def note(pack: int, notes: Notes, state: Any, energy: Any, accepted: Any) -> None:
    for row in range(KIND if notes.tuning else 0):
        change = _GAIN * (load(accepted, pack, PACK) - _TARGET_RATE)
        size = load(notes.sizes, (pack, row), PACK)
        size += select(load(notes.sizes, (pack, KIND), PACK) == row, change, 0.0)
        store(notes.sizes, (pack, row), min(max(size, _SMALLEST), 0.0))
    value, best = load(energy, pack, PACK), load(notes.best, pack, PACK)
    if mask_bits(value < best):
        store(notes.best, pack, min(best, value))
        for row in range(state.shape[1]):
            old = load(notes.best, (pack, 1 + row), PACK)
            store(
                notes.best,
                (pack, 1 + row),
                select(value < best, load(state, (pack, row), PACK), old),
            )
