"""Simulated annealing of a QUBO in memory, with a replica for each read and no store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ptmpi.apps.spins.beta_schedule import Schedule
from ptmpi.apps.spins.descent import descend_to_minima
from ptmpi.apps.spins.ground_states import GroundStates, Qubo
from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.apps.spins.model import SpinModel
from ptmpi.engine.block import new_replicas
from ptmpi.engine.replicas import Replicas, by_pack, by_replica
from ptmpi.kernels.streams import REPLICAS

_MIN_UPDATES_PER_CALL = 100_000  # below this, calling the sweep kernel costs a noticeable fraction
_MAX_PACKS_PER_BATCH = 16
_FINAL_LOG_ODDS = 9.0  # against a cheap flip at the last beta
_ZERO_COST_TOLERANCE = 1e-9  # of the typical field
_MIN_UNITS_PER_WEAK_COUPLING = 8


class Annealer:
    """With explicit betas a read is the final state, so that it samples the last beta.

    Otherwise it is the best state of its replicas, after a descent to a local minimum.
    """

    def __init__(self, qubo: Qubo, schedule: Schedule, uses_heat_bath: bool, seed: int) -> None:
        self.qubo, self.schedule, self.seed = qubo, schedule, seed
        self.betas = schedule.compute_betas(self._choose_beta_range())
        hamiltonian, self._unit = qubo.hamiltonian, 1.0
        if not schedule.has_explicit_betas and qubo.graph.doubled.itemsize > 2:
            hamiltonian, self._unit = _round_to_int16(hamiltonian)
        self.model: SpinModel = qubo
        if uses_heat_bath:
            self.model = SpinModel(hamiltonian)
        elif hamiltonian is not qubo.hamiltonian:
            self.model = GroundStates(qubo.terms, hamiltonian, None)

    def _choose_beta_range(self) -> np.ndarray:
        """Return the search's range, extended until the cheap flips of a local minimum freeze.

        In a penalty model those flips cost far less than the typical field suggests.
        """
        hottest, coldest = self.qubo.first_betas(2)
        hamiltonian = self.qubo.hamiltonian
        start = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (1, hamiltonian.size))
        minimum = descend_to_minima(hamiltonian, start)[0][0]
        costs = 2 * np.abs(hamiltonian.local_fields(minimum))
        costs = costs[costs > _ZERO_COST_TOLERANCE * hamiltonian.typical_field()]
        if len(costs):
            coldest = max(coldest, _FINAL_LOG_ODDS / np.quantile(costs, 0.25, method="lower"))
        return np.array([hottest, coldest])

    def split_reads(self, read_count: int) -> list[slice]:
        """Return batches of whole packs. They do not depend on the number of threads or ranks."""
        lanes = self.model.lanes
        pack_count = -(-_MIN_UPDATES_PER_CALL // (lanes * self.model.state_size))
        size = lanes * min(pack_count, _MAX_PACKS_PER_BATCH)
        return [slice(first, min(first + size, read_count)) for first in range(0, read_count, size)]

    def anneal_batches(
        self, initial_reads: np.ndarray, batches: list[slice], threads: int
    ) -> list[tuple[slice, np.ndarray]]:
        """Return each batch with its reads of 0 and 1."""
        all_replicas = [self._start_replicas(initial_reads, batch) for batch in batches]
        pool = ThreadPoolExecutor(threads)
        is_cancelled = False

        def run_schedule(replicas: Replicas) -> None:
            for beta in self.betas:
                replicas.beta[:] = beta * self._unit
                for _ in range(self.schedule.sweeps_per_beta):
                    if is_cancelled:
                        return
                    self.model.explore(replicas, 1)

        try:
            list(pool.map(run_schedule, all_replicas))
        finally:
            is_cancelled = True  # after a KeyboardInterrupt, the threads end within one sweep
            pool.shutdown()
        return [
            (batch, self._collect_reads(replicas, batch.stop - batch.start))
            for batch, replicas in zip(batches, all_replicas, strict=True)
        ]

    def _start_replicas(self, initial_reads: np.ndarray, batch: slice) -> Replicas:
        """The lanes that would pad the last pack repeat the reads, with random streams of their own."""
        model, reads = self.model, initial_reads[batch]
        replica_count = -(-len(reads) // model.lanes) * model.lanes
        memory = {"ends": np.zeros(2)}  # turns off the search's own annealing epochs
        rungs = np.zeros(replica_count, int)
        replicas = new_replicas(model, (self.seed, REPLICAS), batch.start, rungs, memory)
        spins = 2 * reads[np.arange(replica_count) % len(reads)] - 1
        replicas.state[:] = by_pack(spins, model.lanes)
        model.evaluate(replicas)
        if model.seeks_best:
            replicas.tallies["best_energy"][:, 0] = replicas.energy
            replicas.tallies["best_state"][:] = replicas.state
        return replicas

    def _collect_reads(self, replicas: Replicas, read_count: int) -> np.ndarray:
        if self.schedule.has_explicit_betas:
            return np.asarray(by_replica(replicas.state)[:read_count] > 0)
        states, energies = replicas.state, replicas.energy
        if self.model.seeks_best:
            states, energies = replicas.tallies["best_state"], replicas.tallies["best_energy"]
        by_energy = np.argsort(energies.ravel(), kind="stable")
        _, first_indices = np.unique(by_energy % read_count, return_index=True)
        best_states = by_replica(states)[by_energy[first_indices]]
        return descend_to_minima(self.qubo.hamiltonian, best_states)[0] > 0


def _round_to_int16(hamiltonian: Hamiltonian) -> tuple[Hamiltonian, float]:
    """Return `hamiltonian` in integer multiples of a unit, and the unit.

    The kernel sums 16-bit fields several times as fast as doubles. If rounding would distort the
    lower quartile of the couplings, `hamiltonian` is returned as it is.
    """
    magnitudes = np.abs(hamiltonian.couplings)
    max_field = (hamiltonian.per_site(magnitudes) + np.abs(hamiltonian.fields)).max()
    max_degree = hamiltonian.per_site(np.ones(len(magnitudes))).max()
    unit = max_field / max(np.iinfo(np.int16).max - 1 - max_degree / 2, 1)  # rounding may add
    if not len(magnitudes) or np.quantile(magnitudes, 0.25) < _MIN_UNITS_PER_WEAK_COUPLING * unit:
        return hamiltonian, 1.0
    couplings, fields = np.rint(hamiltonian.couplings / unit), np.rint(hamiltonian.fields / unit)
    return Hamiltonian(hamiltonian.first, hamiltonian.second, couplings, fields), float(unit)
