"""The classic search of the Lorenz system (after Yanagita and Iba, J. Stat. Mech. P02043, 2009)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.apps.orbits.returns import Shots, shoot
from ptmpi.apps.orbits.search import OrbitSearch
from ptmpi.engine.replicas import Replicas
from ptmpi.engine.settings import Plan
from ptmpi.kernels import maths
from ptmpi.kernels.box_walk import BoxWalk, box_walk, confine
from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.integrator import Integrator
from ptmpi.kernels.lanes import PACK, load, select, store
from ptmpi.kernels.metropolis import bind_energy, bind_move
from ptmpi.kernels.steps import pack_step
from ptmpi.kernels.streams import load_streams, store_streams, uniform

_PENALTY_BELOW = 4.0
_ENERGY_FLOOR = 0.001


def with_squared_speed(rhs: Callable[..., Any]) -> Callable[..., Any]:
    """`rhs` with a fourth coordinate: the integral of the squared velocity."""

    def augmented(t: Any, u: Any, p: Any) -> Any:
        dx, dy, dz = rhs(t, u[:3], p)
        return dx, dy, dz, dx * dx + dy * dy + dz * dz

    return augmented


@pack_step
def digit_move(
    pack: int, box: BoxWalk, state: Any, beta: Any, streams: Any, proposal: Any, log_ratio: Any
) -> None:
    """Each coordinate moves by sign * d * 10^-e, with d in 1..9 and e in 1..5."""
    stream = load_streams(streams, pack)
    for row in range(state.shape[1]):
        sign, stream = uniform(stream)
        digit, stream = uniform(stream)
        e, stream = uniform(stream)
        unit = select(
            e < 0.2,
            1e-1,
            select(e < 0.4, 1e-2, select(e < 0.6, 1e-3, select(e < 0.8, 1e-4, 1e-5))),
        )
        step = math.copysign((np.floor(9.0 * digit) + 1.0) * unit, sign - 0.5)
        store(proposal, (pack, row), load(state, (pack, row), PACK) + step)
    store_streams(streams, pack, stream)
    confine(box, proposal, pack, log_ratio)


@inline
def _penalty(s: Any) -> Any:
    return select(s < _PENALTY_BELOW, 1.0 / s - 1.0 / _PENALTY_BELOW, 0.0)


@pack_step
def _score_returns(pack: int, starts: Any, proposal: Any, ends: Any, energies: Any) -> None:
    first, period = pack * PACK, load(proposal, (pack, 2), PACK)
    dx = load(ends, (0, first), PACK) - load(starts, (0, first), PACK)
    dy = load(ends, (1, first), PACK) - load(starts, (1, first), PACK)
    dz = load(ends, (2, first), PACK) - load(starts, (2, first), PACK)
    penalties = _penalty(load(ends, (3, first), PACK) / period) + _penalty(period)
    energy = maths.log(math.sqrt(dx * dx + dy * dy + dz * dz) + penalties + _ENERGY_FLOOR)
    store(energies, pack, select(energy < np.inf, energy, np.nan))


@kernel
def classic_energy(shots: Shots, proposal: Any, log_ratio: Any, energies: Any) -> None:
    starts, ends = shoot(shots, proposal, log_ratio)
    _score_returns(starts, proposal, ends, energies)


class ClassicSearch(OrbitSearch):
    plan = Plan(
        rungs=31,
        ladders=1,
        steps=6000,
        burn_in_share=2 / 3,
        exchange_every=50,
        tune_ladder=False,
        one_pair=True,
        round_every=500,
    )
    restarts = splices = False

    def bind_kernels(self) -> None:
        box = self.box_walk((math.ulp(0.0), self.max_period))
        self.move, self.fresh_draw = bind_move(digit_move, box), bind_move(box_walk, box)
        scales, params = self.system.scales, list(self.system.params.values())
        # The integral only matters where it is small, and there the flow is slow and easy.
        integrator = Integrator(
            with_squared_speed(self.system.rhs), params, [*scales, np.inf], self.dynamics.tolerance
        )
        integrator = integrator.using(
            first_step=self.integrator.controls.first_step,
            most_steps=self.integrator.controls.most_steps,
        )
        self.energy = bind_energy(
            classic_energy,
            Shots(
                integrator.bound_advance(),
                np.append(self.origin, 0.0),
                self.axes,
                self.dynamics.box,
                0.0,
            ),
        )

    def first_betas(self, rungs: int) -> np.ndarray:
        return np.linspace(2.0, 5.0, rungs).round(12)

    def worth_polishing(self, replicas: Replicas) -> np.ndarray:
        return np.ones(replicas.energy.shape, bool)
