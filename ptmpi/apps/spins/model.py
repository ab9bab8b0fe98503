"""Spins as a model for the engine."""

import functools
from typing import Any

import numpy as np

from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.apps.spins.teams import plan_team
from ptmpi.engine.devices import DeviceModel
from ptmpi.engine.replicas import Replicas
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.steps import Team
from ptmpi.kernels.sweeps import (
    SPINS,
    Search,
    flip_all,
    heat_bath,
    lazy_metropolis,
    observe_nothing,
    randomise_spins,
    spin_energies,
    sweep_kernel,
)


class SpinModel(DeviceModel):
    """A step is one sweep: of the heat bath, or of Metropolis when only the best state matters."""

    lanes, state_dtype = SPINS, np.int8
    seeks_best = False

    def __init__(self, hamiltonian: Hamiltonian) -> None:
        self.hamiltonian, self.state_size = hamiltonian, hamiltonian.size
        self.graph = hamiltonian.graph()
        self._single_thread = Team(1, np.array([self.state_size]))

    @functools.cached_property
    def team(self) -> Team:
        """How a GPU shares a sweep among threads."""
        return plan_team(self.graph)

    def _get_team(self, replicas: Replicas) -> Team:
        has_teams = replicas.allows_teams and not replicas.backend.is_host
        return self.team if has_teams else self._single_thread

    def sweep(
        self,
        replicas: Replicas,
        sweeps: int,
        observe: Any = observe_nothing,
        context: Any = None,
        best: Search | None = None,
    ) -> None:
        """See `sweep_kernel` for `observe`, its `context` and `best`."""
        rule = lazy_metropolis if self.seeks_best else heat_bath
        sum_type = np.int32 if self.graph.doubled.itemsize < 4 else np.float64
        tracks_updates = best is not None and len(best.previous) > 0
        sweep = sweep_kernel(rule, sum_type, observe, best is not None, tracks_updates)
        arrays, team = (replicas.energy, replicas.beta, replicas.streams), self._get_team(replicas)
        replicas.backend.run(sweep, self.graph, replicas.state, arrays, team, best, context, sweeps)

    def flip_all(self, replicas: Replicas) -> None:
        arrays = replicas.state, replicas.energy, replicas.beta, replicas.streams
        replicas.backend.run(flip_all, self.graph, *arrays, self._get_team(replicas))

    def start(self, replicas: Replicas) -> None:
        randomise_spins(replicas.streams, replicas.state)
        self.evaluate(replicas)

    def evaluate(self, replicas: Replicas) -> None:
        replicas.backend.run(spin_energies, self.graph, replicas.state, replicas.energy)
        replicas.energy += self.hamiltonian.constant

    def explore(self, replicas: Replicas, steps: int) -> Any:
        self.sweep(replicas, steps)

    def identity(self) -> str:
        return lasting_fingerprint(vars(self.hamiltonian))
