"""Posteriors against exact answers. Tolerances are in the runs' own standard errors."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
from kills import campaign
from matplotlib import image
from posterior_tools import assert_exact, draws
from scipy import integrate, stats
from support import TESTS, assert_same_run, cli, flags, python_command, z_score

import ptmpi
from ptmpi.apps.bayes import moves, tuning
from ptmpi.apps.bayes.mixture_fit import Fit
from ptmpi.apps.bayes.stretches import Stretch, stacked_stretches
from ptmpi.apps.bayes.targets import TARGETS
from ptmpi.engine.settings import Options, choose_settings
from ptmpi.testing import check_kernel

EXAMPLES = TESTS.parent / "examples"
QUIET = {"seed": 1, "progress": False}


@pytest.mark.parametrize(
    ("name", "log_evidence", "means"),
    [
        ("normal", -2.26551, {"mu": 1}),
        ("poisson", -2.07944, {"rate": 2.5}),
        ("step", -0.69315, {"x": 0.25}),
    ],
)
def test_simple_targets(name, log_evidence, means):
    assert_exact(ptmpi.sample(name, **QUIET), log_evidence, **means)


def test_the_mixture_has_its_weights():
    run = ptmpi.sample("mixture", **QUIET)
    assert_exact(run, -29.95732, **{"x[0]": 1.6, "x[9]": 1.6})
    assert abs(z_score((draws(run, "x").sum(axis=2) > 0).mean(axis=1), 0.7)) < 3
    assert run.summary["x[3]"]["sd"] == pytest.approx(3.8, abs=0.05)
    assert run.run["rungs"] == pytest.approx(2 * run.swaps["barrier"] + 1, abs=2.5)


def test_the_egg_box_has_its_corner_modes():
    run = ptmpi.sample("eggbox", **QUIET)
    assert_exact(run, 235.85594, x=5 * np.pi, y=5 * np.pi)
    in_corner = (draws(run, "x") < np.pi) & (draws(run, "y") < np.pi)
    assert abs(z_score(in_corner.mean(axis=1), 0.02)) < 3


def test_the_funnel_has_its_neck():
    run = ptmpi.sample("funnel", **QUIET)
    assert_exact(run, 0, v=0)
    assert abs(z_score((draws(run, "v") < -5).mean(axis=1), 0.04779)) < 3


def test_a_badly_scaled_correlated_target_far_from_a_vague_prior():
    scales = np.array([1e-6, 1, 1e4, 1e-2])
    covariance = (0.999 + 0.001 * np.eye(4)) * np.outer(scales, scales)
    centre, precision = np.array([3.0, -500, 2e4, 7]), np.linalg.inv(covariance)
    prior = stats.norm(0, np.array([10, 1e3, 1e6, 1e5]))
    model = ptmpi.Posterior(
        lambda x: -((x - centre) * precision * (x - centre)[:, None]).sum() / 2, {"x": prior}
    )
    marginal = stats.multivariate_normal(
        np.zeros(4), covariance / np.outer(prior.std(), prior.std()) + np.eye(4)
    )
    exact = marginal.logpdf(centre / prior.std()) - np.log(prior.std()).sum()
    exact += np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    run = ptmpi.sample(model, **QUIET)
    assert_exact(run, exact)
    assert run.summary["x[0]"]["sd"] == pytest.approx(1e-6, rel=0.02)


def test_the_errors_have_the_right_size():
    runs = [
        ptmpi.sample("poisson", seed=seed, steps=600, ladders=8, progress=False)
        for seed in range(40)
    ]
    evidence = [(run.log_evidence + 2.07944) / run.log_evidence_error for run in runs]
    means = [(run.summary["rate"]["mean"] - 2.5) / run.summary["rate"]["mcse"] for run in runs]
    for scores in (evidence, means):  # the root mean square of 40 scores has an error of 0.11
        assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.45


class WithoutRatios(ptmpi.Posterior):
    """Treats every move as symmetric."""

    def _move_in_python(self, mover, state, beta, streams, proposal, log_ratio):
        moves.posterior_move(mover, state, beta, streams, proposal, log_ratio)
        log_ratio[:] = proposal[:, -1] - state[:, -1]


def check_moves(kind, beta):
    """On a deliberately poor mixture, stretch and table, for which every move must still be exact."""
    model = kind(
        lambda x: -(x[0] ** 2 + 3 * x[1] ** 2 + x[2] ** 2) / 2, {"x": stats.norm(np.zeros(3))}
    )
    model.prepare()
    model.prior.foreign = [(slice(0, 1), lambda x: 0 * x[:, 0])] * (kind is WithoutRatios)
    tables = model.prior.tables
    tables.quantiles[:] = np.sinh(tables.quantiles / 2) * 2 + 0.3
    tables.log_slopes[:] = np.log(np.diff(tables.quantiles))
    generator = np.random.default_rng(0)
    factors = (
        np.tril(generator.normal(0, 0.2, (3, 3, 3)), -1)
        + np.eye(3) * np.array([0.3, 0.6, 1])[:, None, None]
    )
    axes = np.array([[0, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]])
    memory = model.first_memory(choose_settings(Options(betas=[1.0], burn_in=0), model.plan, None))
    memory |= tuning.stacked(
        [Fit(np.array([0.2, 0.5, 0.3]), generator.normal(0, 0.5, (3, 3)), factors)]
    )
    memory |= stacked_stretches(
        [[Stretch(0, np.array([0, 0.2, -0.1]), np.array([0, 0.5, -0.2]), axes, axes.T)]], 3
    )

    def exact(generator, count):
        u = generator.normal(size=(count, 3)) / np.sqrt(1 + beta * np.array([1, 3, 1]))
        return np.c_[u, u, np.zeros(count)]

    check_kernel(model, exact, beta, memory=memory, draws=100_000)


@pytest.mark.parametrize("beta", [0.0, 0.4, 1.0])
def test_every_move_keeps_exact_draws_exact(beta):
    check_moves(ptmpi.Posterior, beta)


@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_moves_without_their_hastings_ratios_are_caught(beta):
    with pytest.raises(AssertionError, match="does not keep its distribution"):
        check_moves(WithoutRatios, beta)


def test_the_evidence_counts_a_mode_that_the_prior_never_visits():
    model = ptmpi.Posterior(lambda x: np.log(1e6) * x[0], {"rare": stats.bernoulli(1e-6)})
    assert_exact(ptmpi.sample(model, **QUIET), np.log(2), rare=0.5)


def test_an_integer_parameter():
    def log_likelihood(x):  # 4 heads from an unknown number of tosses
        n = x[0]
        return np.log(n * (n - 1) * (n - 2) * (n - 3) / 24) - n * np.log(2) if n >= 4 else -np.inf

    run = ptmpi.sample(ptmpi.Posterior(log_likelihood, {"n": stats.poisson(6)}), **QUIET)
    assert_exact(run, stats.poisson(3).logpmf(4), n=7)


def scipy_likelihood(x, data):
    return stats.norm._logpdf(data - x[0]).sum()


def test_a_likelihood_that_cannot_be_compiled_runs_as_python_and_says_so(caplog):
    run = ptmpi.sample(
        ptmpi.Posterior(scipy_likelihood, {"mu": stats.norm()}, np.array([2.0])), **QUIET
    )
    assert_exact(run, -2.26551, mu=1)
    (line,) = caplog.messages
    assert "runs as Python" in line and "test_posterior.py" in line and "called up to" in line
    assert not run.compiled
    assert run.evaluations < 200_000


@pytest.mark.parametrize(
    ("data", "log_likelihood", "compiled"),
    [
        ([1.0, 3.0], lambda x, data: -((x[0] - data[0] - data[1]) ** 2), True),
        (
            {"y": np.array([1.0, 2.0]), "n": 1},
            lambda x, data: -((x[0] - data["y"].sum() - data["n"]) ** 2),
            True,
        ),
        ((np.ones(2), 2), lambda x, data: -((x[0] - data[0].sum() - data[1]) ** 2), True),
        (pd.DataFrame({"y": [1.0, 3.0]}), lambda x, data: -((x[0] - data["y"].sum()) ** 2), True),
        # pandas divides by n - 1 and NumPy by n, so the compiled function would be another.
        (pd.Series([4, np.nan]), lambda x, data: -((x[0] - data.sum()) ** 2), False),
        (pd.Series([0, np.sqrt(8)]), lambda x, data: -((x[0] - data.var()) ** 2), False),
    ],
)
def test_data_of_every_shape(data, log_likelihood, compiled):
    model = ptmpi.Posterior(log_likelihood, {"mu": stats.uniform(-6, 20)}, data)
    run = ptmpi.sample(model, steps=600, **QUIET)
    assert run.compiled == compiled
    assert abs(run.summary["mu"]["mean"] - 4) < 4 * run.summary["mu"]["mcse"]


def test_a_likelihood_that_uses_its_data_as_scratch_space_is_not_given_to_threads():
    def log_likelihood(x, scratch):
        scratch[0] = x[0] - 2
        return -(scratch[0] ** 2) / 2

    model = ptmpi.Posterior(log_likelihood, {"mu": stats.norm()}, np.zeros(1))
    assert not ptmpi.sample(model, steps=50, **QUIET).compiled


def test_changed_data_and_globals_are_never_stale():
    data, shift = np.array([0.0]), np.array([0.0])
    model = ptmpi.Posterior(
        lambda x, data: -50 * (x[0] - data[0] - shift[0]) ** 2, {"mu": stats.norm(0, 10)}, data
    )
    for data[0], shift[0] in [(0, 0), (3, 0), (3, 2)]:
        mean = ptmpi.sample(model, steps=600, **QUIET).summary["mu"]["mean"]
        assert mean == pytest.approx(data[0] + shift[0], abs=0.02)


@pytest.mark.parametrize("compile", [True, False])
def test_an_ode_model_has_the_evidence_of_its_closed_form(compile):
    times, observed = np.array([1.0, 1.5, 1.5, 3]), np.array([1.9, 1.2, 1.1, 0.1])
    flow = ptmpi.Flow(lambda t, u, p: (-p[0] * p[1] * t * u[0],), [(0, 3)], {"rate": 0, "two": 2})
    solution = ptmpi.Solution(flow, times, start=["u0"], start_time=1.0)
    model = ptmpi.Posterior(
        lambda x, solution, data: -((solution[:, 0] - data) ** 2).sum() / 0.02,
        {"rate": stats.uniform(0, 2), "u0": stats.uniform(1, 2)},
        observed,
        solution=solution,
        compile=compile,
    )

    def density(u0, rate):
        return np.exp(-((u0 * np.exp(-rate * (times**2 - 1)) - observed) ** 2).sum() / 0.02) / 4

    evidence = integrate.dblquad(density, 0, 2, 1, 3)[0]
    mean = integrate.dblquad(lambda u0, rate: rate * density(u0, rate), 0, 2, 1, 3)[0] / evidence
    assert_exact(ptmpi.sample(model, **QUIET), np.log(evidence), rate=mean)


def squared_misses(x, solution, data):
    return -0.5 * (((solution[:, 0] - data) / 0.1) ** 2).sum()


@pytest.mark.parametrize("width", [0.25, 0.03])
def test_the_solver_steps_over_no_dose(width):
    def dosed(t, u, p):
        return ((p[0] / p[1] if 5.3 < t < 5.3 + p[1] else 0.0) - 0.1 * u[0],)

    times = np.array([0, 4.0, 8, 12])
    shape = (times > 5.3) * np.exp(-0.1 * (times - 5.3)) * np.expm1(0.1 * width) / (0.1 * width)
    flow = ptmpi.Flow(dosed, [(0, 10)], {"dose": 0, "width": width})
    solution = ptmpi.Solution(flow, times, [0])
    model = ptmpi.Posterior(
        squared_misses, {"dose": stats.uniform(0, 10)}, 3 * shape, solution=solution
    )
    run = ptmpi.sample(model, betas=[1], ladders=16, burn_in=200, steps=500, **QUIET)
    assert abs(run.summary["dose"]["mean"] - 3) < 4 * run.summary["dose"]["mcse"] < 0.05


def test_a_posterior_that_the_solver_cuts_off_says_so():
    decay = ptmpi.Flow(lambda t, u, p: (-p[0] * u[0],), [(0, 10)], {"rate": 1})
    prior, solution = {"rate": stats.loguniform(0.01, 1e6)}, ptmpi.Solution(decay, [0, 4], [5])
    model = ptmpi.Posterior(squared_misses, prior, np.array([5.0, 0]), solution=solution)
    assert "too stiff" in ptmpi.sample(model, rungs=3, steps=100, **QUIET).warnings[-1]


def test_lotka_volterra_recovers_the_rates_it_simulated():
    example = runpy.run_path(str(EXAMPLES / "lotka_volterra.py"))
    years, counts = example["simulate"]()
    pd.DataFrame({"Lynx": counts[:, 1], "Year": years, "Hare": counts[:, 0]}).to_csv(
        "counts.csv", sep=";"
    )
    run = ptmpi.sample(example["model"]("counts.csv"), **QUIET)
    assert run.warnings == []
    for name, rate in example["TRUE_RATES"].items():
        assert abs(run.summary[name]["mean"] - rate) < 3 * run.summary[name]["sd"] < 0.6 * rate


def test_a_model_with_its_own_moves():
    example = runpy.run_path(str(EXAMPLES / "own_moves.py"))
    ptmpi.testing.check_kernel(example["Permutations"](), example["exact_draws"])
    run = ptmpi.sample(example["Permutations"](), **QUIET)
    assert_exact(run, np.log(example["WEIGHTS"].mean()))
    assert (np.sort(draws(run, "state"), axis=2) == np.arange(6)).all()


def test_until_ess_stops_at_the_goal_and_resume_goes_on():
    small, large = (ptmpi.sample("normal", until_ess=goal, **QUIET) for goal in (1000, 300_000))
    assert 1000 < small.summary["mu"]["ess"] < 300_000 < large.summary["mu"]["ess"]
    assert small.run["steps"] < large.run["steps"] < 40_000
    assert ptmpi.resume(small.path, steps=9000, progress=False).run["steps"] == 9000
    assert "not reached" in ptmpi.sample("normal", until_ess=1e7, steps=2000, **QUIET).warnings[0]


def test_a_run_that_has_not_mixed_says_so_first():
    with pytest.warns(UserWarning, match="has not mixed") as caught:
        ptmpi.sample("mixture", steps=150, **QUIET)
    assert "--steps" in str(caught[0].message)
    output = cli("sample", "mixture", "--betas=0,1", "--steps=1500", "--seed=1")
    assert output.stdout.startswith("Warning: This run has not mixed")
    assert "--rungs" in output.stdout.splitlines()[0]
    assert "has not mixed" not in output.stderr


def test_arviz_takes_the_tree_and_agrees():
    arviz = pytest.importorskip("arviz")
    run = ptmpi.sample(f"{EXAMPLES}/two_peaks.py:model", **QUIET)
    assert run.compiled
    tree = run.to_datatree()
    table = arviz.summary(
        arviz.from_datatree(tree) if arviz.__version__ < "1" else tree, round_to=6
    )
    for name, row in run.summary.items():
        assert abs(table.loc[name, "mean"] - row["mean"]) < 4 * table.loc[name, "mcse_mean"]
        assert table.loc[name, "sd"] == pytest.approx(row["sd"], rel=0.1)
    assert image.imread(ptmpi.plot(run))[..., :3].std() > 0.1


@pytest.mark.parametrize("ranks", [2, 3, 13])
def test_ranks_change_no_bit_of_tuning_or_draws(ranks):
    options = {"seed": 2, "steps": 1500, "ladders": 40}
    done = cli("sample", "funnel", *flags(options), "--out=run", "--json", ranks=ranks)
    assert json.loads(done.stdout)["run"]["rungs"] != 12
    assert_same_run("run", ptmpi.sample(TARGETS["funnel"](), progress=False, **options).path)


def test_a_python_likelihood_is_the_same_with_a_rank_for_each_replica(tmp_path):
    (tmp_path / "m.py").write_text(
        "import ptmpi\nfrom scipy import special, stats\n"
        "model = ptmpi.Posterior(lambda x: special.log_ndtr(9 * x[0]), {'x': stats.logistic()})"
    )
    options = {"seed": 2, "steps": 200, "ladders": 2}
    assert (
        cli("sample", "m.py:model", *flags(options), "--out=run", ranks=7).stderr.count("as Python")
        == 1
    )
    assert_same_run("run", ptmpi.sample("m.py:model", progress=False, **options).path)


def test_stopping_at_every_exchange_of_tuning_changes_no_bit():
    options = QUIET | {"steps": 400, "burn_in": 300, "exchange_every": 10}
    run = ptmpi.sample("eggbox", out="run", max_time=1e-9, **options)
    while run.status == "stopped":
        run = ptmpi.resume("run", max_time=1e-9, progress=False)
    assert_same_run("run", ptmpi.sample("eggbox", **options).path)


def test_kills_change_no_bit(tmp_path):
    python_command(ranks=2)
    shutil.copy(EXAMPLES / "two_peaks.py", ".")
    assert campaign(tmp_path, 5, ["sample", "two_peaks.py:model", "--seed=1"])["kills"] == 5
