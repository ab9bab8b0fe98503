"""Fits whose gradient comes from samples: tempered chains, persistent chains, or CD-k.

The parameters move once a round, for most of burn-in, and the later ones are averaged. After that
every method tempers on the finished fit, which gives its draws and its log-likelihood.
"""

import math
from typing import Any

import numpy as np

from ptmpi.apps.boltzmann import chains
from ptmpi.apps.boltzmann.ascent import Ascent
from ptmpi.apps.boltzmann.data import Data, pair_counts
from ptmpi.apps.boltzmann.machine import (
    CHEAP_TO_ENUMERATE,
    LADDERS,
    Fit,
    for_spins,
)
from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan, Settings
from ptmpi.errors import InputError
from ptmpi.kernels.steps import Team
from ptmpi.kernels.sweeps import (
    SPINS,
    Graph,
    heat_bath,
    randomise_spins,
    spin_energies,
    sweep_kernel,
)

_BURN_IN, _KEPT, _ROUND, _FEWEST_ROUNDS, _LEAST_THIN = 16_000, 4000, 160, 50, 10
_FEWEST_SAMPLES = 64  # in a round
_LEARNING_SHARE = 0.8  # of burn-in; in the rest the ladder settles on the finished fit
_FIRST_GAIN, _LAST_GAIN = 0.6, 0.1
_MOST_MISMATCH, _MOST_TELLING_ROWS = 4.0, 1000  # in standard errors of at most so many rows
_LOST = "The fit has no finite log-likelihood, so do not use it. Raise --steps in a new run."


class SampledFit(Fit):
    lanes = SPINS

    def __init__(self, data: Data, method: str, l2: float, draws: int | None, k: int) -> None:
        super().__init__(data, method, l2, draws)
        self.k, self.is_tempered = k, method == "tempered"
        # Without a ladder to feed, every replica of the grid is a chain, so each is filmed less.
        self.slots = 128 if self.is_tempered else 16
        self.pairs = int(np.clip(4 * data.size**2, 1024, 4096))
        self.ascent = Ascent(data, l2)
        self.plan = Plan(exchange_every=2, chunk_draws=self.chunk_draws)
        self._sweep = sweep_kernel(heat_bath, np.float64, chains.film_sweep)
        self._team = Team(1, np.array([data.size]))

    def plan_for(self, options: Options) -> Plan:
        if options.rungs == 1 or (
            options.betas and (options.betas[0], options.betas[-1]) != (0, 1)
        ):
            raise InputError(
                "the ladder must run from beta = 0 to 1. Drop --rungs and --betas, or give both "
                "ends; --method pcd learns without tempering."
            )
        wanted, burn_in = self.draws_a_ladder(options), options.burn_in
        if burn_in is None:
            burn_in = options.steps * _BURN_IN // (_BURN_IN + _KEPT) if options.steps else _BURN_IN
        round_every = min(burn_in // _FEWEST_ROUNDS, _ROUND)
        if round_every * (options.ladders or LADDERS) < _FEWEST_SAMPLES:
            raise InputError(
                f"the fit is learnt during burn-in, and {burn_in} steps are too few for these "
                f"ladders. Raise --steps, --burn-in (usually {_BURN_IN}) or --ladders."
            )
        steps = options.steps or burn_in + max(_KEPT, wanted * (options.thin or _LEAST_THIN))
        thin = options.thin or max((steps - burn_in) // wanted, 1)
        self.require_draws(options, steps - burn_in, thin)
        return Plan(
            rungs=round(3 + 1.6 * math.sqrt(self.state_size)),
            ladders=LADDERS,
            steps=steps,
            burn_in_share=(burn_in + 0.5) / steps,
            exchange_every=self.plan.exchange_every,
            thin=thin,
            tune_thin=False,
            tune_ladder=self.is_tempered,
            round_every=round_every,
        )

    def first_betas(self, rungs: int) -> np.ndarray:
        return np.linspace(0, 1, rungs)

    def tallies(self) -> dict[str, Any]:
        film = (self.slots * chains.bytes_a_state(self.state_size), np.uint8)
        return {"film": film, "clock": 1} | ({"origins": film} if self.method == "cd" else {})

    def first_memory(self, settings: Settings) -> Arrays:
        form = self.ascent.first_form()
        return (
            _for_sweeps(form)
            | self.ascent.first_notes()
            | {
                "learning": np.ones(1, np.int8),
                "stride": np.array([max(settings.round_every // self.slots, 1)]),
                "sum": np.zeros_like(form),  # of forms while learning, and then of moments
                "count": np.zeros(1),
            }
        )

    def start(self, replicas: Replicas) -> None:
        randomise_spins(replicas.streams, replicas.state)
        self.evaluate(replicas)

    def evaluate(self, replicas: Replicas) -> None:
        spin_energies(_graph(replicas.memory), replicas.state, replicas.energy)
        replicas.energy += replicas.memory["constant"]

    def _is_flat(self, memory: Arrays) -> bool:
        """Whether all replicas are at beta = 1, whatever their rung."""
        return bool(memory["learning"][0]) and not self.is_tempered

    def explore(self, replicas: Replicas, steps: int) -> None:
        memory, tallies = replicas.memory, replicas.tallies
        beta = np.ones_like(replicas.beta) if self._is_flat(memory) else replicas.beta
        stride = int(memory["stride"][0])
        camera = chains.Camera(tallies["film"], tallies["clock"], beta, stride, self.slots)
        if self.method == "cd" and memory["learning"][0]:
            machine, walkers = (memory["h"], memory["J"]), (replicas.state, replicas.streams)
            rows = self.data.rows
            chains.film_from_data(camera, tallies["origins"], machine, rows, self.k, walkers, steps)
        else:
            arrays = replicas.energy, beta, replicas.streams
            self._sweep(_graph(memory), replicas.state, arrays, self._team, None, camera, steps)

    def log_weight(self, replicas: Replicas, beta: np.ndarray) -> np.ndarray:
        if self._is_flat(replicas.memory):
            return np.where(beta == replicas.beta, 0.0, -np.inf)  # no swaps
        return super().log_weight(replicas, beta)

    def record(self, replicas: Replicas) -> Arrays:
        return {"x": replicas.state > 0}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        films = {name: film for name, film in replicas.tallies.items() if name != "clock"}
        return {name: by_replica(film) for name, film in films.items()} if _is_due(now) else {}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        if not _is_due(now) or now.step < now.settings.round_every:
            return memory
        filled = (
            now.settings.round_every // memory["stride"][0] * chains.bytes_a_state(self.state_size)
        )
        rungs = slice(None) if self._is_flat(memory) else slice(-1, None)
        samples = {
            name: chains.developed(film[rungs, :, :filled], self.state_size)
            for name, film in findings.items()
        }
        moments = pair_counts(samples["film"]) / len(samples["film"])
        if memory["learning"][0]:
            return memory | self._improved(memory, samples, moments, now)
        if now.step > now.settings.burn_in:
            return memory | {"sum": memory["sum"] + moments, "count": memory["count"] + 1}
        return memory

    def _improved(self, memory: Arrays, samples: Arrays, moments: np.ndarray, now: Round) -> Arrays:
        form, drawn = memory["form"], samples["film"]
        gradient = self.mismatch(form, moments)
        generator = np.random.default_rng([now.settings.seed, now.step])
        chosen = generator.permutation(len(drawn))[: self.pairs * (self.state_size // self.k or 1)]
        if "origins" in samples:
            # Taking off the very rows that the chains left cancels their noise.
            gradient += np.triu(self.data.moments - pair_counts(samples["origins"]) / len(drawn))
            rows = samples["origins"][chosen]
        else:
            rows = self.data.rows[generator.integers(len(self.data.rows), size=len(chosen))]
        pairs = np.array([rows, drawn[chosen]])
        progress = now.step / (_LEARNING_SHARE * now.settings.burn_in)
        gain = float(np.interp(progress, [0.25, 0.75], [_FIRST_GAIN, _LAST_GAIN]))
        step, notes = self.ascent.step(gradient, pairs, memory, gain)
        form = form + step
        total, count = (memory["sum"] + form, memory["count"] + 1)
        if progress >= 1:
            blank = {name: np.zeros_like(memory[name]) for name in ("learning", "sum", "count")}
            return _for_sweeps(total / count) | blank | self.ascent.first_notes()
        averaged = {"sum": total, "count": count} if progress > 0.5 else {}
        return _for_sweeps(form) | averaged | notes

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        if _is_due(now):
            replicas.tallies["clock"][:] = 0
            self.evaluate(replicas)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        form = memory["form"]
        result = self.describe(form, now) | ({"k": self.k} if self.method == "cd" else {})
        if now.step <= now.settings.burn_in:
            return result | {
                "warnings": ["The fit is not finished: the run is still in its burn-in."]
            }
        if self.state_size <= CHEAP_TO_ENUMERATE:
            (value, moments), error = self.enumerated(form), 0.0
        else:
            ratios, errors = now.log_normalisers()
            value = -self.mean_energy(form) - self.state_size * math.log(2) - ratios[-1]
            error, count = errors[-1], memory["count"][0]
            moments = memory["sum"] / (count or np.nan)
        mismatch = np.abs(self.mismatch(form, moments))
        return result | {
            "log_likelihood": value,
            "log_likelihood_error": error,
            "moment_error": mismatch.max(),
            "warnings": self._doubts(mismatch, moments, now) if math.isfinite(value) else [_LOST],
        }

    def _doubts(self, mismatch: np.ndarray, moments: np.ndarray, now: Round) -> list[str]:
        doubts, rows = [], min(len(self.data.rows), _MOST_TELLING_ROWS)
        middle = (moments + self.data.moments) / 2
        scores = mismatch / np.sqrt((middle * (1 - middle) + self.l2 + 1 / rows) / rows)
        if scores.max() > _MOST_MISMATCH:
            i, j = np.unravel_index(scores.argmax(), scores.shape)
            names = " and ".join(dict.fromkeys([self.data.names[i], self.data.names[j]]))
            doubts.append(
                f"This is not the maximum: the fit gives 1 for {names} in {moments[i, j]:.1%} of "
                f"rows, and the data in {self.data.moments[i, j]:.1%}. "
                + ("Raise --steps in a new run." if self.is_tempered else "Use --method tempered.")
            )
        if now.ledger.round_trips.sum() < now.settings.ladders:
            doubts.append(
                "There were fewer round trips than ladders, so the draws and any estimate may "
                "miss a mode. Raise --rungs and --steps."
            )
        return doubts


def _is_due(now: Round) -> bool:
    """Whether this is one of the regular rounds, and not one that only tunes the ladder."""
    return (now.step - now.settings.burn_in) % now.settings.round_every == 0


def _for_sweeps(form: np.ndarray) -> Arrays:
    """The form and all that kernels need of it, on a grid so fine that fields just fit 32 bits."""
    h, couplings = for_spins(form)
    symmetric = couplings + couplings.T
    unit = max((np.abs(symmetric).sum(axis=0) + np.abs(h)).max(), 1) / 2**30
    first, second = np.triu_indices(len(h), 1)
    rounded = (np.rint(values / unit) * unit for values in (couplings[first, second], h))
    graph = Hamiltonian(first, second, *rounded).graph((unit, np.int32))
    return {name: np.atleast_1d(value) for name, value in graph._asdict().items()} | {
        "form": form,
        "h": h,
        "J": symmetric,
        "constant": np.array([(form.sum() + form.trace()) / 4]),
    }


def _graph(memory: Arrays) -> Graph:
    arrays: Any = (memory[name] for name in Graph._fields[:-1])
    return Graph._make([*arrays, memory["unit"][0]])
