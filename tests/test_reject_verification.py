"""Accept-reject relies neither on a proposal's sampler nor on a density's compiled form."""

import math

import numpy as np
import pytest
from scipy import stats
from support import assert_same_run

import ptmpi
from ptmpi.apps.reject import survey
from ptmpi.apps.reject.proposal import Proposal
from ptmpi.apps.reject.sampler import AcceptReject

QUIET = {"seed": 1, "progress": False}
NARROW_MIXTURE = stats.Mixture(
    [stats.Normal(), stats.Normal(mu=40, sigma=1e-5)], weights=[0.9, 0.1]
)


def assert_distribution(draws, cdf):
    assert stats.kstest(draws, cdf).pvalue > 1e-4


def test_a_shifted_wrapped_cauchy_covers_its_support():
    target = stats.vonmises(1)
    draws = AcceptReject(target, stats.wrapcauchy(0.3, loc=-math.pi)).rvs(20_000, 1)
    assert_distribution(draws, target.cdf)


class UnnormalisedDensity(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


class WrongQuantiles(stats.rv_continuous):
    _pdf, _cdf, _ppf = stats.laplace._pdf, stats.logistic._cdf, stats.logistic._ppf


@pytest.mark.parametrize("proposal", [UnnormalisedDensity(a=0, b=2), WrongQuantiles()])
def test_a_proposal_that_contradicts_its_pdf_is_refused(proposal):
    with pytest.raises(ptmpi.InputError, match="do not follow its pdf"):
        AcceptReject(stats.beta(2, 2), proposal)


@pytest.mark.parametrize(
    "distribution",
    [
        stats.gamma(0.01),
        stats.beta(0.05, 0.05, loc=3),
        stats.t(0.1),
        stats.gamma(2, loc=1e12),
        stats.wrapcauchy(0.3),
        stats.rv_histogram((np.arange(3000) % 7, np.arange(3001)), density=False),
        NARROW_MIXTURE,
    ],
)
def test_poles_gaps_and_spikes_raise_no_false_alarm(distribution):
    proposal = Proposal.of(distribution)
    proposal.choose_sampling_method()
    assert not proposal.uses_inversion


@pytest.mark.parametrize(
    ("target", "proposal"),
    [
        (stats.Normal(mu=100), 3 * stats.Logistic() + 100),
        (stats.truncate(stats.Normal(), lb=0), stats.abs(3 * stats.Logistic())),
        (stats.Normal(), stats.Mixture([stats.Normal(sigma=2), stats.Normal(mu=1)])),
        (stats.Mixture([stats.Normal(), stats.Normal(mu=5, sigma=0.1)]), None),
    ],
)
def test_new_distributions_as_targets_and_proposals(target, proposal):
    sampler = AcceptReject(target, proposal, best_scale=True)
    assert sampler.envelope.acceptance > 0.01
    assert_distribution(sampler.rvs(10_000, 1), target.cdf)


def test_a_run_with_a_truncated_proposal_resumes():
    target = stats.truncate(stats.Logistic(), lb=0, ub=9)
    proposal = stats.truncate(stats.Normal(sigma=3), lb=0)
    run = ptmpi.reject(target, 1000, proposal, **QUIET)
    assert_distribution(ptmpi.resume(run.path, target, steps=2, progress=False).draws, target.cdf)


def test_array_parameters_are_refused():
    with pytest.raises(ptmpi.InputError, match="array parameters"):
        AcceptReject(stats.norm(), stats.exp(stats.Normal(mu=[0, 1])))


def overflowing_log_density(x):
    """In 64-bit integers the product is 0, and in Python it is not."""
    count = 2**32 if 0.3 < x < 0.32 else 0
    return -x * x / 2 + (2.0 if count * count > 0 else 0.0)


def assert_step_fraction(draws):
    step_mass = stats.norm.cdf(0.32) - stats.norm.cdf(0.3)
    expected = math.exp(2) * step_mass / (1 + math.expm1(2) * step_mass)
    count = int(((draws > 0.3) & (draws < 0.32)).sum())
    assert stats.binomtest(count, len(draws), expected).pvalue > 1e-4


def test_a_narrow_disagreement_under_a_large_offset_is_found():
    sampler = AcceptReject(lambda x: overflowing_log_density(x) + 1e10, "laplace", log=True)
    assert sampler.density.way == "Python"
    assert_step_fraction(sampler.rvs(5000, 1))


def test_a_large_offset_alone_keeps_the_fast_form():
    sampler = AcceptReject(lambda x: 1e10 - math.cosh(x), log=True)
    sampler.rvs(10_000, 1)
    assert sampler.density.way == "lanes"


def test_a_function_that_treats_an_array_differently_runs_in_python():
    def density(x):
        return stats.norm._pdf(x) * (1 if np.size(x) < 1000 else np.exp(-abs(x)))

    assert AcceptReject(density, "laplace").density.way == "Python"


def test_draws_before_a_disagreement_are_discarded(monkeypatch):
    monkeypatch.setattr(survey, "verify_on_grid", lambda *arguments: True)
    options = {"proposal": "laplace", "log": True}
    sampler = AcceptReject(overflowing_log_density, **options)
    assert sampler.density.way == "compiled"
    assert_step_fraction(sampler.rvs(200_000, 1)[:20_000])

    options |= QUIET | {"draws": 40_000}
    run = ptmpi.reject(overflowing_log_density, out="whole", **options)
    assert (run.density_runs_as, run.first_draw, len(run.draws)) == ("Python", 1, 40_000)
    assert_step_fraction(run.draws)
    assert (
        ptmpi.reject(overflowing_log_density, out="parts", max_time=1e-9, **options).status
        == "stopped"
    )
    ptmpi.resume("parts", overflowing_log_density, progress=False)
    assert_same_run("parts", "whole")
