"""Gibbs samplers under priors that span many decades: the evidence is right, or there is none."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import ptmpi
from ptmpi.apps.bayes.leaps import find_edges, leap
from ptmpi.testing import check_kernel

Y = np.array([2.4, 0.6, 5.0, 3.8, -0.8, 2.2, 1.6, 3.2])
GAMMA, INVERSE_GAMMA, BETA, LOG_UNIFORM, STUDENT = range(5)


def log_prior(x, data):
    family, a, sign, shift = data
    v = sign * (x[0] - shift)
    if family == STUDENT:
        return -(a + 1) / 2 * np.log1p(v**2 / a)
    if family == LOG_UNIFORM:
        return -np.log(v) if 1 / a < v < a else -np.inf
    if v <= 0 or (family == BETA and v >= 1):
        return -np.inf
    if family == BETA:
        return (a - 1) * (np.log(v) + np.log1p(-v))
    return (a - 1) * np.log(v) - v if family == GAMMA else (-a - 1) * np.log(v) - 1 / v


def log_likelihood(x, data):
    v = data[2] * (x[0] - data[3])
    return -np.inf if v <= 0 else -2 * np.log(2 * v) ** 2


def walker(family, a, sign=1, shift=0):
    """One compiled model for all the cases, and the prior of v."""
    start = stats.uniform(shift + sign * 0.5 - 0.25, 0.5)
    data = np.array([family, a, sign, shift], float)
    prior = [
        stats.gamma(a),
        stats.invgamma(a),
        stats.beta(a, a),
        stats.loguniform(1 / a, a),
        stats.t(a),
    ]
    model = ptmpi.Gibbs({}, {"x": start}, data, log_prior=log_prior, log_likelihood=log_likelihood)
    return model, prior[family]


CASES = [
    (GAMMA, 0.04),
    (GAMMA, 0.3, -1, 2),
    (INVERSE_GAMMA, 0.1),
    (BETA, 0.3),
    (LOG_UNIFORM, 1e10),
    (STUDENT, 0.2),
]


@pytest.mark.parametrize("case", CASES)
def test_metropolis_steps_cover_the_prior(case):
    model, prior = walker(*case)
    exact = integrate.quad(
        lambda v: prior.pdf(v) * math.exp(-2 * math.log(2 * v) ** 2), 0, min(prior.support()[1], 30)
    )[0]
    run = ptmpi.sample(model, seed=1, progress=False)
    assert run.compiled and not run.warnings
    assert abs(run.log_evidence - math.log(exact)) < 4 * run.log_evidence_error < 0.12


@pytest.mark.parametrize("case", [(GAMMA, 0.3), (GAMMA, 0.5, -1, 2), (BETA, 0.5), (STUDENT, 0.5)])
def test_leaps_keep_exact_draws(case):
    model, prior = walker(*case)
    sign, shift = model.data[2:]
    check_kernel(model, lambda rng, count: shift + sign * prior.rvs((count, 1), rng), 0.0)


@pytest.mark.parametrize(
    "case", [(GAMMA, 0.001), (INVERSE_GAMMA, 0.001), (GAMMA, 0.05, 1, 2), (BETA, 0.01)]
)
def test_a_prior_beyond_the_doubles_leaves_no_evidence(case):
    run = ptmpi.sample(walker(*case)[0], seed=1, progress=False)
    assert run.log_evidence is None
    assert "too near its ends" in run.warnings[-1]
    assert len(run.warnings) == 1 + (case[0] == BETA)  # whose posterior too piles up at 1


@pytest.mark.parametrize(
    ("prior", "edges"),
    [
        (stats.norm(3, 100), [np.nan, np.nan]),
        (stats.t(30), [np.nan, np.nan]),
        (stats.cauchy(), [-np.inf, np.inf]),
        (stats.gamma(0.1), [0, np.inf]),
        (stats.beta(0.1, 0.1, -1, 2), [-1, 1]),
        (stats.weibull_max(0.5, 7), [-np.inf, 7]),
    ],
)
def test_edges(prior, edges):
    def density(x):
        return value if (value := prior.logpdf(x[1])) < np.inf else -np.inf

    np.testing.assert_allclose(find_edges(density, np.array([9, 0.3]), 1), edges)


@pytest.mark.parametrize("edges", [(0, 1), (-1, 0), (0, np.inf), (-np.inf, 0), (-np.inf, np.inf)])
def test_leaps_can_be_undone_however_near_to_zero(edges):
    generator, side = np.random.default_rng(0), 1 if edges[1] else -1
    for log_x, step in generator.uniform([-200, -10], [-1, 10], (200, 2)):
        x = side * math.exp(log_x)
        there, jacobian = leap(x, *edges, step)
        assert there != x
        assert leap(there, *edges, -step) == pytest.approx((x, -jacobian), rel=1e-9, abs=0)


@pytest.mark.parametrize("compile", [True, False])
def test_functions_that_fail_far_out_still_run(compile):
    model = ptmpi.Gibbs(
        {},
        {"flat": 1.0, "light": 0.0},
        log_prior=lambda x: x[1] - math.exp(x[1]),
        log_likelihood=lambda x: 3 * math.log(math.exp(x[0])) - math.exp(x[0]),
        compile=compile,
    )
    run = ptmpi.sample(model, seed=1, steps=1600, rungs=1, progress=False)
    for row, shape in zip(run.summary.values(), (3, 1), strict=True):
        assert abs(row["mean"] - special.digamma(shape)) < 4 * row["mcse"]


def draw_precision(x, rng, beta, a):
    return rng.gamma(a + len(Y) / 2, 1 / (a + (x[1:] ** 2).sum() / 2))


def draw_means(x, rng, beta, a):
    return rng.normal(beta * Y / (beta + x[0]), 1 / np.sqrt(beta + x[0]))


def fit_of_means(x, a):
    return -((x[1:] - Y) ** 2).sum() / 2 - len(Y) / 2 * math.log(2 * math.pi)


@pytest.mark.parametrize("a", [0.3, 0.001])
def test_latent_means_give_the_evidence_only_if_the_hottest_rung_mixes(a):
    model = ptmpi.Gibbs(
        {"precision": draw_precision, "means": draw_means},
        {"precision": stats.expon(), "means": stats.norm(np.zeros(len(Y)))},
        a,
        log_likelihood=fit_of_means,
    )
    run = ptmpi.sample(model, seed=1, steps=4800, progress=False)
    grid, width = np.linspace(1e-6, 20, 200_000, retstep=True)
    logs = stats.gamma.logpdf(grid, a, scale=1 / a)
    logs += stats.norm.logpdf(Y[:, None], 0, np.sqrt(1 + 1 / grid)).sum(axis=0)
    row = run.summary["precision"]
    assert abs(row["mean"] - special.softmax(logs) @ grid) < 4 * row["mcse"]
    if a < 0.01:
        assert run.log_evidence is None and "has not covered the prior" in run.warnings[-1]
    else:
        exact = special.logsumexp(logs) + math.log(width)
        assert abs(run.log_evidence - exact) < 4 * run.log_evidence_error < 0.15


def test_a_posterior_beyond_the_doubles_is_warned_of():
    data = np.array([BETA, 0.01, 1, 0])
    run = ptmpi.sample(
        ptmpi.Gibbs({}, {"x": 0.5}, data, log_prior=log_prior), seed=1, progress=False
    )
    assert "part of the posterior lies too near" in run.warnings[0]
