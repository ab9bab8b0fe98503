"""Parameters that have no effect on the likelihood."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ptmpi

SHORT = {"seed": 1, "progress": False, "steps": 600}
OBSERVED = 5 * np.exp(-0.3 * np.arange(3))


def create_decay_model(prior):
    flow = ptmpi.Flow(lambda t, u, p: (-p[0] * u[0],), [(0, 10)], {"rate": 1.0})
    return ptmpi.Posterior(
        lambda x, solution: -0.5 * (((solution[:, 0] - OBSERVED) / x[0]) ** 2).sum(),
        {"rate_sd": stats.uniform(0.1, 1)} | prior,
        solution=ptmpi.Solution(flow, [0, 1, 2], [5]),
    )


def find_warnings(model):
    return [text for text in ptmpi.sample(model, **SHORT).warnings if "no effect" in text]


@pytest.mark.parametrize(
    ("prior", "remedy"),
    [
        ({"Rate": stats.expon()}, "Rename it to 'rate'"),
        ({"rates": stats.expon()}, "Rename it to 'rate'"),
        ({"rate": stats.expon([0.0])}, "a scalar named 'rate'"),
    ],
)
def test_a_misspelled_parameter_of_a_flow_is_refused(prior, remedy):
    with pytest.raises(ptmpi.InputError, match=f"would stay fixed at 1. .*{remedy}"):
        ptmpi.sample(create_decay_model(prior), **SHORT)
    assert not list(Path().iterdir())


def test_an_unrelated_name_is_reported_with_the_parameter_that_stayed_fixed():
    (warning,) = find_warnings(create_decay_model({"k": stats.expon()}))
    assert "Changing k had no effect" in warning and "flow's rate" in warning


@pytest.mark.parametrize("prior", [{}, {"rate": stats.expon()}])
def test_a_similar_name_that_the_likelihood_uses_is_accepted(prior):
    assert not find_warnings(create_decay_model(prior))


def test_only_the_parameters_without_any_effect_are_reported():
    def log_likelihood(x):
        return -2 * (x[0] - 4) ** 2 - (x[1] ** 2 if x[0] > 3 else 0.0) - x[3] ** 2 + np.log(x[5])

    prior = {
        "x": stats.norm(np.zeros(3)),  # x[1] matters only far out in the prior of x[0]
        "correlated": stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]),
        "fractions": stats.dirichlet([1, 1]),
    }
    (warning,) = find_warnings(ptmpi.Posterior(log_likelihood, prior))
    assert warning.startswith("Changing x[2] had no effect")
