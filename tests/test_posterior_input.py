"""Likelihoods, priors and model files that are wrong."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import assert_refused, cli, contents

import ptmpi
from ptmpi.engine.block import new_replicas
from ptmpi.engine.settings import Options, choose_settings

PRIOR = {"a": stats.norm(), "b": stats.uniform(0, 1)}
TABLE = np.zeros(3)


def raising(x):
    if x[0] > 3:
        raise ValueError("too large")
    return 0.0


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("log_likelihood", "fault"),
    [
        (raising, "raised ValueError: too large"),
        (lambda x: np.nan if x[0] > 3 else 0.0, "returned nan"),
        (lambda x: np.inf if x[0] > 3 else 0.0, "returned inf"),
        (lambda x: TABLE[max(int(x[0]), 0)], "raised IndexError"),
        (lambda x: x[2] if x[0] > 3 else 0.0, "raised IndexError"),
        (lambda x: math.sqrt(3 - x[0]), "raised ValueError"),
    ],
)
def test_a_fault_stops_the_run_with_the_values_that_caused_it(log_likelihood, fault, compile):
    model = ptmpi.Posterior(log_likelihood, PRIOR, compile=compile)
    with pytest.raises(ptmpi.InputError, match=fault) as error:
        ptmpi.sample(model, seed=1, progress=False)
    assert model.compiled == compile
    assert float(re.search(r"at a=(\S+), b=", str(error.value))[1]) > 3


@pytest.mark.parametrize(
    ("log_likelihood", "words"),
    [
        (lambda x: -(x**2), r"array of shape \(2,\)"),
        (lambda x: None, "returned None"),
        (lambda x, data: 0.0, r"function of \(x\)"),
        (lambda x: -np.inf, "no starting point"),
    ],
)
def test_a_useless_likelihood_is_refused_before_a_store_is_made(log_likelihood, words):
    with pytest.raises(ptmpi.InputError, match=words):
        ptmpi.sample(ptmpi.Posterior(log_likelihood, PRIOR), progress=False)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("compile", [True, False])
def test_the_likelihood_is_never_called_outside_the_prior(compile):
    def log_likelihood(x):
        assert 0 < x[0] < 1 and x[1] > 0 and x[2] in (0, 1, 2) and x[3] > 0
        return 30 * (x[0] - x[1] + x[2] - x[3])

    prior = {
        "p": stats.beta(0.2, 0.2),
        "s": stats.gamma(0.1),
        "k": stats.randint(0, 3),
        "w": stats.weibull_min(2),
    }
    run = ptmpi.sample(
        ptmpi.Posterior(log_likelihood, prior, compile=compile), steps=600, seed=1, progress=False
    )
    assert run.summary["k"]["mean"] == 2


@pytest.mark.parametrize("floor", [-5.0, -1e300])
def test_a_peak_that_is_never_found_is_warned_of(floor):
    model = ptmpi.Posterior(lambda x, low: 0.0 if abs(x[0]) < 1e-12 else low, PRIOR, floor)
    run = ptmpi.sample(model, seed=1, steps=600, progress=False)
    assert "the same wherever it was tried" in run.warnings[-1]


def test_a_small_region_of_finite_likelihood_is_found():
    model = ptmpi.Posterior(lambda x: 0.0 if x[0] < 0.002 else -np.inf, {"x": stats.uniform(0, 1)})
    run = ptmpi.sample(model, seed=1, progress=False)
    assert abs(run.log_evidence - math.log(0.002)) < 3 * run.log_evidence_error
    assert abs(run.summary["x"]["mean"] - 0.001) < 3 * run.summary["x"]["mcse"]


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        ({"a": stats.uniform(0, np.inf)}, "prior of a is improper"),
        ({"a": stats.norm(0, -1)}, "prior of a is improper"),
        ({"a": stats.norm(0, [1, np.nan])}, "prior of a is improper"),
        ({"a": stats.gamma}, "frozen SciPy"),
        ({"a": stats.norm}, "frozen SciPy"),
        ({"a": (0, 1)}, "frozen SciPy"),
        ({"a": stats.norm(np.zeros(10**6))}, "1 to 300"),
        ({"a[0]": stats.norm(), "a": stats.norm([0, 0])}, "2 parameters have the label a"),
        ({"a": stats.norm(np.ma.masked_values([0, -9], -9))}, "prior of a has masked"),
        ({}, "must be a dict"),
    ],
)
def test_a_bad_prior_is_named(prior, words):
    with pytest.raises(ptmpi.InputError, match=words):
        ptmpi.sample(ptmpi.Posterior(lambda x: 0.0, prior))


MODEL = """
import numpy as np, ptmpi
from scipy import stats
model = ptmpi.Posterior(lambda x, y: {value}, {{"mu": stats.norm()}}, np.loadtxt("y.txt"))
"""


def write_model(value="-((y - x[0]) ** 2).sum()", data="1 2"):
    Path("m.py").write_text(MODEL.format(value=value))
    Path("y.txt").write_text(data)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("m.py:modle", "Did you mean model"),
        ("m.py", "There is: model"),
        ("m.py:np", "not a model"),
        ("gone.py:model", "cannot read"),
        ("egbox", "Did you mean eggbox"),
        ("broken.py:model", "broken.py, line 2: NameError"),
    ],
)
def test_a_model_that_is_not_there(source, words):
    write_model()
    Path("broken.py").write_text("x = 1\nmodel = y")
    with pytest.raises(ptmpi.InputError, match=words):
        ptmpi.sample(source)


def test_a_fault_on_many_ranks_is_reported_once():
    write_model("np.nan if x[0] > 3.5 else 0.0")
    assert_refused(cli("sample", "m.py:model", "--seed=1", ranks=3), "at mu=", "returned nan")


def test_resume_refuses_a_changed_file_or_changed_data_and_show_runs_neither():
    write_model()
    ptmpi.sample("m.py:model", out="run", max_time=1e-9, progress=False)
    before = contents("run")
    for change in ({"value": "-((y - x[0]) ** 2).sum() + 0"}, {"data": "1 2.001"}):
        write_model(**change)
        with pytest.raises(ptmpi.InputError, match="has changed"):
            ptmpi.resume("run")
    Path("m.py").write_text("open('ran', 'w')")
    assert cli("show", "run").returncode == 0
    assert not Path("ran").exists()
    assert contents("run") == before
    write_model()
    assert cli("resume", "run").returncode == 0


CALLS, LARGEST = [0], np.array([5.0])


def test_resume_sees_changes_that_leave_most_values_alone_but_not_a_counter():
    def log_likelihood(x, y):
        CALLS[0] += 1
        return -np.log(x[0]) if x[0] >= max(y.max(), LARGEST[0]) else -np.inf

    def model(y):
        return ptmpi.Posterior(log_likelihood, {"top": stats.uniform(0, 100)}, np.array(y))

    ptmpi.sample(model([1, 5]), out="run", steps=50, max_time=1e-9, progress=False)
    for y, LARGEST[0] in (([1, 6], 5), ([1, 5], 6)):
        with pytest.raises(ptmpi.InputError, match="has changed"):
            ptmpi.resume("run", model(y))
    LARGEST[0] = 5
    assert ptmpi.resume("run", model([1, 5]), progress=False).status == "finished"


def test_a_slow_compiled_likelihood_is_announced(caplog):
    model = ptmpi.Posterior(
        lambda x, y: np.sin(y * x[0]).mean(), {"a": stats.norm()}, np.ones(10**6)
    )
    ptmpi.sample(model, steps=2, rungs=2, ladders=1, progress=False)
    assert model.compiled
    assert "called up to 4 times" in caplog.text


def test_a_parameter_may_be_called_beta():
    model = ptmpi.Posterior(lambda x: -(x[0] ** 2), {"beta": stats.norm(), "rung": stats.norm()})
    run = ptmpi.sample(model, steps=300, progress=False)
    tree = run.to_datatree()
    np.testing.assert_array_equal(tree["posterior"]["beta"], tree["chains"]["beta_"][-1])
    assert tree["chains"]["beta"][-1] == 1
    assert ptmpi.plot(run).exists()
    assert ptmpi.resume(run.path, model, steps=400, progress=False).status == "finished"


def test_the_likelihood_is_spared_absurd_leaps():
    model = ptmpi.Posterior(lambda x: 0.0 if abs(x[0]) < 1e100 else np.nan, {"x": stats.cauchy()})
    model.prepare()
    memory = model.first_memory(choose_settings(Options(betas=[1.0]), model.plan, None))
    memory["spreads"] *= 100  # in the unbounded coordinate, where x is about exp(u)
    replicas = new_replicas(model, (0, 0), 0, np.zeros(64, int), memory)
    replicas.beta[:] = 1
    model.start(replicas)
    model.explore(replicas, 500)
    assert np.abs(replicas.state[:, 0]).max() < 1e6
