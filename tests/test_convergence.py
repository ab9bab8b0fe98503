"""R-hat against ArviZ, and the summary and mixing check of any model."""

import numpy as np
import pytest
from scipy import stats
from support import assert_same_run, python
from toy_models import Bowl, bowl_marginal

import ptmpi
from ptmpi.engine.target_draws import TargetDraws
from ptmpi.tempering.diagnostics import compute_r_hat_noise_limit, compute_rank_r_hat

QUIET = {"seed": 1, "progress": False}
NORMALS = np.random.default_rng(0).normal(size=(501, 4))  # (draw, ladder)


@pytest.fixture(scope="module")
def arviz():
    return pytest.importorskip("arviz")


@pytest.mark.parametrize(
    "draws",
    [
        NORMALS,
        NORMALS[:8],
        NORMALS * [1, 1, 10, 10],
        NORMALS + np.array([0, 0, 0, 1]),
        NORMALS.cumsum(axis=0),
        NORMALS / NORMALS[::-1] + [0, 0, 0, 3],
        np.rint(NORMALS * [1, 1, 1, 2]),
    ],
    ids=["mixed", "short", "scale", "location", "drift", "heavy-tails", "ties"],
)
def test_r_hat_equals_arviz(arviz, draws):
    expected = float(arviz.rhat(draws.T))
    assert compute_rank_r_hat(draws[..., None])[0] == pytest.approx(expected, rel=1e-12)


def test_independent_draws_stay_under_the_noise_limit():
    draws = np.random.default_rng(0).normal(size=(20, 32, 300))
    assert 1.01 < compute_rank_r_hat(draws).max() < compute_r_hat_noise_limit(*draws.shape) < 1.1


def test_ladders_that_differ_only_in_scale_have_not_mixed(arviz):
    model = ptmpi.Gibbs(  # each ladder keeps the scale that is nearer to its start
        {"x": lambda x, rng: rng.normal(0, x[1]), "sd": lambda x, rng: 1.0 if x[1] < 5 else 10.0},
        {"x": 0.0, "sd": stats.uniform(0, 10)},
        compile=False,
    )
    run = ptmpi.sample(model, steps=300, **QUIET)
    expected = float(arviz.rhat(run.to_datatree(), var_names=["x"])["x"])
    assert run.summary["x"]["r_hat"] == pytest.approx(expected, rel=1e-12)
    assert expected > 1.3


class HiddenScales(ptmpi.Model):
    """Independent normal draws, with a standard deviation of 1 or `scale` for each ladder."""

    state_size = 2
    plan = ptmpi.Plan(rungs=1, ladders=16, steps=600)

    def __init__(self, scale):
        self.scale = scale

    def start(self, replicas):
        replicas.state[:, 1] = np.where(replicas.uniform() < 0.5, 1, self.scale)

    def evaluate(self, replicas):
        replicas.energy[:] = 0

    def explore(self, replicas, steps):
        for _ in range(steps):
            replicas.state[:, 0] = replicas.state[:, 1] * replicas.normal()

    def record(self, replicas):
        undefined = np.full(replicas.energy.shape, np.nan)
        return {"x": replicas.state[:, 0], "constant": replicas.energy + 0.1, "nan": undefined}

    def result(self, memory, now):
        return {"answer": 42}


def test_a_subclass_that_has_not_mixed_says_so(arviz):
    with pytest.warns(ptmpi.RunWarning, match=r"has not mixed.*R-hat is 1\.\d+ for x"):
        run = ptmpi.sample(HiddenScales(10), **QUIET)
    expected = float(arviz.rhat(run.to_datatree()["chains"]["x"].values[-1]))
    assert run.summary["x"]["r_hat"] == pytest.approx(expected, rel=1e-12)


def test_a_subclass_gets_a_summary_beside_its_own_result():
    run = ptmpi.sample(HiddenScales(1), **QUIET)
    assert (run.answer, run.warnings) == (42, [])
    assert abs(run.summary["x"]["mean"]) < 4 * run.summary["x"]["mcse"]
    assert abs(run.summary["x"]["sd"] - 1) < 4 / np.sqrt(2 * 16 * 300)
    assert (run.summary["constant"]["mean"], run.summary["constant"]["sd"]) == (0.1, 0)
    assert "r_hat" in str(run)
    assert "No sign of trouble" in ptmpi.report(run).read_text()
    table = np.loadtxt(ptmpi.export(run, draws=True), delimiter=",", skiprows=1)
    assert table[:, 0].mean() == pytest.approx(run.summary["x"]["mean"])


def test_a_subclass_with_a_large_state_is_checked_by_its_energy():
    class Wide(HiddenScales):
        def record(self, replicas):
            return {"field": np.repeat(replicas.state, 200, axis=1)}

    run = ptmpi.sample(Wide(1), steps=100, **QUIET)
    assert list(run.summary) == ["energy"]
    assert ptmpi.plot(run).exists()


class ShortChunks(Bowl):
    plan = ptmpi.Plan(rungs=2, ladders=48, steps=600, exchange_every=3, chunk_draws=37)


def test_the_summary_is_bitwise_identical_across_chunks_ranks_and_resumes():
    run = ptmpi.sample(ShortChunks(), out="expected", burn_in=100, **QUIET)
    assert abs(run.summary["x"]["mean"] - bowl_marginal(1).mean()[0]) < 4 * run.summary["x"]["mcse"]
    ptmpi.sample(ShortChunks(), out="resumed", burn_in=100, steps=333, **QUIET)
    script = (
        "import ptmpi, test_convergence\n"
        "ptmpi.resume('resumed', test_convergence.ShortChunks(), steps=600, progress=False)"
    )
    done = python("-c", script, ranks=3)
    assert done.returncode == 0, done.stderr
    assert_same_run("resumed", "expected")


@pytest.mark.parametrize("chunk_length", [1, 7, 500])
def test_retained_draws_are_evenly_thinned_whatever_the_chunks(chunk_length):
    retained = TargetDraws({"x": []}, ladder_count=2**20, local_ladder_count=1)
    for end in range(1, 301):
        first = (end - 1) // chunk_length * chunk_length
        if end % chunk_length == 0 or end % 100 == 0:
            retained.add_chunk(first, end, {"x": np.arange(first, first + chunk_length)[:, None]})
    assert retained.values["x"].ravel().tolist() == list(range(0, 300, 16))
