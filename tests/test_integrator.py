import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import ptmpi
from ptmpi.apps.orbits.lorenz import lorenz_rhs
from ptmpi.kernels.integrator import Integrator

PARAMS = [10, 28, 8 / 3]


def restoring(x):
    return -math.sin(x)


def driven_pendulum(t, u, p):
    return u[1], restoring(u[0]) - p[0] * u[1] + np.cos(t)


def with_constants(t, u, p):
    return 1, u[0] ** 2 - u[1]


def with_a_branch(t, u, p):
    return u[1], (-(u[0] ** 3) if u[0] > 0 else 2 * u[0] ** 3 * -1)


def with_arrays(t, u, p):
    return np.array([u[1], -u[0] * np.sum(u * u)])


def scipy_solution(rhs, start, times, params):
    solution = solve_ivp(
        rhs, (0, times[-1]), start, "DOP853", times, args=(params,), rtol=1e-13, atol=1e-13
    )
    return solution.y.T


@pytest.mark.parametrize(
    ("rhs", "params", "size", "vectorised"),
    [
        (lorenz_rhs, PARAMS, 3, True),
        (driven_pendulum, [0.1], 2, True),
        (with_constants, [], 2, True),
        (with_a_branch, [], 2, False),
        (with_arrays, [], 2, False),
    ],
)
def test_any_right_hand_side_agrees_with_scipy(rhs, params, size, vectorised):
    stops = np.array([0.1, 0.5, 1.0])
    integrator = Integrator(rhs, params, np.ones(size), 1e-13).using(stops=stops)
    assert integrator.vectorised == vectorised
    generator = np.random.default_rng(0)
    starts, durations = generator.uniform(-2, 2, (size, 5)), generator.uniform(0.1, 3, 5)
    ends, _ = integrator.solve(starts, durations)
    for i, duration in enumerate(durations):
        expected = scipy_solution(rhs, starts[:, i], duration * stops, params)
        np.testing.assert_allclose(ends[:, :, i], expected, atol=1e-8)
        np.testing.assert_allclose(
            integrator.velocity(starts)[:, i], rhs(0.0, starts[:, i], params), rtol=1e-13
        )


def lorenz_batch(n):
    generator = np.random.default_rng(1)
    return np.vstack([generator.uniform(0, 20, (2, n)), np.full(n, 27.0)]), generator.uniform(
        0, 6, n
    )


def test_the_error_follows_the_tolerance():
    integrator, batch = Integrator(lorenz_rhs, PARAMS, np.full(3, 20), 1e-14), lorenz_batch(500)
    exact = integrator.advance(*batch)
    for tolerance in (1e-5, 1e-7, 1e-9, 1e-11):
        errors = np.linalg.norm(
            integrator.using(tolerance=tolerance).advance(*batch) - exact, axis=0
        )
        assert tolerance / 10 < np.median(errors) < 200 * tolerance


def test_a_trajectory_does_not_depend_on_the_others():
    integrator = Integrator(lorenz_rhs, PARAMS, np.full(3, 20), 1e-7)
    starts, durations = lorenz_batch(101)
    together = integrator.advance(starts, durations)
    for part in (slice(0, 1), slice(3, 20), slice(None, None, -1)):
        np.testing.assert_array_equal(
            integrator.advance(starts[:, part], durations[part]), together[:, part]
        )


def test_each_trajectory_may_have_its_own_parameters():
    rates = np.linspace(-1, 1, 19)
    integrator = Integrator(lambda t, u, p: (p[0] * u[0],), [0], [1], 1e-13, varied=[0])
    starts = np.array([np.ones(19), rates])
    np.testing.assert_allclose(integrator.advance(starts, 2.0), [np.exp(2 * rates), rates])
    np.testing.assert_array_equal(integrator.velocity(starts), [rates, 0 * rates])


def test_a_blow_up_ends_as_nan_and_spares_the_others():
    integrator = Integrator(lambda t, u, p: (u[0] ** 2,), [], [1], 1e-10).using(
        stops=np.array([0.25, 0.75, 1])
    )
    ends, steps = integrator.solve(np.array([[1.0, 0.1, np.nan, 1e200, 0.1]]), [2, 2, 2, 2, np.nan])
    np.testing.assert_allclose(ends[0, 0, :2], [2, 0.1 / 0.95])
    np.testing.assert_allclose(ends[-1, 0], [np.nan, 0.125, np.nan, np.nan, np.nan])
    assert steps.max() < 2000


def test_a_right_hand_side_that_cannot_be_compiled_is_explained():
    def rhs(t, u, p):
        return (solve_ivp.__name__ == open("x").read(),)

    with pytest.raises(ptmpi.InputError, match="cannot compile the right-hand side rhs"):
        Integrator(rhs, [], [1], 1e-8)
