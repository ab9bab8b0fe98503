"""Conditional draws, with Metropolis steps for what they leave out, as a model for the engine."""

import copy
import dataclasses
import functools
import math
import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ptmpi.apps.bayes import checked_replicas, leaps, reach, summary, tuning
from ptmpi.apps.bayes.conditionals import Functions
from ptmpi.apps.bayes.data import convert_for_numba
from ptmpi.apps.bayes.names import by_name
from ptmpi.apps.bayes.starts import Starts
from ptmpi.engine.block import new_replicas
from ptmpi.engine.metropolis_model import draw_until_finite
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Plan, Settings
from ptmpi.errors import InputError, listed
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.functions import why_not_compiled
from ptmpi.kernels.generator import Dice
from ptmpi.kernels.streams import REPLICAS
from ptmpi.kernels.verification import (
    CompiledMismatchError,
    compute_draw_tolerance,
    compute_log_density_tolerance,
    require_repeatable,
    verify_value,
)
from ptmpi.tempering.ladder import nearest_rungs

_PROBES, _PROBE_STEPS, _START_ATTEMPTS = 3, 2, 100
_WHOLE = "Start a whole-numbered parameter from a distribution such as scipy.stats.randint."


class Gibbs(Model):
    """`conditionals` maps a parameter, or a tuple of them, to `draw(x, rng, beta, data)`.

    x is one vector of all parameters, in the order of `start`, and rng a NumPy generator. Leave
    out `beta` for no tempering, and `data` if there is none. A rung's density is
    exp(log_prior + beta * log_likelihood), both functions of (x, data): tempering needs the second,
    and Metropolis steps, which move the parameters that have no conditional, the first.
    """

    max_summary_quantities = math.inf

    def __init__(
        self,
        conditionals: Mapping[Any, Callable[..., Any]],
        start: Mapping[str, Any],
        data: Any = None,
        *,
        log_prior: Callable[..., Any] | None = None,
        log_likelihood: Callable[..., Any] | None = None,
        compile: bool = True,
    ) -> None:
        self.starts, self.data, self.compile = Starts(start), data, compile
        self.state_size = self.starts.size
        self.functions = Functions(
            conditionals, log_prior, log_likelihood, self.starts, data is not None
        )
        drawn = [row for rows in self.functions.rows for row in rows]
        self._walked = np.setdiff1d(np.arange(self.state_size), drawn)
        if len(self._walked) and log_prior is None:
            raise InputError(
                f"{self.starts.labels[self._walked[0]]} has no conditional, and Metropolis steps "
                "need the density. Give it one, or give log_prior and any log_likelihood."
            )
        lacks = [
            f"{c.title} takes no beta" for c in self.functions.conditionals if not c.takes_beta
        ]
        self._untempered = (
            "there is no log_likelihood" if log_likelihood is None else "".join(lacks[:1])
        )

    def prepare(self) -> None:
        """Compiles at each run, so that a changed global or changed data is never missed."""
        self._threads = threading.local()
        self._inputs = lasting_fingerprint(self.functions.plain(), self.data)
        self._sweep = self._in_python = (
            self.functions.python_sweep(),
            () if self.data is None else (self.data,),
        )
        self._edges = np.full((len(self._walked), 2), np.nan)
        probes, data_before = self._probes(), lasting_fingerprint(self.data)
        self._find_edges(probes.state[0, :, 0])
        self._probed = self._explored(probes, self._in_python)
        if not np.array_equal(self._probed, self._explored(probes, self._in_python)):
            raise InputError(
                "the same random numbers gave other draws the second time, so no seed could repeat "
                "this run. Take them from `rng` alone (SciPy takes random_state=rng)."
            )
        self.python_reason = (
            why_not_compiled(self.functions.plain(), lambda: self._compile(probes, data_before))
            if self.compile
            else "compile=False"
        )
        self._select_plan()

    def disable_compilation(self, reason: str) -> bool:
        if self.python_reason:
            return False
        self.python_reason = reason
        self._select_plan()
        return True

    def _select_plan(self) -> None:
        if self.python_reason:
            self._sweep = self._in_python
        self.plan = _plan(self.state_size, not self._untempered, self.python_reason is None)

    def _probes(self) -> Replicas:
        probes = new_replicas(self, (0, REPLICAS), 0, np.zeros(_PROBES, int), self._memory(1, 1))
        self._draw_starts(probes)
        if not np.isfinite(probes.energy).all():
            raise InputError("the density is zero at the start. Start where it is positive.")
        probes.beta[:] = 1
        probes.beta[0] = 1 if self._untempered else 0.5
        return probes

    @np.errstate(all="ignore")
    def _find_edges(self, start: np.ndarray) -> None:
        def log_prior(x: np.ndarray) -> float:
            return self.functions.density_or_zero("log_prior", x, *self._in_python[1])

        for k in np.flatnonzero(~self.starts.whole[self._walked]):
            self._edges[k] = leaps.find_edges(log_prior, start, self._walked[k])

    def _explored(self, probes: Replicas, sweep: Any) -> np.ndarray:
        moved = probes.mapped(copy.copy)
        self._run(sweep, moved, _PROBE_STEPS)
        return np.append(moved.state, moved.energy)

    def _compile(self, probes: Replicas, data_before: str) -> bool:
        if lasting_fingerprint(self.data) != data_before:
            raise ValueError("it writes to its data, which threads would share")
        self._sweep = self.functions.compiled_sweep(), convert_for_numba(self._in_python[1])
        self._explored(probes, self._sweep)  # raises if Numba cannot compile it
        try:
            self._verify_replicas(probes, probes.live, np.zeros_like(probes.beta))
        except CompiledMismatchError:
            return False
        return True

    def _verify_replicas(self, replicas: Replicas, selected: np.ndarray, betas: np.ndarray) -> None:
        """Compare the densities and the next step of the `selected` replicas with Python's."""
        for index in np.flatnonzero(selected):
            replica = replicas.mapped(operator.itemgetter(slice(index, index + 1)))
            if self._sweep is self._in_python:
                self._require_repeatable(replica, betas[index, 0])
            else:
                self._verify_replica(replica, betas[index, 0])

    def _verify_replica(self, replica: Replicas, beta: float) -> None:
        state = replica.state[0, :, 0]
        location = self.functions.describe_state(state)
        try:
            log_prior = self._compute_densities(self._sweep, replica)[0]
            next_state = self._compute_next_state(self._sweep, replica)
        except Exception:  # the run's next step fails alike, and explains why
            return

        def move_replica(point: np.ndarray) -> Replicas:
            return dataclasses.replace(replica, state=point.reshape(replica.state.shape))

        verify_value(
            "(log_prior, log_likelihood)",
            location,
            (log_prior, -replica.energy[0, 0]),
            lambda point: self._compute_densities(self._in_python, move_replica(point)),
            state,
            functools.partial(compute_log_density_tolerance, beta=beta),
        )
        verify_value(
            "the next state",
            location,
            next_state,
            lambda point: self._compute_next_state(self._in_python, move_replica(point)),
            state,
            lambda expected: compute_draw_tolerance(expected, state),
        )

    def _require_repeatable(self, replica: Replicas, beta: float) -> None:
        location = self.functions.describe_state(replica.state[0, :, 0])
        repeated = self._compute_densities(self._in_python, replica)[1]
        require_repeatable("log_likelihood", location, -replica.energy[0, 0], repeated, beta)

    def _compute_densities(self, sweep: Any, replica: Replicas) -> tuple[float, float]:
        """Return the log prior and the log-likelihood of one replica, which is left unchanged."""
        evaluated = replica.mapped(np.copy)
        log_priors = self._run(sweep, evaluated, 0)
        return log_priors[0], -evaluated.energy[0, 0]

    def _compute_next_state(self, sweep: Any, replica: Replicas) -> np.ndarray:
        moved = replica.mapped(np.copy)
        self._run(sweep, moved, 1)
        return moved.state[0, :, 0]

    def notice(self, settings: Settings) -> str | None:
        lines = []
        if self.python_reason:
            lines.append(
                f"The sampler runs as Python ({self.python_reason}), so use mpiexec for speed."
            )
        if self._untempered and any(c.takes_beta for c in self.functions.conditionals):
            lines.append(f"There is no tempering, since {self._untempered}.")
        if unsure := [
            self.starts.labels[row] for row in self._walked if self.starts.looks_whole[row]
        ]:
            lines.append(f"Metropolis steps take {listed(unsure)} as continuous. {_WHOLE}")
        return " ".join(lines) or None

    def identity(self) -> str:
        numbers = [f"{n:.8g}" for n in np.append(self._probed, self._edges)]
        code_and_data = self.recipe.get("digest"), self._inputs, self.python_reason is None
        return lasting_fingerprint(code_and_data, self.starts.labels, numbers)

    def tallies(self) -> dict[str, int]:
        return {"log_sizes": max(2 * len(self._walked), 1), "moments": 2 * self.state_size + 3}

    def first_betas(self, rungs: int) -> np.ndarray:
        return tuning.first_betas(rungs)

    def first_memory(self, settings: Settings) -> Arrays:
        settings.require_last_beta_of_1("the posterior itself")
        if settings.rungs > 1 and self._untempered:
            raise InputError(
                f"this model cannot be tempered, since {self._untempered}. Drop --rungs and --betas, "
                "or give a log_likelihood and conditionals of (x, rng, beta)."
            )
        return self._memory(settings.rungs, settings.ladders)

    def _memory(self, rungs: int, ladders: int) -> Arrays:
        return {
            **summary.no_moments(ladders, self.state_size + 1),
            **reach.first_memory(ladders),
            "log_sizes": np.zeros((rungs, self.tallies()["log_sizes"])),
            "tuning": np.zeros(1, np.int8),
        }

    def start(self, replicas: Replicas) -> None:
        self._draw_starts(replicas)
        selected = checked_replicas.select_starting_replicas(replicas)
        self._verify_replicas(replicas, selected, np.zeros_like(replicas.beta))

    def _draw_starts(self, replicas: Replicas) -> None:
        def attempt(fresh: Replicas) -> None:
            fresh.state[..., 0] = self.starts.draw(lambda: fresh.uniform()[:, 0], len(fresh.state))
            self.evaluate(fresh)

        draw_until_finite(attempt, replicas, _START_ATTEMPTS)

    def evaluate(self, replicas: Replicas) -> None:
        self.explore(replicas, 0)

    def explore(self, replicas: Replicas, steps: int) -> None:
        try:
            self._run(self._sweep, replicas, steps)
        except Exception as error:
            if self._sweep is self._in_python:
                raise
            self._run(self._in_python, replicas, steps)  # which can say what went wrong
            raise CompiledMismatchError("a step fails when compiled but not in Python") from error

    def _run(self, sweep: Any, replicas: Replicas, steps: int) -> np.ndarray:
        """Take `steps` steps. With none, set the energies and return the log priors."""
        if not hasattr(self._threads, "dice"):
            self._threads.dice = Dice.new()
        (function, data), tallies = sweep, replicas.tallies
        walk = self._walked, self.starts.whole, self._edges, bool(replicas.memory["tuning"][0])
        scratch = np.empty(self.state_size), np.empty(2 * len(self._walked))
        log_priors = np.empty(len(replicas.state))
        notes = tallies["log_sizes"], tallies["moments"], *scratch, log_priors
        arrays = replicas.state, replicas.energy, replicas.beta, replicas.streams, *notes
        dice = self._threads.dice
        rng = dice.generator if sweep is self._in_python else dice.addresses
        function(rng, dice.words, self.functions.rows, walk, data, arrays, steps)
        return log_priors

    def record(self, replicas: Replicas) -> Arrays:
        return by_name(self.starts.places, replicas.state)

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        selected = checked_replicas.select_current_replicas(replicas, now, not self.python_reason)
        self._verify_replicas(
            replicas, selected, checked_replicas.get_equilibrium_betas(replicas, now)
        )
        name = "moments" if now.step > now.settings.burn_in else "log_sizes"
        impossible = np.isinf(replicas.energy) & (replicas.beta > 0)
        leaping = ~np.isnan(self._edges[:, 0])
        walked = replicas.state[:, self._walked[leaping], 0]
        return {
            name: by_replica(replicas.tallies[name]),
            "impossible": impossible.ravel(),
            "extreme": leaps.near_the_end_of_the_doubles(walked, self._edges[leaping]),
        }

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        kept = now.step - now.settings.burn_in
        if kept > 0:
            memory = memory | reach.learn(memory, findings, now)
            return memory | summary.with_moments(memory, findings["moments"][-1, :, :-1], kept)
        if not (now.tuning or kept == 0):
            return memory
        sizes = np.median(findings["log_sizes"], axis=1)[nearest_rungs(now.betas, now.next_betas)]
        return memory | {"log_sizes": sizes, "tuning": np.array([now.tuning], np.int8)}

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        if now.tuning or now.step == now.settings.burn_in:
            replicas.tallies["log_sizes"][..., 0] = replicas.memory["log_sizes"][
                replicas.rung[:, 0]
            ]
            replicas.tallies["moments"][:] = 0

    def is_done(self, memory: Arrays, now: Round) -> bool:
        good = summary.is_good_enough(self.starts.labels, memory, now, self.plan)
        return good and not reach.is_drifting(memory)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        fault = reach.evidence_fault(memory)
        wants_evidence = now.settings.rungs > 1 and not fault
        described = summary.describe(self.starts.labels, memory, now, wants_evidence)
        rows = [
            (label, described["summary"].get(label))
            for label in np.array(self.starts.labels)[self._walked]
        ]
        if stuck := [label for label, row in rows if row and row["sd"] <= 1e-12 * abs(row["mean"])]:
            described["warnings"].insert(
                0,
                f"This run has not mixed, so do not trust it: {listed(stuck)} never moved. {_WHOLE}",
            )
        if fault:
            described |= {"log_evidence": None, "log_evidence_error": None}
            described["warnings"].append(f"There is no evidence: {fault}, or use ptmpi.Posterior.")
        if reach.is_cut_off(memory):
            described["warnings"].insert(
                0,
                "Do not trust this run: part of the posterior lies too near the prior's ends for "
                "Metropolis steps in floating-point numbers. Narrow the prior, or use ptmpi.Posterior.",
            )
        return described | {"compiled": self.python_reason is None}


def _plan(size: int, tempered: bool, compiled: bool) -> Plan:
    plan = Plan(
        rungs=8 if tempered else 1,
        ladders=32 if size <= 100 else 16,
        steps=4800,
        burn_in_share=1 / 4,
        exchange_every=4 if tempered else 40,
        thin=4,
        round_every=200,
        tune_rungs=tempered,
        until_ess=4000,
        posterior=True,
    )
    slow: dict[str, Any] = {
        "ladders": 16,
        "steps": 1600,
        "exchange_every": 2,
        "thin": 1,
        "round_every": 100,
    }
    return plan if compiled else dataclasses.replace(plan, **slow, until_ess=2000, slow=True)
