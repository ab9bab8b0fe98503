"""Accept-reject against exact bounds and distributions, and the densities that it must refuse."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import image
from scipy import special, stats
from support import assert_refused, assert_same_run, cli

import ptmpi
from ptmpi.apps.reject.proposal import Proposal
from ptmpi.apps.reject.sampler import AcceptReject, lane_streams

QUIET = {"seed": 1, "progress": False}


def bell(x):
    return math.exp(-x * x / 2)


def hidden_step(x):
    """The step lies in a gap of the search's grid, at no number that the code names."""
    return math.exp(-x * x / 2) + (50.0 if x > 0 and abs(x * x - 2) < 1e-5 else 0.0)


def assert_follow(draws, cdf):
    assert stats.kstest(draws, cdf).pvalue > 1e-4


def test_the_normal_from_a_laplace():
    run = ptmpi.reject("normal", 600_001, **QUIET)
    assert run.bound == pytest.approx(1.315489246959, abs=1e-11)
    assert run.expected_acceptance == pytest.approx(0.760173450533, abs=1e-8)
    assert abs(run.acceptance - 0.760173450533) < 4 * run.acceptance_error < 0.002
    assert len(np.unique(run.draws)) == run.draws.size == 600_001
    assert_follow(run.draws, stats.norm.cdf)
    assert abs(np.mean(run.draws[1:] * run.draws[:-1])) < 4 / math.sqrt(600_000)
    assert (np.loadtxt(ptmpi.export(run), skiprows=1) == run.draws).all()
    assert image.imread(ptmpi.plot(run)).std() > 0


def test_an_angle_covers_one_turn_round_its_centre():
    angle = stats.vonmises(2, loc=3)
    sampler = AcceptReject(angle, stats.vonmises(1, loc=3))
    assert_follow(sampler.rvs(20_000, seed=1), angle.cdf)


@pytest.mark.parametrize("draws", [1, 7, 1000])
def test_there_are_exactly_as_many_draws_as_asked(draws):
    assert ptmpi.reject("normal", draws, ladders=3, **QUIET).draws.shape == (draws,)


@settings(max_examples=15)
@given(st.floats(0.05, 4))
def test_the_bound_for_any_rate(rate):
    exact = math.sqrt(2 / math.pi) * math.exp(rate**2 / 2) / rate
    found = AcceptReject(stats.norm(), stats.laplace(scale=1 / rate)).bound
    assert found == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize(
    ("proposal", "bound"),
    [
        ("laplace(0, 30)", 2 * math.exp(0.5)),
        ("cauchy", 2 * math.pi / math.exp(0.5)),
        ("norm(0, 0.1)", math.sqrt(2 * math.pi)),
    ],
)
def test_the_best_scale(proposal, bound):
    sampler = AcceptReject(bell, proposal, best_scale=True)
    assert (sampler.proposal.scale, sampler.bound) == pytest.approx((1, bound), rel=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "uniform",
        "expon",
        "laplace",
        "logistic",
        "cauchy",
        "halfcauchy",
        "norm",
        "halfnorm",
        "t",
        "gamma",
    ],
)
def test_proposals_are_those_of_scipy(name):
    frozen = getattr(stats, name)(*[2.5] * (name in ("t", "gamma")), loc=-1, scale=3)
    x, log_g = np.empty((2, 64_000))
    Proposal.of(Proposal.of(frozen).text).fill(lane_streams(1)[None].copy(), x, log_g)
    assert_follow(x, frozen.cdf)
    assert np.allclose(log_g, frozen.logpdf(x), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("density", "options", "exact", "way"),
    [
        (lambda x: -((x - 3) ** 2) / 8 - 1e5, {"log": True}, stats.norm(3, 2), "lanes"),
        (lambda x: math.exp(-((x - 1e6) ** 2) / 2), {}, stats.norm(1e6), "lanes"),
        (lambda x: math.exp(-x) / (1 + math.exp(-x)) ** 2, {}, stats.logistic, "lanes"),
        (lambda x: x * (1 - x) ** 3, {"proposal": stats.uniform}, stats.beta(2, 4), "lanes"),
        (bell, {"support": (5, np.inf)}, stats.truncnorm(5, np.inf), "lanes"),
        (lambda x: x if 0 < x < 2 else 0, {}, stats.powerlaw(2, 0, 2), "compiled"),
        (stats.cauchy(0, 2).pdf, {"proposal": "cauchy"}, stats.cauchy(0, 2), "NumPy"),
        (stats.gamma(0.5), {"proposal": stats.weibull_min(0.5)}, stats.gamma(0.5), "NumPy"),
        (lambda x: special.xlogy(1, x) if x > 1 else 0, {"support": (1, math.e)}, None, "Python"),
    ],
)
def test_densities_of_all_kinds(density, options, exact, way):
    sampler = AcceptReject(density, **options)
    assert sampler.density.way == way
    assert_follow(sampler.rvs(50_000, 1), exact.cdf if exact else lambda x: x * np.log(x) - x + 1)


def test_a_spike_at_a_number_in_the_code_is_found():
    sampler = AcceptReject(lambda x: bell(x) + 1000 * bell((x - 1.2345678) / 1e-8), "laplace")
    assert sampler.bound == pytest.approx(2 * math.exp(1.2345678) * (1000 + bell(1.2345678)))


def assert_the_step_has_its_share(draws):
    mass = 50 * 1e-5 / math.sqrt(2)
    share = (mass + bell(math.sqrt(2)) * mass / 50) / (mass + math.sqrt(2 * math.pi))
    inside = int(((draws > 0) & (np.abs(draws**2 - 2) < 1e-5)).sum())
    assert stats.binomtest(inside, len(draws), share).pvalue > 1e-4


def test_a_bound_that_a_draw_disproves_is_corrected():
    sampler, raised = (
        AcceptReject(hidden_step, "laplace"),
        2 * math.exp(math.sqrt(2)) * (50 + 1 / math.e),
    )
    assert sampler.bound == pytest.approx(2 * math.exp(0.5))
    assert_the_step_has_its_share(sampler.rvs(1_000_000, 1))
    assert sampler.bound == pytest.approx(raised, rel=1e-5)

    options = QUIET | {"draws": 1_000_000, "proposal": "laplace"}
    run = ptmpi.reject(hidden_step, out="whole", threads=1, **options)
    assert "disproved" in run.warnings[0]
    assert (run.bound, len(run.draws)) == (pytest.approx(raised, rel=1e-5), 1_000_000)
    assert_the_step_has_its_share(run.draws)
    stopped = ptmpi.reject(hidden_step, out="parts", max_time=1e-9, threads=2, **options)
    assert stopped.status == "stopped"
    ptmpi.resume("parts", hidden_step, progress=False)
    assert_same_run("parts", "whole")


def test_a_proposal_whose_rvs_contradicts_its_pdf_is_inverted():
    class WrongSampler(stats.rv_continuous):
        _pdf, _cdf, _ppf = stats.laplace._pdf, stats.laplace._cdf, stats.laplace._ppf

        def _rvs(self, size=None, random_state=None):
            return random_state.laplace(0, 2, size)

    run = ptmpi.reject(bell, 10_000, WrongSampler()(), **QUIET)
    assert run.warnings == []
    assert_follow(run.draws, stats.norm.cdf)
    with pytest.raises(ptmpi.InputError, match=r"\(density, proposal\)"):
        ptmpi.resume(run.path, bell, steps=2)
    longer = ptmpi.resume(run.path, (bell, WrongSampler()()), steps=2, progress=False)
    assert (longer.draws[:10_000] == run.draws).all() and len(longer.draws) == 20_000


@pytest.mark.parametrize(
    ("density", "options", "message"),
    [
        (stats.cauchy(), {"proposal": "norm"}, "no finite bound.*tail is heavier"),
        (stats.cauchy(), {"proposal": "t(1.1)"}, "tail is heavier"),
        (stats.cauchy(), {"proposal": "laplace", "best_scale": True}, "tail is heavier"),
        (bell, {"proposal": "norm(0, 0.9999)"}, "tail is heavier"),
        (stats.gamma(2), {"proposal": "expon"}, "right tail"),
        (stats.beta(0.95, 1), {}, "without limit towards x = 0"),
        (stats.expon(), {"proposal": "gamma(2, 0, 2)"}, "without limit towards x = 0"),
        (bell, {"proposal": "expon"}, "only draws from 0 to inf.*--support=0,inf"),
        (bell, {"proposal": "laplace(40)"}, "fewer than one proposal"),
        (bell, {"proposal": "laplace", "bound": 3}, "--bound 3 is too low"),
        (bell, {"normalised": True}, "a mass of 2.507"),
        (np.abs, {}, "no finite integral"),
        (np.zeros_like, {}, "--look-at"),
        (np.cos, {"support": (-3, 3)}, "negative, infinite or undefined"),
        (math.atan2, {}, "function of one number"),
        (str, {}, "not one real number"),
        (3, {}, "not a density"),
        ("normel", {}, "Did you mean normal"),
        ("normal", {"proposal": "laplce"}, "Did you mean laplace"),
        ("normal", {"proposal": "t"}, r"t\(df, loc=0, scale=1\)"),
        ("normal", {"proposal": "norm(exit())"}, "cannot read the proposal"),
        ("normal", {"proposal": stats.norm(0, -1)}, "valid arguments"),
        ("normal", {"proposal": stats.poisson(1)}, "not a frozen continuous"),
        ("normal", {"support": (1, 0)}, "--support must be"),
        ("normal", {"draws": 0}, "--draws must be"),
        ("normal", {"steps": 10}, "--draws sets its length"),
    ],
)
def test_refusals(density, options, message):
    with pytest.raises(ptmpi.InputError, match=message):
        ptmpi.reject(density, **options)
    assert not list(Path().iterdir())


def test_ranks_change_no_bit_and_refuse_as_one():
    done = cli("reject", "normal", "--draws=7e5", "--seed=1", "--out=ranks", "--json", ranks=2)
    alone = ptmpi.reject("normal", 700_000, out="alone", **QUIET)
    assert json.loads(done.stdout)["acceptance"] == alone.acceptance
    assert_same_run("ranks", "alone")
    assert_refused(cli("reject", "normal", "--proposal=norm(0,0.5)", ranks=2), "no finite bound")


@pytest.mark.parametrize("apart", [100, 1000])
def test_a_distant_mode_is_no_heavy_tail(apart):
    sampler = AcceptReject(lambda x: math.exp(-x * x / 2) + math.exp(-((x - apart) ** 2) / 2))
    assert_follow(
        sampler.rvs(5000, 1), lambda x: (stats.norm.cdf(x) + stats.norm.cdf(x - apart)) / 2
    )


def test_a_steep_pole_is_drawn_at_zero_and_refused_where_doubles_are_sparse():
    assert_follow(
        AcceptReject(stats.gamma(0.2), "gamma(.1,0,2)").rvs(20_000, 1), stats.gamma(0.2).cdf
    )
    with pytest.raises(ptmpi.InputError, match="too near x = 1"):
        AcceptReject(stats.beta(2, 0.1), "beta(1,.1)")
