"""Priors against SciPy and against closed forms."""

import numpy as np
import pytest
from posterior_tools import assert_exact, draws
from scipy import special, stats
from support import z_score

import ptmpi
from ptmpi.apps.bayes import coordinates
from ptmpi.engine.replicas import by_pack, by_replica

QUIET = {"seed": 1, "progress": False}
COMPILED = [
    *(
        stats.uniform(2, 3),
        stats.norm(1, 2),
        stats.halfnorm(1, 2),
        stats.truncnorm(-np.inf, 1, 2, 3),
    ),
    *(
        stats.truncnorm(-1, 2),
        stats.lognorm(0.7, 1, 3),
        stats.loguniform(1e-3, 1e3),
        stats.expon(1, 2),
    ),
    *(stats.truncexpon(2), stats.gamma(0.5, scale=3), stats.chi2(3), stats.invgamma(3, scale=2)),
    *(
        stats.beta(0.5, 2, 1, 3),
        stats.powerlaw(2),
        stats.pareto(3),
        stats.rayleigh(),
        stats.laplace(1, 2),
    ),
    *(stats.cauchy(1, 2), stats.halfcauchy(), stats.t(4, 1, 2), stats.t(50), stats.randint(-2, 5)),
    *(
        stats.bernoulli(0.3),
        stats.geom(0.2),
        stats.poisson(4, 2),
        stats.binom(12, 0.3),
        stats.nbinom(3, 0.4),
    ),
]


@pytest.mark.parametrize("prior", COMPILED, ids=lambda prior: prior.dist.name)
def test_a_compiled_density_is_scipys(prior):
    model = ptmpi.Posterior(lambda x: 0.0, {"x": prior})
    assert not model.prior.foreign
    u = model.prior.tables.quantiles[0, 40:161:4]

    def derived(u):
        state = by_pack(np.c_[u, u, u], 16)
        coordinates.derive(model.prior.tables, state)
        return by_replica(state)[: len(u)].T

    x, _, found = derived(u)
    if hasattr(prior, "logpmf"):
        expected = prior.logpmf(x)
    else:
        expected = prior.logpdf(x) + np.log(derived(u + 1e-5)[0] - derived(u - 1e-5)[0])
    assert np.ptp(found - expected) < 1e-5


def test_with_a_flat_likelihood_every_kind_of_prior_comes_back():
    normal = stats.multivariate_normal([1, -2], [[2, 1.2], [1.2, 1]])
    prior = {
        "weibull": stats.weibull_min(1.5),
        "skellam": stats.skellam(2, 5),
        "table": stats.rv_discrete(values=([1, 2, 4], [0.2, 0.5, 0.3])),
        "grid": stats.gamma([[1, 2], [3, 4]]),
        "normal": normal,
        "shares": stats.dirichlet([1, 2, 5]),
        "student": stats.multivariate_t([1, 2], [[1, 0.5], [0.5, 1]], df=9),
    }
    run = ptmpi.sample(ptmpi.Posterior(lambda x: 0.0, prior), steps=2500, **QUIET)
    expected = [prior["weibull"].mean(), -3, 2.4, 1, 2, 3, 4, 1, -2, 1 / 8, 2 / 8, 5 / 8, 1, 2]
    for row, mean in zip(run.summary.values(), expected, strict=True):
        assert abs(row["mean"] - mean) < 4 * row["mcse"]
    assert draws(run, "grid").shape[2:] == (2, 2)
    assert set(draws(run, "table").ravel()) == {1, 2, 4}
    for name, mean, covariance in (("normal", [1, -2], 1.2), ("student", [1, 2], 0.5 * 9 / 7)):
        assert abs(z_score((draws(run, name) - mean).prod(axis=2).mean(axis=1), covariance)) < 4


def powers(x, data):
    return data[0] * np.log(x[0]) - data[1] * x[0] - data[2] / x[0]


VAGUE = (
    0.001 * np.log(0.001)
    - special.gammaln(0.001)
    + special.gammaln(20.001)
    - 20.001 * np.log(5.001)
)


def heads(a, b):
    """The log evidence and the mean after five of them, from a beta(a, b)."""
    return special.betaln(a + 5, b) - special.betaln(a, b), (a + 5) / (a + b + 5)


@pytest.mark.parametrize(
    ("prior", "data", "log_evidence", "mean"),
    [
        (stats.gamma(0.001, scale=1000), [20, 5, 0], VAGUE, 20.001 / 5.001),
        (stats.invgamma(0.001, scale=0.001), [-20, 0, 5], VAGUE, 5.001 / 19.001),
        (stats.beta(0.01, 0.01), [5, 0, 0], *heads(0.01, 0.01)),
        (stats.dirichlet([0.001, 0.0005, 0.002]), [5, 0, 0], *heads(0.001, 0.0025)),
        (stats.loguniform(1e-200, 1e200), [3, 1, 0], np.log(2 / (400 * np.log(10))), 3),
    ],
)
def test_a_prior_that_reaches_beyond_the_doubles_keeps_its_mass(prior, data, log_evidence, mean):
    run = ptmpi.sample(ptmpi.Posterior(powers, {"x": prior}, np.array(data, float)), **QUIET)
    assert_exact(run, log_evidence, **{next(iter(run.summary)): mean})


@pytest.mark.parametrize(
    "prior", [stats.t(0.01), stats.weibull_min(0.005), stats.uniform(1e9, 1e-5)]
)
def test_a_prior_that_would_lose_mass_to_rounding_is_refused(prior):
    with pytest.raises(ptmpi.InputError, match="% of the prior of x lies too near its ends"):
        ptmpi.Posterior(powers, {"x": prior})


@pytest.mark.parametrize("prior", [stats.geninvgauss(2.3, 1.5), stats.uniform(2459000, 1e-3)])
def test_a_prior_within_reach_is_taken(prior):
    assert ptmpi.Posterior(powers, {"x": prior}).size == 1


def test_a_prior_that_scipy_cannot_tabulate_is_named():
    with pytest.raises(ptmpi.InputError, match="quantiles of the prior of x"):
        ptmpi.Posterior(powers, {"x": stats.norm([0, 0], [1, 1, 1])})


def test_an_angle_s_prior_covers_one_turn():
    model = ptmpi.Posterior(lambda x: 5 * np.cos(x[0] - 3), {"angle": stats.vonmises(1, loc=3)})
    assert_exact(ptmpi.sample(model, **QUIET), np.log(special.i0(6) / special.i0(1)), angle=3)


def test_scipys_new_distributions_are_priors():
    prior = {
        "normal": stats.Normal(mu=[1, 2], sigma=1),
        "truncated": stats.truncate(stats.Normal(), lb=0),
        "mixture": stats.Mixture([stats.Normal(mu=-3), stats.Normal(mu=3)], weights=[0.25, 0.75]),
        "shifted": 2 * stats.make_distribution(stats.gamma)(a=3) + 1,
        "count": stats.Binomial(n=10, p=0.3),
    }
    model = ptmpi.Posterior(lambda x: -0.5 * (x[0] - 3) ** 2, prior)
    run = ptmpi.sample(model, steps=900, rungs=3, ladders=16, **QUIET)
    for row, mean in zip(run.summary.values(), [2, 2, np.sqrt(2 / np.pi), 1.5, 7, 3], strict=True):
        assert abs(row["mean"] - mean) < 4 * row["mcse"]
    assert abs(run.log_evidence + 1 + np.log(2) / 2) < 4 * run.log_evidence_error


def test_scipys_new_distributions_start_a_gibbs_sampler():
    start = {"x": stats.Uniform(a=[2, 4], b=[3, 5]), "count": stats.Binomial(n=10, p=0.5)}
    starts = ptmpi.Gibbs({}, start, log_prior=lambda x: 0.0).starts
    assert starts.draw(lambda: np.full(1, 0.5), 1).tolist() == [[2.5, 4.5, 5]]
    assert starts.whole.tolist() == [False, False, True]
