"""SciPy's new distributions behind the frozen interface."""

import numpy as np
import pytest
from scipy import stats

from ptmpi.apps.distributions import adapt_distribution

GAMMA, POISSON = stats.make_distribution(stats.gamma), stats.make_distribution(stats.poisson)
SHAPES = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
EQUIVALENT_PAIRS = {
    "standard normal": (stats.Normal(), stats.norm()),
    "normal array": (stats.Normal(mu=[1, 2], sigma=3), stats.norm([1, 2], 3)),
    "uniform": (stats.Uniform(a=1, b=4), stats.uniform(1, 3)),
    "truncated normal": (
        stats.truncate(stats.Normal(mu=1, sigma=2), lb=21),
        stats.truncnorm(10, np.inf, 1, 2),
    ),
    "shifted and scaled": (2 * stats.Logistic() + 1, stats.logistic(1, 2)),
    "exponentiated": (stats.exp(stats.Normal()), stats.lognorm(1)),
    "mixture": (
        stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=1, b=2)]),
        stats.uniform(0, 2),
    ),
    "gamma matrix": (GAMMA(a=SHAPES), stats.gamma(SHAPES)),
    "binomial": (stats.Binomial(n=[5, 9], p=0.3), stats.binom([5, 9], 0.3)),
    "poisson": (POISSON(mu=3.0), stats.poisson(3)),
    "poisson array": (POISSON(mu=[3.0, 20.0]), stats.poisson([3, 20])),
}


@pytest.mark.parametrize("name", EQUIVALENT_PAIRS)
def test_adapted_distribution_matches_the_frozen_equivalent(name):
    distribution, expected = EQUIVALENT_PAIRS[name]
    adapted = adapt_distribution(distribution)
    shape = np.shape(expected.median())
    levels = np.reshape([0.01, 0.3, 0.9], (3, *[1] * len(shape)))
    x = expected.ppf(levels)
    is_discrete = isinstance(expected.dist, stats.rv_discrete)
    assert isinstance(adapted.dist, stats.rv_discrete if is_discrete else stats.rv_continuous)
    np.testing.assert_allclose(adapted.ppf(levels), x, rtol=1e-9)
    np.testing.assert_allclose(adapted.support(), expected.support())
    for method in ("cdf", "sf", "logpmf" if is_discrete else "logpdf"):
        np.testing.assert_allclose(getattr(adapted, method)(x), getattr(expected, method)(x))
    draws = adapted.rvs(size=(500, *shape), random_state=np.random.default_rng(0))
    assert np.all(np.abs(draws.mean(axis=0) - expected.mean()) < 5 * expected.std() / 500**0.5)


def test_one_element_of_an_array_distribution_is_evaluated_alone():
    adapted = adapt_distribution(GAMMA(a=SHAPES))
    quantiles = adapted.dist.ppf([0.1, 0.5], adapted.args[0][1, 1])
    np.testing.assert_allclose(quantiles, stats.gamma(5).ppf([0.1, 0.5]))


def test_invalid_parameters_give_nan_quantiles():
    assert np.isnan(adapt_distribution(GAMMA(a=-1.0)).ppf(0.5))


@pytest.mark.parametrize("value", [stats.norm(), stats.norm, stats.Normal, "norm", None, abs])
def test_other_values_are_returned_unchanged(value):
    assert adapt_distribution(value) is value
