"""The thermodynamics of an Ising model on a lattice or a graph."""

import dataclasses
import math
from typing import Any

import numpy as np

from ptmpi.apps.spins import thermodynamics
from ptmpi.apps.spins.hamiltonian import GRAIN, Hamiltonian
from ptmpi.apps.spins.lattices import lattice_shape, lattice_terms
from ptmpi.apps.spins.model import SpinModel
from ptmpi.apps.spins.teams import choose_gpu_ladders
from ptmpi.apps.spins.terms import USABLE, is_usable, terms_from
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan, Settings, finite_number, whole_number
from ptmpi.errors import InputError

_GLASSES = {
    None: lambda generator, count: 1.0,
    "pm": lambda generator, count: generator.choice([-1.0, 1.0], count),
    "gaussian": lambda generator, count: np.rint(generator.normal(size=count) / GRAIN) * GRAIN,
}
_UPDATES = 1e10  # in a run of default length, where that gives between 400 and 20,000 sweeps


class Ising(SpinModel):
    """E = -coupling * sum of w s s over the edges - field * sum of s."""

    def __init__(
        self,
        lattice: Any,
        graph: Any,
        coupling: float,
        field: float,
        glass: str | None,
        disorder_seed: int,
    ) -> None:
        if (lattice is None) == (graph is None):
            raise InputError("give either --lattice, such as 32x32, or --graph FILE.")
        if glass not in _GLASSES:
            raise InputError(f"--glass must be pm or gaussian, not {glass!r}.")
        for name, value in {"coupling": coupling, "field": field}.items():
            if not is_usable(finite_number(name, value)):
                raise InputError(f"--{name} is {value}. {USABLE}")
        self.shape = lattice_shape(lattice) if graph is None else None
        terms = lattice_terms(self.shape) if self.shape else terms_from(graph).as_edges()
        generator = np.random.default_rng(whole_number("disorder_seed", disorder_seed, 0, 2**128))
        couplings = coupling * terms.weights * _GLASSES[glass](generator, len(terms.weights))
        super().__init__(
            Hamiltonian(terms.first, terms.second, couplings, np.full(terms.size, float(field)))
        )
        self.is_ferromagnet, self.has_field = bool((couplings >= 0).all()), bool(field)
        self.plan = _plan(terms.size)

    def plan_for(self, options: Options) -> Plan:
        if options.device != "cuda":
            return self.plan
        rungs = options.rungs or self.plan.rungs
        ladders = choose_gpu_ladders(self.team, rungs, self.state_size)
        return dataclasses.replace(self.plan, ladders=max(ladders, self.plan.ladders))

    def first_betas(self, rungs: int) -> np.ndarray:
        """From beta = 0 to well below the usual ordering temperature."""
        hamiltonian = self.hamiltonian
        pull = (
            2 * hamiltonian.couplings.sum() + np.abs(hamiltonian.fields).sum()
        ) / hamiltonian.size
        coldest = 3 / pull if self.is_ferromagnet and pull else 2.5 / hamiltonian.typical_field()
        return np.linspace(coldest, 0, rungs)[::-1]

    def tallies(self) -> dict[str, Any]:
        return {"sums": thermodynamics.ROWS}

    def first_memory(self, settings: Settings) -> Arrays:
        return {"sums": np.zeros((0, settings.ladders, thermodynamics.ROWS))}

    def explore(self, replicas: Replicas, steps: int) -> None:
        """Single flips cannot turn an ordered state that opposes a weak field, so all flip at once too."""
        sums, every = replicas.tallies["sums"], self.plan.exchange_every
        while steps:
            sweeps = steps
            if self.has_field:
                since = int(sums[0][thermodynamics.SWEEPS, 0]) % every
                if not since:
                    self.flip_all(replicas)
                sweeps = min(steps, every - since)
            self.sweep(replicas, sweeps, thermodynamics.measure, sums)
            steps -= sweeps

    def record(self, replicas: Replicas) -> Arrays:
        return {"magnetization": replicas.tallies["sums"][:, thermodynamics.LAST_M]}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        return {"sums": by_replica(replicas.tallies["sums"])}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        return findings if now.step > now.settings.burn_in else memory

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        replicas.tallies["sums"][:] = 0

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        if not len(memory["sums"]):
            return {
                "rungs": [],
                "spins": self.state_size,
                "warnings": ["The run is still in its burn-in."],
            }
        result = thermodynamics.describe(memory["sums"], self.state_size, now)
        if (
            not self.is_ferromagnet
            and len(now.betas) > 1
            and now.ledger.round_trips.sum() < now.settings.ladders
        ):
            result["warnings"].append(
                "There were fewer round trips than ladders, so the cold rungs may be stuck. Raise --steps."
            )
        return result | {"lattice": self.shape}


def _plan(size: int) -> Plan:
    """Swaps need rungs in proportion to the root of the size; a large system gives them up."""
    rungs, ladders = (
        (2 * int(np.clip(0.6 * math.sqrt(size), 8, 40)), 32)
        if size <= 5000
        else (16, 16 if size <= 100_000 else 4)
    )
    steps = int(np.clip(_UPDATES / (size * rungs * ladders), 400, 20_000)) // 100 * 100
    return Plan(
        rungs,
        ladders,
        steps,
        burn_in_share=0.25,
        exchange_every=10 if size >= 100 else 50,
        thin=50,
        tune_ladder=size <= 5000,
    )
