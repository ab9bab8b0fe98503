"""A likelihood and a prior, as a model for the engine."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ptmpi.apps.bayes import checked_replicas, moves, observer, summary, tuning, unused_parameters
from ptmpi.apps.bayes.coordinates import KNOTS
from ptmpi.apps.bayes.likelihood import Likelihood, LikelihoodFault
from ptmpi.apps.bayes.names import by_name
from ptmpi.apps.bayes.prior import Prior
from ptmpi.apps.bayes.solution import Solution, near_the_limit
from ptmpi.apps.bayes.stretches import Stretches
from ptmpi.engine.metropolis_model import draw_until_finite, walkers, with_evaluations
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Plan, Settings
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.lanes import PACK
from ptmpi.kernels.metropolis import bind_move, bind_observer, metropolis
from ptmpi.kernels.verification import derive_uniforms

_PROBES = 3  # points at which the likelihood is tried before a run
_SLOW_SECONDS = 5e-4  # a compiled likelihood that takes longer is announced too
_SNAPSHOTS = 2048  # states of a rung that a fit is made from, or 100 for each parameter


class Posterior(Model):
    """`log_likelihood(x, data)` under `prior`, a dict of frozen SciPy distributions.

    x is one vector of all parameters, in the order of the prior. Without `data` there is no
    second argument. With a `solution` it is `log_likelihood(x, solution, data)`.
    """

    lanes = PACK
    max_summary_quantities = math.inf

    def __init__(
        self,
        log_likelihood: Callable[..., Any],
        prior: Mapping[str, Any],
        data: Any = None,
        *,
        solution: Solution | None = None,
        compile: bool = True,
    ) -> None:
        self.log_likelihood = log_likelihood
        self.data = data
        self.solution = solution
        self.compile = compile
        self.prior = Prior(prior)
        self.size, self.state_size = self.prior.size, 2 * self.prior.size + 1

    def prepare(self) -> None:
        """Compiles at each run, so that a changed global or changed data is never missed."""
        knots = np.random.default_rng(0).choice(
            np.flatnonzero(abs(KNOTS) < 1), (_PROBES, self.size)
        )
        probes = self.prior.create_states(self.prior.tables.quantiles[np.arange(self.size), knots])
        self.likelihood = Likelihood(
            self.log_likelihood,
            self.data,
            self.prior,
            self.solution,
            probes[:, :, None].copy(),
            self.compile,
        )
        if self.solution:
            unused_parameters.reject_misspelled_names(self.likelihood, self.solution)
        self._select_plan()

    def disable_compilation(self, reason: str) -> bool:
        if not self.compiled:
            return False
        self.likelihood.disable_compilation(reason)
        self._select_plan()
        return True

    def _select_plan(self) -> None:
        self.python_reason = self.likelihood.python_reason
        self.compiled: bool = self.python_reason is None
        self.plan = (_compiled_plan if self.compiled else _python_plan)(self.size)
        self._snapshots = max(_SNAPSHOTS, min(100 * self.size, 5000)) // self.plan.ladders
        self._addresses: tuple[int, int] | None = None

    def notice(self, settings: Settings) -> str | None:
        seconds, calls = self.likelihood.seconds, settings.steps * settings.ladders * settings.rungs
        if self.compiled and seconds < _SLOW_SECONDS:
            return None
        why = (
            f"takes {seconds:.2g} s"
            if self.compiled
            else f"runs as Python ({self.likelihood.python_reason})"
        )
        time = datetime.timedelta(seconds=round(min(calls * seconds, 1e12)))
        return (
            f"The log-likelihood {why}, so use mpiexec for speed. "
            f"With {settings.rungs} rungs, which tuning may change, it will be called up to "
            f"{calls:,} times ({time} on one core); --steps and --max-time limit that."
        )

    def identity(self) -> str:
        """Values at fixed points catch what no digest can reach, such as a file that is read."""
        numbers = [*self.likelihood.probed, *self.prior.tables.quantiles[:, ::50].ravel()]
        ode = self.solution and (
            vars(self.solution),
            self.solution.flow.rhs,
            self.solution.flow.params,
        )
        code_and_data = self.recipe.get("digest"), self.likelihood.inputs, ode, self.compiled
        return lasting_fingerprint(code_and_data, self.prior.labels, [f"{n:.8g}" for n in numbers])

    def tallies(self) -> dict[str, int]:
        rows = self.size + 1
        return {
            "metropolis": 2,
            "moves": moves.STEPS + 1,
            "snapshots": self._snapshots * rows,
            "moments": 2 * rows,
        }

    def first_betas(self, rungs: int) -> np.ndarray:
        return tuning.first_betas(rungs)

    def first_memory(self, settings: Settings) -> Arrays:
        settings.require_last_beta_of_1("the posterior itself")
        stage = observer.TUNING if settings.burn_in else observer.SAMPLING
        return {
            **tuning.first_proposals(self.prior.tables, settings.rungs),
            **summary.no_moments(settings.ladders, self.size + 1),
            **unused_parameters.create_effect_memory(self.size),
            "stage_and_stride": np.array([stage, 1]),
            "evaluations": np.zeros(2),  # on earlier grids, and on this one
            "too_stiff": np.zeros(1, bool),
        }

    def start(self, replicas: Replicas) -> None:
        replicas.state[:, self.size : -1] = self.prior.tables.quantiles[:, len(KNOTS) // 2, None]
        self.prior.derive_state(replicas.state)
        replicas.state[:, -1] = -np.inf  # so that the first proposal is taken
        idle = replicas.memory | {"stage_and_stride": np.array([observer.STARTING, 1])}
        starting = dataclasses.replace(replicas, memory=idle)
        draw_until_finite(lambda hot: self.explore(hot, 1), starting, 200 if self.compiled else 30)
        self._set_step_sizes(replicas)
        selected = checked_replicas.select_starting_replicas(replicas)
        self._verify_replicas(replicas, selected, np.zeros_like(replicas.beta))

    def _verify_replicas(self, replicas: Replicas, selected: np.ndarray, betas: np.ndarray) -> None:
        uniforms = derive_uniforms(replicas.streams, 1)
        for pack, lane in np.argwhere(selected):
            state, index = replicas.state[pack, :, lane], (pack, lane)
            self.likelihood.verify_state(
                state, replicas.energy[index], betas[index], uniforms[index]
            )

    def _survey_effects(self, replicas: Replicas, selected: np.ndarray) -> Arrays:
        """Try, at the `selected` replicas, the parameters that have shown no effect yet."""
        findings = {
            name: np.zeros((selected.size, self.size), values.dtype)
            for name, values in unused_parameters.create_effect_memory(self.size).items()
        }
        rows = np.flatnonzero(~replicas.memory["has_effect"])
        uniforms = derive_uniforms(replicas.streams, 2)
        for pack, lane in np.argwhere(selected):
            state, index = replicas.state[pack, :, lane], (pack, lane)
            trials = unused_parameters.run_effect_trials(
                self.likelihood, state, replicas.energy[index], rows, uniforms[index]
            )
            for name, values in trials.items():
                findings[name][pack * self.lanes + lane] = values
        return findings

    def evaluate(self, replicas: Replicas) -> None:
        self.prior.derive_state(replicas.state)
        self.likelihood.in_python(
            None, replicas.state, replicas.state[:, -1].copy(), replicas.energy
        )

    def explore(self, replicas: Replicas, steps: int) -> None:
        (mover, watcher), likelihood = self._contexts(replicas), self.likelihood
        try:
            if self.compiled and not self.prior.foreign:
                move, observe = self._addresses = self._addresses or (
                    bind_move(moves.posterior_move, mover)[0],
                    bind_observer(observer.observe, watcher)[0],
                )
                metropolis(
                    (move, mover), likelihood.bound, (observe, watcher), walkers(replicas), steps
                )
            else:
                energy = (
                    (likelihood.kernel, likelihood.bound[1])
                    if self.compiled
                    else (likelihood.in_python, None)
                )
                metropolis.py_func(
                    (self._move_in_python, mover),
                    energy,
                    (observer.observe, watcher),
                    walkers(replicas),
                    steps,
                )
        except LikelihoodFault as fault:
            raise likelihood.explain(fault) from None

    def _contexts(self, replicas: Replicas) -> tuple[moves.Mover, observer.Observer]:
        memory, tallies = replicas.memory, replicas.tallies
        mixtures = moves.Mixtures(*(memory[name] for name in moves.Mixtures._fields))
        stretches = Stretches(*(memory[name] for name in Stretches._fields))
        stage, stride = memory["stage_and_stride"].tolist()
        notes = tallies["moves"], tallies["snapshots"], tallies["moments"]
        return (
            moves.Mover(self.prior.tables, mixtures, stretches, replicas.rung, tallies["moves"]),
            observer.Observer(stage, stride, len(mixtures.components) - 1, replicas.rung, *notes),
        )

    def _move_in_python(
        self, mover: moves.Mover, state: Any, beta: Any, streams: Any, proposal: Any, log_ratio: Any
    ) -> None:
        moves.posterior_move(mover, state, beta, streams, proposal, log_ratio)
        if self.prior.foreign:
            proposal[:, -1] += self.prior.foreign_log_density(proposal)
            moves.add_prior_ratio(state, proposal, log_ratio)

    def record(self, replicas: Replicas) -> Arrays:
        return by_name(self.prior.places, replicas.state)

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        selected = checked_replicas.select_current_replicas(replicas, now, self.compiled)
        self._verify_replicas(
            replicas, selected, checked_replicas.get_equilibrium_betas(replicas, now)
        )
        tallies = replicas.tallies
        findings = {name: by_replica(tallies[name]) for name in ("metropolis", "moves")}
        findings |= self._survey_effects(replicas, selected)
        if now.step > now.settings.burn_in:
            findings["moments"] = by_replica(tallies["moments"])
            if solver := self.likelihood.solver:
                on_target = (replicas.beta == 1) & np.isfinite(replicas.energy)
                findings["stiff"] = near_the_limit(
                    solver, self.likelihood.shape, replicas.state, on_target
                )
        if now.tuning:
            kept = min(
                int(findings["moves"][0, moves.STEPS]) // replicas.memory["stage_and_stride"][1],
                self._snapshots,
            )
            snapshots = by_replica(tallies["snapshots"][:, : kept * (self.size + 1)])
            findings["snapshots"] = snapshots.reshape(len(snapshots), kept, self.size + 1)
        return findings

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        memory, burn_in = with_evaluations(memory, findings, now), now.settings.burn_in
        memory |= unused_parameters.accumulate_effect_trials(memory, findings)
        if now.tuning:
            stride = max(now.step // self._snapshots, 1)  # the next round is as long as all so far
            return (
                memory
                | tuning.tuned_proposals(memory, findings, now)
                | {"stage_and_stride": np.array([observer.TUNING, stride])}
            )
        if now.step == burn_in:
            return (
                memory
                | tuning.final_settings(findings["moves"])
                | {"stage_and_stride": np.array([observer.SAMPLING, 1])}
            )
        if now.step > burn_in:
            memory["too_stiff"] = memory["too_stiff"] | np.any(findings.get("stiff", False))
            return memory | summary.with_moments(
                memory, findings["moments"][-1], now.step - burn_in
            )
        return memory

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        if now.tuning or now.step == now.settings.burn_in:
            for name in ("moves", "snapshots")[: 1 if now.tuning else 2]:
                replicas.tallies[name][:] = 0
            self._set_step_sizes(replicas)

    def _set_step_sizes(self, replicas: Replicas) -> None:
        sizes = replicas.memory["step_sizes"][replicas.rung]
        replicas.tallies["moves"][:, [moves.GLIDE_SIZE, moves.WALK_SIZE]] = np.moveaxis(sizes, 2, 1)

    def is_done(self, memory: Arrays, now: Round) -> bool:
        return summary.is_good_enough(self.prior.labels, memory, now, self.plan)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        costs = {"evaluations": int(memory["evaluations"].sum()), "compiled": self.compiled}
        unused = unused_parameters.create_unused_warnings(self.prior, self.solution, memory)
        described = summary.describe(self.prior.labels, memory, now, model_warnings=unused)
        if memory["too_stiff"][0]:
            described["warnings"].append(
                "The posterior reaches parameters at which the ODE is nearly too stiff to solve, so "
                "it is probably cut off there. Narrow the prior, or eliminate the fast variables."
            )
        return described | costs


def _compiled_plan(size: int) -> Plan:
    burn_in = min(1000 + 100 * size + size**2, 40_000)
    return Plan(
        rungs=12,
        ladders=32,
        steps=3 * burn_in,
        burn_in_share=1 / 3,
        exchange_every=8,
        thin=8,
        round_every=burn_in // 8,
        tune_rungs=True,
        until_ess=4000,
        posterior=True,
    )


def _python_plan(size: int) -> Plan:
    """Evaluations are dear: few ladders, a swap after every step, and a modest goal."""
    quick = _compiled_plan(size)
    steps = quick.steps // 2
    return dataclasses.replace(
        quick,
        rungs=8,
        ladders=16,
        steps=steps,
        exchange_every=1,
        thin=1,
        round_every=steps // 24,
        until_ess=2000,
        slow=True,
    )
