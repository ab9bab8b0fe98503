"""The moves of a posterior, built on a mixture of normals that is fitted to each rung.

jump    a draw from the mixture, which crosses between modes in one step
glide   a Crank-Nicolson step within one component, which stays long in many dimensions
walk    a random walk shaped like one component, which needs no good fit
nudge   a step in one coordinate at a random scale, which needs no fit at all
stretch a step along a funnel, on rungs where tuning has found one

A glide or a walk takes its component by the current state's responsibilities, so steps shrink in
a funnel's neck. Jumps and glides are reversible under the mixture, whose density is then their
Hastings ratio. Each component has a light, wide twin, without which a state in the target's tails
would refuse every jump; component k and its twin are parts 2k and 2k + 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.bayes.coordinates import PriorTables, derive, fresh_draw
from ptmpi.apps.bayes.stretches import Stretches, stretch
from ptmpi.kernels import maths
from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.lanes import PACK, like, load, mask_bits, select, store
from ptmpi.kernels.streams import load_streams, normal_pair, store_streams, uniform

JUMP, GLIDE, WALK, NUDGE, STRETCH = 0.0, 1.0, 2.0, 3.0, 4.0
# Rows of the tally "moves". The first two are log step sizes, and the third the last move's kind.
GLIDE_SIZE, WALK_SIZE, KIND, JUMPS_TRIED, JUMPS_TAKEN, STEPS = range(6)
_GLIDE_SHARE, _WALK_SHARE = 0.4, 0.4  # of the steps that are not jumps
_LONGEST_LEAP = 150.0  # in the log density of the prior
_TWIN_SHARE = 0.1
_STRETCH_SHARE = 0.25  # of all steps
_NUDGE_LARGEST, _NUDGE_RANGE = 3.0, math.log(1e-3)


class Mixtures(NamedTuple):
    """Arrays by rung, and then by component."""

    components: np.ndarray
    weights: np.ndarray
    log_peaks: np.ndarray  # log weight - log det(factor)
    means: np.ndarray
    factors: np.ndarray  # lower Cholesky factors of the covariances
    whiteners: np.ndarray  # their inverses
    spreads: np.ndarray  # (rung, coordinate)
    jump_share: np.ndarray  # (rung,)


class Mover(NamedTuple):
    prior: PriorTables
    mixtures: Mixtures
    stretches: Stretches
    rung: np.ndarray
    moves: np.ndarray


@inline
def _twin_width(size: int) -> float:
    return 1.0 + 3.0 / math.sqrt(size)


@helper
def _weigh(mixtures: Mixtures, rung: int, state: Any, pack: int, offsets: Any, shares: Any) -> Any:
    """The mixture's log density at u, leaving each part's responsibility in `shares`."""
    size, count = len(offsets), mixtures.components[rung]
    width = _twin_width(size)
    log_twin = math.log(_TWIN_SHARE / (1 - _TWIN_SHARE)) - size * math.log(width)
    peak = like(load(offsets, 0, PACK), -np.inf)
    for k in range(count):
        distance = like(peak, 0.0)
        for i in range(size):
            store(offsets, i, load(state, (pack, size + i), PACK) - mixtures.means[rung, k, i])
        for i in range(size):
            white = like(peak, 0.0)
            for j in range(i + 1):
                white += mixtures.whiteners[rung, k, np.uintp(i), np.uintp(j)] * load(
                    offsets, j, PACK
                )
            distance += white * white
        core = mixtures.log_peaks[rung, k] - 0.5 * distance
        twin = mixtures.log_peaks[rung, k] + log_twin - 0.5 / (width * width) * distance
        store(shares, 2 * k, core)
        store(shares, 2 * k + 1, twin)
        peak = max(peak, max(core, twin))
    total = like(peak, 0.0)
    for part in range(2 * count):
        share = maths.exp(max(load(shares, part, PACK) - peak, -600.0))  # subnormals are slow
        store(shares, part, share)
        total += share
    unit = 1.0 / total
    for part in range(2 * count):
        store(shares, part, load(shares, part, PACK) * unit)
    return peak + maths.log(total)


@helper
def _propose(
    mover: Mover, rung: int, mine: Any, state: Any, proposal: Any, pack: int, dice: Any, work: Any
) -> Any:
    """Propose u in the lanes of one rung. Returns the kinds of move and the log Hastings ratios."""
    mixtures, (pick, which, scale), (normals, offsets, shares) = mover.mixtures, dice, work
    size, jumps = len(offsets), mixtures.jump_share[rung]
    rest = (pick - jumps) / (1.0 - jumps)
    kind = select(
        rest < 0.0,
        JUMP,
        select(rest < _GLIDE_SHARE, GLIDE, select(rest < _GLIDE_SHARE + _WALK_SHARE, WALK, NUDGE)),
    )
    # Glides and walks vary their size by a factor of a few either way.
    log_size = select(
        kind == GLIDE,
        load(mover.moves, (pack, GLIDE_SIZE), PACK),
        load(mover.moves, (pack, WALK_SIZE), PACK),
    )
    stride = maths.exp(select(kind == NUDGE, _NUDGE_RANGE * scale, log_size + 2.0 * scale - 1.0))
    stride = select(kind == JUMP, 1.0, select(kind == GLIDE, min(stride, 1.0), stride))
    pull = select(kind <= GLIDE, 1.0 - math.sqrt(1.0 - min(stride * stride, 1.0)), 0.0)

    ratio = _weigh(mixtures, rung, state, pack, offsets, shares)
    chosen, share_before, left = like(pick, 0.0), load(shares, 0, PACK), which
    for part in range(1, 2 * mixtures.components[rung]):
        weight = mixtures.weights[rung, (part - 1) // 2] * (
            1 - _TWIN_SHARE if part % 2 else _TWIN_SHARE
        )
        left -= select(kind == JUMP, weight, load(shares, part - 1, PACK))
        chosen = select(left > 0.0, float(part), chosen)
        share_before = select(left > 0.0, load(shares, part, PACK), share_before)
    component = np.floor(0.5 * chosen)
    stride *= select((chosen > 2.0 * component) & (kind != NUDGE), _twin_width(size), 1.0)
    for k in range(mixtures.components[rung]):
        takers = mine & (component == k)
        for i in range(size if mask_bits(takers) else 0):
            shaped, u = like(pick, 0.0), load(state, (pack, size + i), PACK)
            for j in range(i + 1):
                shaped += mixtures.factors[rung, k, np.uintp(i), np.uintp(j)] * load(
                    normals, j, PACK
                )
            nudge = _NUDGE_LARGEST * mixtures.spreads[rung, i] * load(normals, i, PACK)
            shaped = select(kind == NUDGE, select(np.floor(which * size) == i, nudge, 0.0), shaped)
            moved = u + pull * (mixtures.means[rung, k, i] - u) + stride * shaped
            store(
                proposal,
                (pack, size + i),
                select(takers, moved, load(proposal, (pack, size + i), PACK)),
            )

    ratio -= _weigh(mixtures, rung, proposal, pack, offsets, shares)
    share_after = share_before
    for part in range(2 * mixtures.components[rung]):
        share_after = select(chosen == part, load(shares, part, PACK), share_after)
    return kind, select(
        kind <= GLIDE, ratio, select(kind == WALK, maths.log(share_after / share_before), 0.0)
    )


@kernel
def posterior_move(
    mover: Mover, state: Any, beta: Any, streams: Any, proposal: Any, log_ratio: Any
) -> None:
    """A lane whose beta is NaN proposes nothing."""
    prior, size = mover.prior, len(mover.prior.terms)
    normals = np.empty((size + 1, PACK))
    work = normals, np.empty((size, PACK)), np.empty((2 * mover.mixtures.weights.shape[1], PACK))
    for pack in range(len(state)):
        lot, stream = uniform(load_streams(streams, pack))
        pick, stream = uniform(stream)
        which, stream = uniform(stream)
        scale, stream = uniform(stream)
        for i in range(0, size, 2):
            first, second, stream = normal_pair(stream)
            store(normals, i, first)
            store(normals, i + 1, second)
        store_streams(streams, pack, stream)

        cold, ratio, kinds = load(beta, pack, PACK), like(pick, -np.inf), like(pick, NUDGE)
        fresh = (cold == 0.0) & (lot < prior.fresh_share)
        for i in range(size, 2 * size):
            store(proposal, (pack, i), load(state, (pack, i), PACK))
        for rung in range(mover.rung[pack, 0], mover.rung[pack, PACK - 1] + 1):
            mine = (load(mover.rung, pack, PACK) == rung) & (cold >= 0.0) & ~fresh
            if mask_bits(mine):
                kind, hastings = _propose(
                    mover, rung, mine, state, proposal, pack, (pick, which, scale), work
                )
                kinds, ratio = select(mine, kind, kinds), select(mine, hastings, ratio)
                if mover.stretches.stretch_count[rung]:
                    mine &= lot > 1.0 - _STRETCH_SHARE
                    dice = which, load(normals, 0, PACK)
                    jacobian = stretch(
                        mover.stretches,
                        rung,
                        mover.mixtures.spreads,
                        mine,
                        state,
                        proposal,
                        pack,
                        dice,
                        work[1],
                    )
                    kinds, ratio = select(mine, STRETCH, kinds), select(mine, jacobian, ratio)
        store(mover.moves, (pack, KIND), kinds)
        store(log_ratio, pack, ratio)
        for lane in range(PACK if mask_bits(fresh) else 0):
            if mask_bits(fresh) >> lane & 1:
                log_ratio[pack, lane] = fresh_draw(prior, state, proposal, pack, lane, normals)
    derive(prior, proposal)
    if prior.is_whole:  # otherwise SciPy has a part of the density to add first
        add_prior_ratio(state, proposal, log_ratio)


@kernel
def add_prior_ratio(state: Any, proposal: Any, log_ratio: Any) -> None:
    """Leaps to absurd places, where a likelihood would overflow, are ruled out; so are those back."""
    row = state.shape[1] - 1
    for pack in range(len(state)):
        before = load(state, (pack, row), PACK)
        gain = load(proposal, (pack, row), PACK) - before
        allowed = (abs(gain) < _LONGEST_LEAP) | (before == -np.inf)
        store(log_ratio, pack, select(allowed, load(log_ratio, pack, PACK) + gain, -np.inf))
