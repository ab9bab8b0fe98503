"""Max-cut and QUBO: a search that keeps the best assignment that any replica passes through."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from ptmpi.apps.spins.descent import descend_to_minima
from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.apps.spins.model import SpinModel
from ptmpi.apps.spins.teams import choose_gpu_ladders
from ptmpi.apps.spins.terms import Terms, terms_from
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import MOST_STEPS, Options, Plan, Settings, finite_number
from ptmpi.kernels.sweeps import Search

_HOTTEST, _COLDEST = 1.15, 3.0  # in units of 1 / the typical field; more spins need colder
_UPDATES = 5e9  # in a run with no target and no time limit
_MOST_UPDATES_A_SECOND = 3e10  # ten times what a core does; it sizes the thinning
_MAX_GPU_UPDATE_RATE, _GPU_EXCHANGE_EVERY = 3e12, 16
_MAX_QUICK_EDGES = 2_000_000  # beyond it a sweep is so long that the clock is read after each
_MAX_EXACT_SUM = 2.0**36  # of integer weights, below which an energy rounds to the exact value
_TARGET_PATIENCE = 200  # such runs, before a target is given up


class GroundStates(SpinModel):
    """Subclasses say how an assignment's value follows from the terms and from the energy."""

    seeks_best = True
    value_key: str
    value_per_energy: float

    def __init__(self, terms: Terms, hamiltonian: Hamiltonian, target: float | None) -> None:
        super().__init__(hamiltonian)
        self.terms, self.target, self._goal = terms, target, -math.inf
        if target is not None:
            self.target = finite_number("target", target)
            rounding = 1e-13 * (np.abs(terms.weights).sum() + abs(target))
            self._goal = target / self.value_per_energy + rounding
        work = self.lanes * (hamiltonian.size + len(hamiltonian.couplings) / 20)
        steps = int(np.clip(_UPDATES / work, 200, 300 + 100 * hamiltonian.size))
        exchange_every = int(np.clip(1e6 / work + 3, 4, 8))
        if len(hamiltonian.couplings) > _MAX_QUICK_EDGES:
            exchange_every = 1
        self.plan = Plan(
            rungs=16,
            ladders=4,
            steps=steps,
            burn_in_share=0,
            tune_ladder=False,
            exchange_every=exchange_every,
            thin=48,
            ends_at_max_time=True,
        )

    @functools.cached_property
    def _has_integer_weights(self) -> bool:
        return not (self.terms.weights % 1).any()

    def plan_for(self, options: Options) -> Plan:
        plan, replica_count, max_rate = self.plan, self.lanes, _MOST_UPDATES_A_SECOND
        if options.device == "cuda":
            rungs = options.rungs or plan.rungs
            ladders = choose_gpu_ladders(self.team, rungs, 2 * self.state_size)
            plan = dataclasses.replace(
                plan, ladders=max(ladders, plan.ladders), exchange_every=_GPU_EXCHANGE_EVERY
            )
            replica_count, max_rate = (
                rungs * (options.ladders or plan.ladders),
                _MAX_GPU_UPDATE_RATE,
            )
        if options.max_time:
            unreachable = options.max_time * max_rate / (replica_count * self.state_size)
            return dataclasses.replace(plan, steps=int(min(unreachable + 1000, MOST_STEPS)))
        return dataclasses.replace(
            plan, steps=plan.steps * (1 if self.target is None else _TARGET_PATIENCE)
        )

    def value(self, assignment: np.ndarray) -> float:
        raise NotImplementedError

    def first_betas(self, rungs: int) -> np.ndarray:
        """From about where the spins freeze to where even the weak couplings hold."""
        hamiltonian = self.hamiltonian
        typical = hamiltonian.typical_field()
        strengths = np.abs(np.append(hamiltonian.couplings, hamiltonian.fields))
        weak = (
            np.quantile(strengths[strengths > 0], 0.25, method="lower") if strengths.any() else 1.0
        )
        coldest = (_COLDEST + math.log(hamiltonian.size)) / typical
        return np.geomspace(max(coldest, 1.2 / weak), _HOTTEST / typical, rungs)[::-1]

    def tallies(self) -> dict[str, Any]:
        return {"clock": 1, "best_energy": 1, "best_state": (self.state_size, np.int8)}

    def first_memory(self, settings: Settings) -> Arrays:
        return {
            "ends": np.array([settings.betas[0], settings.betas[-1]]),
            "best_states": np.zeros((0, self.state_size), np.int8),
            "best_energies": np.zeros(0),
        }

    def start(self, replicas: Replicas) -> None:
        super().start(replicas)
        replicas.tallies["best_energy"][:, 0] = replicas.energy
        replicas.tallies["best_state"][:] = replicas.state

    def explore(self, replicas: Replicas, steps: int) -> bool:
        tallies, (hottest, coldest) = replicas.tallies, replicas.memory["ends"].tolist()
        # A team updates many sites at once, so a GPU sees only the state after each sweep.
        previous = np.empty(
            (self.state_size if replicas.backend.is_host else 0, self.lanes), np.int8
        )
        arrays = tallies["best_energy"], tallies["best_state"], tallies["clock"], previous
        best = Search(*arrays, hottest, coldest)
        self.sweep(replicas, steps, best=best)
        return bool(best.energy[:, 0][replicas.live].min() <= self._goal)

    def record(self, replicas: Replicas) -> Arrays:
        return {"best_energy": replicas.tallies["best_energy"][:, 0]}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        return {
            "energy": by_replica(replicas.tallies["best_energy"])[:, 0],
            "state": by_replica(replicas.tallies["best_state"]),
        }

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        """Keep each ladder's best."""
        rungs, ladders = findings["energy"].argmin(axis=0), np.arange(now.settings.ladders)
        return memory | {
            "best_states": findings["state"][rungs, ladders],
            "best_energies": findings["energy"][rungs, ladders],
        }

    def descend_from(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The assignments that a greedy descent reaches from `states`, and their values.

        Weights too small for the ladder to feel still count in that.
        """
        spins, energies = descend_to_minima(self.hamiltonian, states)
        assignments = spins > 0
        if self._has_integer_weights and np.abs(self.terms.weights).sum() < _MAX_EXACT_SUM:
            return assignments, np.rint(energies * self.value_per_energy) + 0.0  # not -0.0
        return assignments, np.array([self.value(assignment) for assignment in assignments])

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        if not len(memory["best_energies"]):
            return {self.value_key: None, "assignment": []}
        assignments, values = self.descend_from(memory["best_states"])
        best = int(np.argmin(values / self.value_per_energy))
        reached = (
            None
            if self.target is None
            else bool(values[best] / self.value_per_energy <= self._goal)
        )
        return {
            self.value_key: int(values[best]) if self._has_integer_weights else values[best],
            "assignment": assignments[best].astype(np.int8),
            "labels": self.terms.labels,
            "ladder_values": values,
            "target_reached": reached,
            "warnings": [f"The target {self.target} was not reached. Raise --steps or --max-time."]
            * (reached is False),
        }


class MaxCut(GroundStates):
    """The energy is minus twice the cut."""

    value_key, value_per_energy = "best_cut", -0.5

    def __init__(self, graph: Any, target: float | None = None) -> None:
        terms = terms_from(graph).as_edges()
        hamiltonian = Hamiltonian(
            terms.first,
            terms.second,
            -terms.weights,
            np.zeros(terms.size),
            -math.fsum(terms.weights),
        )
        super().__init__(terms, hamiltonian, target)

    def value(self, assignment: np.ndarray) -> float:
        return math.fsum(
            self.terms.weights[assignment[self.terms.first] != assignment[self.terms.second]]
        )


class Qubo(GroundStates):
    """The energy is the value, with x = (1 + s) / 2."""

    value_key, value_per_energy = "best_value", 1.0

    def __init__(self, matrix: Any, target: float | None = None) -> None:
        terms = terms_from(matrix).as_products()
        quarters = terms.weights / 4
        fields = -np.bincount(terms.first, quarters, terms.size) - np.bincount(
            terms.second, quarters, terms.size
        )
        super().__init__(
            terms,
            Hamiltonian(terms.first, terms.second, -quarters, fields, math.fsum(quarters)),
            target,
        )

    def value(self, assignment: np.ndarray) -> float:
        return math.fsum(
            self.terms.weights[assignment[self.terms.first] & assignment[self.terms.second]]
        )
