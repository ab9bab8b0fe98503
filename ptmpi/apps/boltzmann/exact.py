"""The exact fit as a run: the fit comes first, and each step is an independent draw from it."""

from typing import Any

import numpy as np

from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.enumeration import ExactDraws
from ptmpi.apps.boltzmann.existence import exact_maximum
from ptmpi.apps.boltzmann.machine import LADDERS, MOST_TO_ENUMERATE, Fit
from ptmpi.apps.boltzmann.newton import fit_exactly
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas
from ptmpi.engine.settings import Options, Plan
from ptmpi.errors import InputError
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import PACK


class ExactFit(Fit):
    lanes = PACK

    def __init__(self, data: Data, l2: float, draws: int | None) -> None:
        if data.size > MOST_TO_ENUMERATE:
            raise InputError(
                f"--method exact sums over 2^d states, which limits it to {MOST_TO_ENUMERATE} "
                f"columns, and this has {data.size}. Use --method tempered."
            )
        super().__init__(data, "exact", l2, draws)
        self.form = fit_exactly(data, l2).point if l2 else exact_maximum(data)
        self.log_likelihood, self.moments = self.enumerated(self.form)
        self._draws = ExactDraws(self.form, self.mean_energy(self.form))
        self.plan = Plan(exchange_every=50, chunk_draws=self.chunk_draws)

    def plan_for(self, options: Options) -> Plan:
        options.refuse(
            ("rungs", "betas", "exchange_every"),
            "an exact fit has no ladder. Drop it, or add --method tempered.",
        )
        burn_in, thin = options.burn_in or 0, options.thin or 1
        steps = options.steps or burn_in + thin * self.draws_a_ladder(options)
        self.require_draws(options, steps - burn_in, thin)
        return Plan(1, LADDERS, steps, burn_in_share=0, exchange_every=1000, tune_thin=False)

    def start(self, replicas: Replicas) -> None:
        self.explore(replicas, 1)

    def evaluate(self, replicas: Replicas) -> None:
        _energies(self.form, replicas.state, replicas.energy)

    def explore(self, replicas: Replicas, steps: int) -> None:
        for _ in range(steps):
            self._draws.fill(replicas.streams, replicas.state)
        self.evaluate(replicas)

    def record(self, replicas: Replicas) -> Arrays:
        return {"x": replicas.state}

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        return self.describe(self.form, now) | {
            "log_likelihood": self.log_likelihood,
            "log_likelihood_error": 0.0,
            "moment_error": np.abs(self.mismatch(self.form, self.moments)).max(),
        }


@kernel
def _energies(form: Any, state: Any, energy: Any) -> None:
    for pack in range(len(state)):
        for lane in range(state.shape[2]):
            total = 0.0
            for i in range(len(form)):
                for j in range(i, len(form) * state[pack, i, lane]):
                    total += form[i, j] * state[pack, j, lane]
            energy[pack, lane] = total
