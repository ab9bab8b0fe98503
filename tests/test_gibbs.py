"""Gibbs samplers against exact answers, and what they say about bad input."""

import math
import re
import runpy

import numba
import numpy as np
import pytest
from scipy import special, stats
from support import TESTS, assert_refused, assert_same_run, cli, flags

import ptmpi
from ptmpi.apps.bayes.targets import TARGETS
from ptmpi.kernels.generator import Dice, generator_at
from ptmpi.testing import check_kernel

NORMALISER, MEAN, PRODUCT = 0.596347362323, 0.676875028179, 0.323124971821
START = {"x": stats.expon(), "y": stats.expon()}


def sample(model, **options):
    return ptmpi.sample(model, progress=False, **({"seed": 1} | options))


def draw_x(x, rng, beta):
    return rng.exponential(1 / (1 + beta * x[1]))


def draw_y(x, rng, beta):
    return rng.exponential(1 / (1 + beta * x[0]))


def log_prior(x):
    return -x[0] - x[1] if min(x[0], x[1]) > 0 else -math.inf


def coupled(conditionals, **keywords):
    return ptmpi.Gibbs(conditionals, START, log_likelihood=lambda x: -x[0] * x[1], **keywords)


def exact_draws(beta):
    def draws(generator, count):
        points = generator.exponential(size=(3 * count, 2))
        return points[generator.random(3 * count) < np.exp(-beta * points.prod(axis=1))][:count]

    return draws


def assert_near(run, name, mean):
    assert abs(run.summary[name]["mean"] - mean) < 4 * run.summary[name]["mcse"]


def test_coupled_exponentials():
    run = sample("coupled-exponentials")
    assert run.compiled and not run.warnings
    for name in "xy":
        assert_near(run, name, MEAN)
    assert abs(run.log_evidence - math.log(NORMALISER)) < 4 * run.log_evidence_error < 0.02
    draws = run.to_datatree()["posterior"]
    products = (draws["x"] * draws["y"]).mean("draw").values
    assert abs(products.mean() - PRODUCT) < 4 * stats.sem(products)


def test_a_block_with_metropolis_steps_for_a_whole_number():
    example = runpy.run_path(TESTS.parent / "examples" / "change_point.py")
    counts = example["COUNTS"]
    years = np.arange(1, len(counts))
    before = np.cumsum(counts)[:-1]
    shapes = 1 + np.array([before, counts.sum() - before])
    rates = 1 + np.array([years, len(counts) - years])
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0)
    evidence = special.logsumexp(logs) - math.log(len(years)) - special.gammaln(counts + 1).sum()
    run = sample(example["model"])
    assert run.compiled and not run.warnings
    for name, values in zip(["early", "late", "year"], [*shapes / rates, years], strict=True):
        assert_near(run, name, special.softmax(logs) @ values)
    assert abs(run.log_evidence - evidence) < 4 * run.log_evidence_error


def test_a_vector_of_latent_means():
    """y ~ N(theta, 1), theta ~ N(mu, 1), and a flat prior on mu."""
    y = np.array([0.3, 2.5, -1.0, 4.2])
    conditionals = {
        "theta": lambda x, rng, data: rng.normal((data["y"] + x[0]) / 2, math.sqrt(0.5)),
        "mu": lambda x, rng, data: rng.normal(x[1:].mean(), 0.5),
    }
    run = sample(ptmpi.Gibbs(conditionals, {"mu": stats.norm(), "theta": np.zeros(4)}, {"y": y}))
    assert run.compiled and not run.warnings
    assert_near(run, "mu", y.mean())
    assert_near(run, "theta[3]", (y[3] + y.mean()) / 2)


def test_with_no_tempering_and_no_density(caplog):
    def draw_x(x, rng):
        return stats.expon.ppf(rng.random()) / (1 + x[1])

    conditionals = {"x": draw_x, "y": lambda x, rng: rng.exponential(1 / (1 + x[0]))}
    model = ptmpi.Gibbs(conditionals, {"x": 5, "y": 5})
    run = sample(model, steps=400, ladders=8)
    assert "runs as Python" in caplog.text
    assert (run.run["rungs"], run.log_evidence, run.compiled) == (1, None, False)
    assert not any("evidence" in warning for warning in run.warnings)
    assert_near(run, "x", MEAN)
    assert ptmpi.plot(run).stat().st_size > 10_000
    with pytest.raises(ptmpi.InputError, match="cannot be tempered"):
        sample(model, rungs=4)


def test_tempering_crosses_what_conditionals_cannot():
    """Two signs that must agree, and a field that makes +1 three times as likely."""

    def sign(other, rng, beta):
        return 1 if rng.random() < special.expit(beta * (40 * other + math.log(3) / 2)) else -1

    model = ptmpi.Gibbs(
        {
            "a": lambda x, rng, beta: sign(x[1], rng, beta),
            "b": lambda x, rng, beta: sign(x[0], rng, beta),
        },
        dict.fromkeys("ab", stats.norm()),
        log_likelihood=lambda x: 20 * x[0] * x[1] + (x[0] + x[1]) * math.log(3) / 4,
        compile=False,
    )
    run = sample(model, steps=800, rungs=4)
    assert_near(run, "a", 0.5)
    assert run.summary["a"]["mcse"] < 0.04
    assert "not mixed" in sample(model, steps=400, rungs=1).warnings[0]


def test_step_sizes_find_any_scale():
    scales = np.array([1e-5, 1e4])
    model = ptmpi.Gibbs(
        {}, {"x": [0, 0]}, scales, log_prior=lambda x, s: -sum((x / s) ** 2) / 2, compile=False
    )
    run = sample(model, steps=2000, burn_in=1500, ladders=4, exchange_every=20)
    assert [row["sd"] for row in run.summary.values()] == pytest.approx(scales, rel=0.2)


@pytest.mark.parametrize("beta", [0.3, 1.0])
def test_the_kernel_keeps_exact_draws(beta):
    check_kernel(TARGETS["coupled-exponentials"](), exact_draws(beta), beta)
    mixed = coupled({"x": draw_x}, log_prior=log_prior, compile=False)
    check_kernel(mixed, exact_draws(beta), beta, steps=5, draws=3000)


def test_a_wrong_conditional_is_caught():
    ignores_beta = coupled(
        {"x": draw_x, "y": lambda x, rng, beta: draw_y(x, rng, 1)}, compile=False
    )
    with pytest.raises(AssertionError, match="does not keep its distribution"):
        check_kernel(ignores_beta, exact_draws(0.3), 0.3, steps=2, draws=3000)


def test_stale_energies_are_caught_beside_infinite_ones():
    class Stale(ptmpi.Gibbs):
        def explore(self, replicas, steps):
            super().explore(replicas, steps)
            replicas.energy[:] += steps

    model = Stale(
        {"x": lambda x, rng, beta: rng.normal()},
        {"x": 1.0},
        log_likelihood=lambda x: 0.0 if x[0] > 0 else -math.inf,
        compile=False,
    )
    with pytest.raises(AssertionError, match="energies that are not those of the states"):
        check_kernel(model, lambda rng, count: rng.normal(size=count), 0.0, steps=1, draws=100)


def test_the_same_bits_on_threads_on_ranks_and_after_a_resume():
    model = f"{TESTS.parent}/examples/change_point.py:model"
    options = {"seed": 3, "ladders": 5, "burn_in": 100, "thin": 4}
    sample(model, out="one.zarr", steps=400, threads=1, **options)
    sample(model, out="parts.zarr", steps=203, threads=3, **options)
    done = cli("resume", "parts.zarr", *flags({"steps": 400}), ranks=2)
    assert done.returncode == 0, done.stderr
    assert_same_run("parts.zarr", "one.zarr")


def test_changed_code_does_not_resume():
    sample(coupled({"x": draw_x, "y": draw_y}, compile=False), out="a.zarr", steps=20)
    with pytest.raises(ptmpi.InputError, match="has changed"):
        ptmpi.resume("a.zarr", coupled({"x": draw_x, "y": draw_x}, compile=False), steps=40)


def test_the_generator_follows_its_words():
    dice, words = Dice.new(), np.arange(1, 5, dtype=np.uint64)
    dice.generator.integers(10, dtype=np.uint32)
    dice.words[:] = [*words, 0]
    state = dice.generator.bit_generator.state
    assert (state["state"]["state"].tolist(), state["has_uint32"]) == (words.tolist(), 0)


def test_compiled_draws_are_those_of_numpy_and_check_their_arguments():
    def drawing(wrap):
        def draws(generator, v):
            rng = wrap(generator)
            return (
                rng.uniform(high=v[1]) + rng.normal(v[0], scale=2.0),
                rng.gamma(v[0], 2.0) + rng.chisquare(3.0),
                float(rng.choice(3, p=rng.dirichlet(v))),
            )

        return draws

    compiled, draws = numba.njit(drawing(generator_at)), drawing(lambda generator: generator)
    first, second, v = Dice.new(), Dice.new(), np.array([0.5, 2, 30])
    for _ in range(200):
        assert compiled(first.addresses, v) == pytest.approx(draws(second.generator, v), rel=1e-9)
    for shape in (-1, np.nan):
        with pytest.raises(ValueError, match="out of its range"):
            compiled(first.addresses, np.array([shape, 2, 30]))


def test_a_rare_failure_in_compiled_code_is_explained(tmp_path):
    (tmp_path / "rare.py").write_text(
        "import ptmpi\n"
        "model = ptmpi.Gibbs({'mu': lambda x, rng: rng.normal(0, 1 if x[0] < 3 else -1)}, {'mu': 0})"
    )
    done = cli("sample", "rare.py:model", "--seed=1")
    assert_refused(done, "at mu=3.", "the conditional of mu raised ValueError: scale < 0")
    assert "as Python" not in done.stderr


@pytest.mark.parametrize(
    ("conditionals", "start", "keywords", "words"),
    [
        ({"z": draw_x}, START, {}, "conditional for 'z', but no start"),
        ({"x": draw_x}, START, {}, "y has no conditional"),
        ([draw_x], START, {}, "must be a dict"),
        ({"x": draw_x}, {"x": np.nan}, {}, "the start of x"),
        ({"x": draw_x}, {"x": np.zeros(10_001)}, {}, "10,000 parameters"),
        ({"x": lambda x: 1}, {"x": 0}, {}, "(x, rng), or of (x, rng, beta)"),
        ({"x": lambda x, rng, beta: 1}, {"x": 0}, {"data": [1]}, "(x, rng, beta, data)"),
        ({"x": lambda x, rng: None}, {"x": 0}, {}, "returned None"),
        ({"x": lambda x, rng: (1, 2)}, {"x": 0}, {}, "returned 2 numbers for 1"),
        ({"x": lambda x, rng: np.nan}, {"x": 0}, {}, "returned nan"),
        (
            {"x": lambda x, rng: x[1]},
            {"x": 0},
            {},
            "at x=0.0 the conditional of x raised IndexError",
        ),
        ({"x": lambda x, rng: np.random.normal()}, {"x": 0}, {}, "from `rng` alone"),
        ({}, {"x": -1, "y": 1}, {"log_prior": log_prior}, "zero at the start"),
        ({}, {"x": 1}, {"log_prior": lambda x: np.nan}, "log_prior returned NaN"),
    ],
)
def test_bad_models(conditionals, start, keywords, words):
    with pytest.raises(ptmpi.InputError, match=re.escape(words)):
        sample(ptmpi.Gibbs(conditionals, start, **keywords))


def test_a_count_that_takes_continuous_steps_is_reported_as_stuck():
    model = ptmpi.Gibbs({}, {"k": 3}, log_prior=lambda x: -math.inf if x[0] % 1 else -abs(x[0]))
    assert "k never moved" in ptmpi.sample(model, steps=400, progress=False).warnings[0]


def test_a_sparse_dirichlet_compiles_and_has_its_mean():
    model = ptmpi.Gibbs(
        {"w": lambda x, rng: rng.dirichlet(np.array([0.001, 0.003]))}, {"w": [0.5, 0.5]}
    )
    run = ptmpi.sample(model, steps=400, seed=1, progress=False)
    assert run.compiled
    assert abs(run.summary["w[0]"]["mean"] - 0.25) < 4 * run.summary["w[0]"]["mcse"]
    assert np.loadtxt(ptmpi.export(run, draws=True), delimiter=",", skiprows=1).sum(
        axis=1
    ) == pytest.approx(1)


def test_draws_that_round_to_no_likelihood_leave_no_evidence():
    model = ptmpi.Gibbs(
        {"p": lambda x, rng, beta: rng.beta(0.01 + 99 * beta, 0.01 + beta)},
        {"p": 0.5},
        log_likelihood=lambda x: 99 * np.log(x[0]) + np.log1p(-x[0]),
    )
    run = ptmpi.sample(model, seed=1, progress=False)
    assert run.log_evidence is None
    assert "no evidence" in run.warnings[-1] and "no evidence" in str(run)
    assert abs(run.summary["p"]["mean"] - 99.01 / 100.02) < 4 * run.summary["p"]["mcse"]
