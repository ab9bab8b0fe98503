"""Compiled user functions are checked against Python wherever a run goes."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_same_run, cli, flags

import ptmpi
from ptmpi.apps.bayes.data import convert_for_numba
from ptmpi.kernels.integrator import Integrator
from ptmpi.kernels.verification import (
    CompiledMismatchError,
    compute_draw_tolerance,
    compute_log_density_tolerance,
    compute_objective_tolerance,
    find_mismatches,
    verify_rhs,
)

SHORT = {"seed": 1, "progress": False, "rungs": 4, "ladders": 8, "steps": 300}
MASKED = np.ma.masked_values([0.9, 1.1, -9.0], -9.0)


def assert_mean(run, name, expected):
    assert abs(run.summary[name]["mean"] - expected) < 4 * run.summary[name]["mcse"]


def compute_sign(count):
    """For a count of 2: 1 in Python, and -1 once compiled, where the integer power is 0."""
    return 4.0 * int(count) ** -1 - 1


@pytest.mark.parametrize(
    ("actual", "expected", "beta", "is_mismatch"),
    [
        (1e9 + 0.01, 1e9, 1, True),
        (1e9 + 1e-5, 1e9, 1, False),
        (1e18 + 1e6, 1e18, 0, False),
        (-np.inf, -np.inf, 1, False),
        (-1e300, -np.inf, 0, True),
        (-np.inf, -3.0, 0, True),
        (np.nan, -3.0, 0, True),
    ],
)
def test_log_density_tolerance(actual, expected, beta, is_mismatch):
    tolerance = compute_log_density_tolerance(expected, beta)
    assert find_mismatches(actual, expected, tolerance) == is_mismatch


def test_offsets_do_not_hide_errors_in_draws_or_objectives():
    for tolerance in (compute_draw_tolerance(1e9, 1e9 + 1), compute_objective_tolerance(1e9, 1.0)):
        assert find_mismatches(1e9 + 0.01, 1e9, tolerance)
        assert not find_mismatches(1e9 + 1e-6, 1e9, tolerance)


@pytest.mark.parametrize(
    "data",
    [
        MASKED,
        {"y": MASKED},
        {"y": [MASKED, MASKED]},
        {"y": [1.0, np.ma.masked]},
        {"y": np.ma.array(np.zeros(2, "f8,f8"), mask=[(0, 1), (0, 0)])},
        (1.0, {"y": np.ma.masked_equal(np.eye(2), 0)}),
        [MASKED, MASKED],
        pd.Series([1, None], dtype="Int64"),
        pd.DataFrame({"y": pd.array([1.0, None], "Float64")}),
    ],
)
def test_no_container_loses_a_mask(data):
    with pytest.raises(TypeError, match="masked"):
        convert_for_numba(data)


def test_a_column_with_nothing_masked_still_compiles():
    assert convert_for_numba({"y": MASKED[:2]})["y"].tolist() == [0.9, 1.1]


def create_masked_model(container):
    observed = MASKED
    functions = {
        "dict": lambda x, data: -50 * ((data["y"] - x[0]) ** 2).sum() if x[0] > 0.5 else -np.inf,
        "global": lambda x, data: -50 * ((MASKED - x[0]) ** 2).sum() if x[0] > 0.5 else -np.inf,
        "closure": lambda x, data: -50 * ((observed - x[0]) ** 2).sum() if x[0] > 0.5 else -np.inf,
    }
    data = {"y": MASKED if container == "dict" else np.zeros(1)}
    return ptmpi.Posterior(functions[container], {"mu": stats.uniform(-10, 12)}, data)


@pytest.mark.parametrize("container", ["dict", "global", "closure"])
def test_masked_values_are_excluded_where_the_probes_have_zero_likelihood(container):
    model = create_masked_model(container)
    run = ptmpi.sample(model, **SHORT | {"steps": 150})
    assert np.isinf(model.likelihood.probed).all()
    assert not run.compiled
    assert_mean(run, "mu", 1.0)


def create_prepared(model):
    model.prepare()
    return model


def test_masked_inputs_outside_the_data_are_refused():
    flow = ptmpi.Flow(lambda t, u, p: (-u[0],), [(0, 1)])
    with pytest.raises(ptmpi.InputError, match="times has masked"):
        ptmpi.Solution(flow, np.ma.masked_values([0, 1, 9], 9), [1])
    with pytest.raises(ptmpi.InputError, match="start of x has masked"):
        ptmpi.Gibbs({"x": lambda x, rng: x}, {"x": MASKED})
    with pytest.raises(ptmpi.InputError, match="returned masked values"):
        ptmpi.sample(ptmpi.Gibbs({"x": lambda x, rng: MASKED}, {"x": np.zeros(3)}))


def test_pandas_semantics_are_kept_where_the_probes_have_zero_likelihood():
    def log_likelihood(x, data):
        return -np.inf if x[0] < 3 else -(x[0] - 3) * data.var()  # 2 in pandas, 1 in NumPy

    model = ptmpi.Posterior(log_likelihood, {"x": stats.uniform(-30, 40)}, pd.Series([1.0, 3.0]))
    assert create_prepared(model).compiled
    run = ptmpi.sample(model, **SHORT)
    assert not run.compiled
    assert_mean(run, "x", 3.5)


OFFSET_MODEL = """
import ptmpi
from scipy import stats

def log_likelihood(x, count):
    sign = 4.0 * int(count) ** -1 - 1  # the integer power is 0 once compiled
    return 1e9 - 0.5 * x[0] ** 2 + sign * x[0]

model = ptmpi.Posterior(log_likelihood, {"mu": stats.norm()}, 2.0)
python_model = ptmpi.Posterior(log_likelihood, {"mu": stats.norm()}, 2.0, compile=False)
"""


def test_a_late_mismatch_repeats_the_run_in_python_on_any_ranks_and_after_a_resume(caplog):
    Path("m.py").write_text(OFFSET_MODEL)
    expected = ptmpi.sample("m.py:python_model", out="expected", **SHORT)
    assert_mean(expected, "mu", 0.5)

    assert not ptmpi.sample("m.py:model", out="direct", **SHORT).compiled
    assert "were deleted" in caplog.text and "when compiled but" in caplog.text
    assert_same_run("direct", "expected")
    assert not list(Path().glob("*.invalid-*"))

    assert ptmpi.sample("m.py:model", out="resumed", max_time=1e-9, **SHORT).compiled
    ptmpi.resume("resumed", progress=False)
    assert_same_run("resumed", "expected")
    assert len(list(Path().glob("resumed.invalid-*"))) == 1

    options = {name: value for name, value in SHORT.items() if name != "progress"}
    done = cli("sample", "m.py:model", "--out=ranks", *flags(options), ranks=3)
    assert done.returncode == 0, done.stderr
    assert_same_run("ranks", "expected")

    for store in ("direct", "expected"):
        ptmpi.resume(store, steps=350, progress=False)
    assert_same_run("direct", "expected")


def test_an_overflow_in_python_alone_is_no_mismatch():
    model = ptmpi.Posterior(lambda x: -1 / (1 + math.exp(500 * x[0])), {"x": stats.norm()})
    run = ptmpi.sample(model, **SHORT | {"ladders": 64})
    assert run.compiled
    assert_mean(run, "x", stats.norm.pdf(0) * 2 * math.tanh(0.5))


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("threshold", [-np.inf, 1.5])
def test_a_random_likelihood_is_refused(compile, threshold):
    def log_likelihood(x, threshold):
        return -2 * (x[0] - 3) ** 2 + (np.random.normal() if x[0] > threshold else 0.0)

    model = ptmpi.Posterior(log_likelihood, {"x": stats.norm()}, threshold, compile=compile)
    with pytest.raises(ptmpi.InputError, match="returned different values"):
        ptmpi.sample(model, **SHORT)


def test_the_checks_are_a_small_fraction_of_the_evaluations(monkeypatch):
    calls = []
    monkeypatch.setattr("ptmpi.apps.bayes.likelihood.verify_value", lambda *_: calls.append(1))
    run = ptmpi.sample("mixture", seed=1, progress=False)
    assert 50 < len(calls) < run.evaluations / 5000


def compute_gaussian_log_density(x, count):
    """A normal about 10 in Python. Compiled, its mean is 9, but only beyond x = 5."""
    return -0.5 * (x[0] - 9.5 - 0.5 * (compute_sign(count) if x[0] > 5 else 1.0)) ** 2


def draw_autoregressive(x, rng, count):
    mean = 9.5 + 0.5 * (compute_sign(count) if x[0] > 5 else 1.0)
    return rng.normal(mean + 0.9 * (x[0] - mean), math.sqrt(0.19))


@pytest.mark.parametrize(
    ("conditionals", "densities"),
    [
        ({"x": draw_autoregressive}, {}),
        ({}, {"log_prior": compute_gaussian_log_density}),
        ({}, {"log_prior": lambda x, count: 0.0, "log_likelihood": compute_gaussian_log_density}),
    ],
    ids=["conditional", "log_prior", "log_likelihood"],
)
def test_each_function_of_a_gibbs_sampler_is_checked_away_from_the_start(conditionals, densities):
    model = ptmpi.Gibbs(conditionals, {"x": -20.0}, 2.0, **densities)
    assert create_prepared(model).python_reason is None
    run = ptmpi.sample(model, **SHORT | {"rungs": 1, "steps": 800})
    assert not run.compiled
    assert_mean(run, "x", 10)


def test_a_gibbs_likelihood_that_is_random_away_from_the_start_is_refused():
    model = ptmpi.Gibbs(
        {"x": lambda x, rng: x[0] + 1},
        {"x": 0.0},
        log_likelihood=lambda x: np.random.normal() if x[0] > 9 else 0.0,
        compile=False,
    )
    with pytest.raises(ptmpi.InputError, match="log_likelihood returned different values"):
        ptmpi.sample(model, **SHORT | {"rungs": 1})


def test_a_right_hand_side_that_differs_late_leaves_no_result():
    def rhs(t, u, p):
        return (-p[0] * u[0] * (compute_sign(p[1]) if t > 1 else 1.0),)

    flow = ptmpi.Flow(rhs, [(0, 10)], {"rate": 1, "count": 2})
    model = ptmpi.Posterior(
        lambda x, solution: -(solution[-1, 0] ** 2),
        {"rate": stats.uniform(0, 1)},
        solution=ptmpi.Solution(flow, [0, 1, 2], [5]),
    )
    with pytest.raises(
        ptmpi.InputError, match=r"right-hand side is .* when compiled but .* rewrite"
    ):
        ptmpi.sample(model, out="run", **SHORT)
    assert not list(Path().iterdir())


def test_rounding_in_a_right_hand_side_is_no_mismatch():
    integrator = Integrator(lambda t, u, p: (np.sin(p[0] * u[0]),), [0.1], [1e-4], 1e-8)

    def round_differently(t, u, p):
        return (np.sin(u[0] / (1 / p[0]) * (1 + 2e-16)),)

    for u in (0.0, 10 * np.pi, 3e14):
        verify_rhs(integrator, round_differently, 0.0, np.array([u]), 1.0)
    with pytest.raises(CompiledMismatchError):
        verify_rhs(integrator, lambda t, u, p: (1.001 * np.sin(0.1 * u[0]),), 0.0, np.ones(1), 1.0)
