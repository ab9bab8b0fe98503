"""A Metropolis move for a uniform reference on a box, with no step size to tune."""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import inline
from ptmpi.kernels.lanes import PACK, like, load, select, store
from ptmpi.kernels.steps import pack_step
from ptmpi.kernels.streams import load_streams, store_streams, uniform


class BoxWalk(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    widest: float  # step sizes are log-uniform between these fractions of the box
    narrowest: float


@inline
def confine(box: Any, proposal: Any, pack: int, log_ratio: Any) -> None:
    """Rule out the proposals of one pack that lie outside `box`."""
    ratio = like(load(proposal, pack, PACK), 0.0)
    for row in range(len(box.low)):
        value = load(proposal, (pack, row), PACK)
        ratio = select((value >= box.low[row]) & (value <= box.high[row]), ratio, -np.inf)
    store(log_ratio, pack, ratio)


@pack_step
def box_walk(
    pack: int, box: BoxWalk, state: Any, beta: Any, streams: Any, proposal: Any, log_ratio: Any
) -> None:
    """A symmetric step of a random size; at beta = 0, a fresh draw from the box."""
    decades = math.log(box.narrowest / box.widest)
    u, stream = uniform(load_streams(streams, pack))
    size, fresh = box.widest * maths.exp(decades * u), load(beta, pack, PACK) == 0.0
    for row in range(len(box.low)):
        u, stream = uniform(stream)
        width = box.high[row] - box.low[row]
        stepped = load(state, (pack, row), PACK) + size * width * (2.0 * u - 1.0)
        store(proposal, (pack, row), select(fresh, box.low[row] + width * u, stepped))
    store_streams(streams, pack, stream)
    confine(box, proposal, pack, log_ratio)
