"""Systems and energies whose compiled code differs from Python in part of the box."""

import math
import os

import numpy as np
import pytest
from scipy import stats

import ptmpi

QUIET = {"seed": 1, "progress": False, "out": "run"}


def compute_half(x):
    """0.5 in Python, and 0 when compiled: an integer to a negative power."""
    return (int(x * 0) + 2) ** -1


def test_a_search_repeats_in_python_where_its_compiled_energy_differs():
    def compute_energy(x):
        distance = abs(x[0] - 0.3137)
        return distance + (1 + compute_half(x[0]) if distance < 1e-3 else 2.0)

    run = ptmpi.search(ptmpi.Search(compute_energy, [(0, 1)]), steps=300, ladders=4, **QUIET)
    assert not run.compiled
    assert run.best["energy"] == pytest.approx(1.5, abs=1e-3)


def test_a_trajectory_score_that_differs_leaves_no_store():
    def compute_score(t, u, p):
        return abs(u[0] - 0.25) + (compute_half(t) if t > 0 and u[0] < 0.5 else 1.0)

    halving = ptmpi.Map(lambda u, p: (u[0] / 2,), [(0, 1)])
    search = ptmpi.Search(compute_score, [(0, 1)], system=halving, duration=2)
    with pytest.raises(ptmpi.InputError, match=r"the energy is .* when compiled but"):
        ptmpi.search(search, steps=300, **QUIET)
    assert not os.path.exists("run")


def test_a_flow_that_differs_only_near_its_cycle_leaves_no_store():
    def compute_velocity(t, u, p):
        radius = np.sqrt(u[0] ** 2 + u[1] ** 2)
        spin = 0.5 + (compute_half(t) if abs(radius - 1) < 0.02 else 0.5)
        return (1 - radius) * u[0] - spin * u[1], (1 - radius) * u[1] + spin * u[0]

    with pytest.raises(ptmpi.InputError, match=r"right-hand side is .* when compiled but"):
        ptmpi.orbits(ptmpi.Flow(compute_velocity, [(-2, 2)] * 2), 14, **QUIET)
    assert not os.path.exists("run")


def test_cancellation_at_an_optimum_is_no_mismatch():
    def compute_energy(x):
        residuals = math.sin(x[0]) - 0.3 * x[1], math.exp(x[1]) - 2 - x[0]
        return math.log(residuals[0] ** 2 + residuals[1] ** 2 + 1e-300)

    run = ptmpi.search(ptmpi.Search(compute_energy, [(-2, 2)] * 2), **QUIET)
    assert run.compiled
    assert run.best["energy"] < -60  # so both residuals are down to rounding


def test_an_ill_conditioned_likelihood_is_no_mismatch():
    times = np.linspace(0, 10, 25)
    values, squares = np.sin(times) + 0.1 * np.cos(37 * times), (times[:, None] - times) ** 2

    def compute_log_likelihood(x):
        covariance = x[0] ** 2 * np.exp(-0.5 * squares / x[1] ** 2) + 1e-8 * np.eye(25)
        factor = np.linalg.cholesky(covariance)
        whitened = np.linalg.solve(factor, values)
        return -0.5 * whitened @ whitened - np.log(np.diag(factor)).sum()

    prior = {"amplitude": stats.loguniform(10, 100), "length": stats.loguniform(3, 10)}
    model = ptmpi.Posterior(compute_log_likelihood, prior)
    assert ptmpi.sample(model, steps=100, rungs=4, ladders=8, **QUIET).compiled
