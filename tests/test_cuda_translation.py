"""The steps as the CUDA compiler translates them, run on the simulated GPU beside the CPU's."""

import dataclasses
import math
import os

import numpy as np
import pytest
from test_ising import DRAWS, energy_of, random_hamiltonian

import ptmpi
from ptmpi.apps.orbits.lorenz import lorenz_search
from ptmpi.apps.orbits.named import orbit_search
from ptmpi.apps.search.model import named_search
from ptmpi.apps.spins import thermodynamics
from ptmpi.apps.spins.ground_states import GroundStates
from ptmpi.apps.spins.ising import Ising
from ptmpi.apps.spins.teams import find_phase_ends
from ptmpi.backends import CPU
from ptmpi.backends.cuda import backend as cuda_backend
from ptmpi.engine.block import new_replicas
from ptmpi.engine.replicas import by_replica
from ptmpi.engine.settings import Options, choose_settings
from ptmpi.kernels.steps import Team

if not os.environ.get("PTMPI_TESTS_NEED_PTX"):
    pytest.importorskip("numba_cuda_mlir")


@pytest.fixture
def backend(monkeypatch):
    from simulated_gpu import SimulatedGpu, compile_for_simulator

    monkeypatch.setattr(cuda_backend, "load_step", lambda gpu, *step: compile_for_simulator(*step))
    return cuda_backend.CudaBackend(SimulatedGpu())


def start_replicas(model, count, beta=None):
    settings = choose_settings(Options(seed=1, rungs=4), model.plan, model.first_betas)
    replicas = new_replicas(model, (1, 0), 0, np.arange(count) % 4, model.first_memory(settings))
    replicas.beta[:] = np.array(settings.betas)[replicas.rung] if beta is None else beta
    model.start(replicas)
    return replicas


def assert_same_steps(model, expected, backend, steps, tolerance):
    actual = dataclasses.replace(expected.copy_to(backend), allows_teams=False)
    before = expected.state.copy()
    for replicas in (actual, expected):
        model.explore(replicas, steps)
    assert (expected.state != before).any()
    np.testing.assert_array_equal(actual.streams, expected.streams)
    for name, array in expected.saved().items():
        np.testing.assert_allclose(actual.saved()[name], array, tolerance, tolerance, err_msg=name)


def compute_array_velocity(t, u, p):
    velocity = np.zeros(2)
    for i in range(2):
        velocity[i] = (2 * i - 1) * u[1 - i] + (math.tanh(u[i]) if u[i] < 0 else u[i] % 7.0)
    return velocity


ORBIT_SEARCHES = {
    "lorenz": lambda: lorenz_search(28, 10, 8 / 3, 3, "default", None),
    "classic": lambda: lorenz_search(28, 10, 8 / 3, 3, "classic", None),
    "varied map": lambda: orbit_search("logistic", 4, None, {"a": (3, 4)}, None),
    "arrays": lambda: orbit_search(
        ptmpi.Flow(compute_array_velocity, [(-2, 2)] * 2), 3, None, None, None
    ),
}


@pytest.mark.parametrize("name", ORBIT_SEARCHES)
def test_metropolis_steps_over_trajectories(backend, name):
    model = ORBIT_SEARCHES[name]()
    assert_same_steps(model, start_replicas(model, 160), backend, 2, 1e-6)


@pytest.mark.parametrize("name", ["ball", "tent", "double-pendulum"])
def test_the_steps_of_a_search(backend, name):
    model = named_search(name, None)
    replicas = start_replicas(model, 32)
    replicas.memory["levels"][1:] = np.quantile(replicas.energy, [0.9, 0.6, 0.3])
    replicas.memory["guides"] = by_replica(replicas.state).reshape(4, 8, -1).copy()
    assert_same_steps(model, replicas, backend, 3, 1e-6)


@pytest.mark.parametrize("glass", [None, "gaussian"])
def test_sweeps_and_moments_with_one_thread_for_each_replica(backend, glass):
    model = Ising("14x10", None, 1.0, 0.25, glass, 0)
    assert_same_steps(model, start_replicas(model, 128), backend, 2, 1e-12)


def test_a_team_samples_independent_spins_and_sums_their_moments(backend):
    model, beta = Ising("16x16", None, 0.0, 1.0, None, 0), 0.4
    model.team = Team(4, np.array([100, 256]))
    replicas = start_replicas(model, 64, beta).copy_to(backend)
    model.explore(replicas, 1)
    first = by_replica(replicas.state)
    model.explore(replicas, 1)
    spins, sums = by_replica(replicas.state), by_replica(replicas.tallies["sums"])
    np.testing.assert_array_equal(by_replica(replicas.energy), -spins.sum(axis=1))
    np.testing.assert_array_equal(sums[:, thermodynamics.LAST_M], spins.mean(axis=1))
    overlaps = sum(np.abs((state[::2] * state[1::2]).mean(axis=1)) for state in (first, spins))
    np.testing.assert_array_equal(sums[::2, thermodynamics.ABS_Q], overlaps)

    mean = math.tanh(beta)
    earlier, later = ((state - mean) / math.sqrt(1 - mean**2) for state in (first, spins))
    neighbours = [later * np.roll(later, shift, axis=1) for shift in (1, 2, 3, 4)]
    for products in (later, earlier * later, *neighbours):
        assert abs(products.mean()) < 4 / math.sqrt(products.size)


@pytest.mark.parametrize("kind", DRAWS)
def test_a_team_keeps_the_true_energy_and_the_best_state(backend, kind):
    hamiltonian = random_hamiltonian(30, 0, DRAWS[kind])
    model = GroundStates(None, hamiltonian, None)
    model.team = Team(2, find_phase_ends(model.graph))
    start = start_replicas(model, 64)
    on_device = start.copy_to(backend)
    model.explore(on_device, 3)
    replicas = on_device.copy_to(CPU)
    best_states, best_energies = (
        replicas.tallies["best_state"],
        replicas.tallies["best_energy"][:, 0],
    )
    for states, energies in ((replicas.state, replicas.energy), (best_states, best_energies)):
        np.testing.assert_allclose(energies[0], energy_of(hamiltonian, by_replica(states)), 1e-12)
    assert (best_energies <= replicas.energy).all()
    assert best_energies.mean() < start.energy.mean()
