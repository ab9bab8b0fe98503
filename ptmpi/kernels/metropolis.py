"""The Metropolis step on packs of lanes, for any move and any energy.

A move is a kernel `move(context, state, beta, streams, proposal, log_ratio)`. It fills the
proposal and the log of its Hastings and reference ratios, -inf for a proposal that is ruled out.
An energy is a kernel `energy(context, proposal, log_ratio, energies)`. It may skip proposals that
are ruled out, and gives NaN for one that must be rejected at every temperature.
An observer is a kernel `observe(context, state, energy, accepted)`, called after each step.
"""

from typing import Any

import numba
import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import PACK, add, load, select, store
from ptmpi.kernels.linking import bind, invoke
from ptmpi.kernels.steps import pack_step
from ptmpi.kernels.streams import load_streams, store_streams, uniform

_PACKS, _ROWS = numba.float64[:, ::1], numba.float64[:, :, ::1]
EVALUATED, ACCEPTED = 0, 1  # rows of the counts


def bind_move(move: Any, context: Any) -> tuple[int, Any]:
    return bind(move, context, _ROWS, _PACKS, numba.uint64[:, :, ::1], _ROWS, _PACKS)


def bind_energy(energy: Any, context: Any) -> tuple[int, Any]:
    return bind(energy, context, _ROWS, _PACKS, _PACKS)


def bind_observer(observe: Any, context: Any) -> tuple[int, Any]:
    return bind(observe, context, _ROWS, _PACKS, _PACKS)


@kernel
def evaluate(energy_of: Any, state: Any, log_ratio: Any, energy: Any) -> None:
    invoke(energy_of, (state, log_ratio, energy))


@pack_step
def _decide(
    pack: int,
    state: Any,
    energy: Any,
    beta: Any,
    streams: Any,
    counts: Any,
    proposal: Any,
    proposed: Any,
    log_ratio: Any,
) -> None:
    """Accept or reject, and leave 1 or 0 in `log_ratio` to say which."""
    old, new = load(energy, pack, PACK), load(proposed, pack, PACK)
    cold, ratio = load(beta, pack, PACK), load(log_ratio, pack, PACK)
    u, stream = uniform(load_streams(streams, pack))
    store_streams(streams, pack, stream)
    # 0 x infinity counts as 0, and a walk where the weight is zero goes on until it leaves.
    gain = select((cold == 0.0) | (old == new), 0.0, cold * (old - new))
    accept = (maths.log(u) < ratio + gain) & (new == new)
    store(energy, pack, select(accept, new, old))
    for row in range(state.shape[1]):
        at = (pack, row)
        store(state, at, select(accept, load(proposal, at, PACK), load(state, at, PACK)))
    store(log_ratio, pack, select(accept, 1.0, 0.0))
    add(counts, (pack, EVALUATED), select(ratio > -np.inf, 1.0, 0.0))
    add(counts, (pack, ACCEPTED), select(accept, 1.0, 0.0))


@kernel
def metropolis(move: Any, energy_of: Any, observe: Any, replicas: Any, steps: int) -> None:
    """Take `steps` steps in every lane, at the weight reference * exp(-beta * energy)."""
    state, energy, beta, streams, counts = replicas
    proposal = np.empty(state.shape)
    log_ratio, proposed = np.empty(energy.shape), np.empty(energy.shape)
    for _ in range(steps):
        invoke(move, (state, beta, streams, proposal, log_ratio))
        invoke(energy_of, (proposal, log_ratio, proposed))
        _decide(state, energy, beta, streams, counts, proposal, proposed, log_ratio)
        if observe is not None:
            invoke(observe, (state, energy, log_ratio))
