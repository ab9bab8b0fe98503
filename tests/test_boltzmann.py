"""Boltzmann machines against sums over all states, written out plainly here."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import image
from scipy import optimize, special, stats
from support import assert_same_run, cli, flags, z_score

import ptmpi
from ptmpi.apps.boltzmann import chains, existence
from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.enumeration import feature_moments
from ptmpi.kernels.streams import seed_streams

QUIET = {"seed": 1, "progress": False, "threads": 1}


def states(size):
    return np.arange(2**size)[:, None] >> np.arange(size) & 1


def features(rows):
    first, second = np.triu_indices(rows.shape[1])
    return rows[:, first] * rows[:, second]


def energies(form, rows):
    return ((rows @ form) * rows).sum(axis=1)


def chances(form):
    return special.softmax(-energies(form, states(len(form))))


def form_of(run):
    return np.array(run.W) + np.diag(run.theta)


def random_form(size, seed=0):
    return np.triu(np.random.default_rng(seed).normal(size=(size, size))) / np.sqrt(size) * 1.5


def rows_from(form, count):
    return np.random.default_rng(0).choice(states(len(form)), count, p=chances(form))


def as_data(rows):
    return Data(np.asarray(rows, np.uint8), [f"x{i + 1}" for i in range(len(rows[0]))])


def assert_follow(rows, expected):
    counts = np.bincount(rows @ (1 << np.arange(rows.shape[1])), minlength=len(expected))
    assert stats.chisquare(counts, len(rows) * expected).pvalue > 1e-4


@pytest.fixture(scope="module")
def six():
    return rows_from(random_form(6), 2000)


@pytest.fixture(scope="module")
def two_modes():
    """Spins that nearly all agree, up in 70% of the rows; too many for a chain to turn them over."""
    generator, size = np.random.default_rng(0), 24
    agreeing = generator.random((20_000, size)) > 0.006
    return agreeing == (generator.random((20_000, 1)) < 0.7)


@pytest.mark.parametrize("size", [1, 3, 4, 7, 17])
def test_moments_are_those_of_a_plain_sum(size):
    form, everything = random_form(size, size), states(size)
    log_total, products = feature_moments(form, 2.0)
    assert log_total == pytest.approx(special.logsumexp(2 - energies(form, everything)), abs=1e-12)
    some = features(everything)[:, ::5].astype(float)
    assert products[::5, ::5] == pytest.approx(some.T @ (some * chances(form)[:, None]), abs=1e-12)


@pytest.mark.parametrize("l2", [0, 0.05])
def test_the_exact_fit_is_the_maximum(six, l2):
    run = ptmpi.boltzmann(six, l2=l2, **QUIET)
    form, everything = form_of(run), states(6)
    slope = chances(form) @ features(everything) - features(six).mean(axis=0)
    assert slope == pytest.approx(l2 * form[np.triu_indices(6)], abs=1e-11)
    assert run.log_likelihood == pytest.approx(
        np.log(chances(form))[six @ 2 ** np.arange(6)].mean()
    )
    spins = 2 * everything - 1
    assert special.softmax(spins @ run.h + energies(np.array(run.J), spins)) == pytest.approx(
        chances(form)
    )
    assert (run.method, run.rows_used, np.tril(run.W).any()) == ("exact", 2000, False)


def test_two_columns_have_a_closed_form():
    run = ptmpi.boltzmann(np.repeat(states(2), [10, 20, 30, 5], axis=0), **QUIET)
    assert run.theta == pytest.approx(np.log([10 / 20, 10 / 30]), abs=1e-10)
    assert run.W[0][1] == pytest.approx(np.log(20 * 30 / (10 * 5)), abs=1e-10)


@pytest.mark.parametrize("options", [{}, {"method": "tempered"}])
def test_draws_follow_the_fit(six, options):
    run = ptmpi.boltzmann(six, draws=20_001, **options, **QUIET)
    assert run.draws.shape == (20_001, 6)
    assert_follow(run.draws, chances(form_of(run)))
    assert (np.loadtxt(ptmpi.export(run, draws=True), delimiter=",", skiprows=1) == run.draws).all()


def has_maximum(rows):
    """Whether some distribution that is nowhere 0 has the moments of the rows."""
    table = features(states(rows.shape[1])).astype(float)
    centred = (table - features(rows).mean(axis=0)).T
    return optimize.linprog(
        np.zeros(len(table)), A_eq=centred, b_eq=0 * centred[:, 0], bounds=(1, None)
    ).success


def refusal(decide, rows):
    try:
        decide(as_data(rows))
    except ptmpi.InputError as error:
        return str(error)


@settings(max_examples=80)
@given(st.integers(1, 6), st.integers(1, 24), st.integers(0, 2**32))
def test_a_maximum_is_found_just_where_a_linear_program_finds_one(size, count, seed):
    rows = np.random.default_rng(seed).integers(2, size=(count, size))
    assert (refusal(existence.exact_maximum, rows) is None) == has_maximum(rows)


def sparest_rows(size, seed):
    """As few as leave no cell of a pair or a triple empty, which puts many on subtler faces."""
    rows = np.random.default_rng(seed).permutation(states(size))
    for place in reversed(range(len(rows))):
        if not existence.empty_cells(as_data(fewer := np.delete(rows, place, axis=0))):
            rows = fewer
    return rows


def test_and_so_where_no_cell_is_empty():
    sets = [sparest_rows(6, seed) for seed in range(30)]
    exact = [has_maximum(rows) for rows in sets]
    assert [refusal(existence.exact_maximum, rows) is None for rows in sets] == exact
    assert 0 < sum(exact) < len(sets)


@pytest.mark.parametrize("others", [0, 3, 35])
def test_a_cause_that_no_pair_or_triple_shows_is_named(others):
    """Where two or three of five are 1, the quadratic (sum - 2)(sum - 3) is at its least."""
    generator, five = np.random.default_rng(0), states(5)
    hidden = generator.choice(five[np.isin(five.sum(axis=1), (2, 3))], 3000)
    rows = np.hstack([generator.integers(2, size=(3000, others)), hidden])
    assert not existence.empty_cells(as_data(rows))
    names = ", ".join(f"x{others + i}" for i in range(1, 6))
    with pytest.raises(ptmpi.InputError, match=f"no finite maximum.* of {names} that.*--l2"):
        ptmpi.boltzmann(rows, **QUIET)
    rows[0, others:] = 0  # a single row off that face
    assert refusal(existence.require_maximum, rows) is None


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ([1, 3, 5, 7], "x1 is always 0"),
        ([2, 3], "no row has x2 = 1 with x3 = 0"),
        ([2, 5], "x2 never differs from both x1 and x3"),
        ([0, 7], "x1, x2 and x3 are never all alike"),
    ],
)
@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_simple_causes_are_spelt_out(missing, cause, method):
    with pytest.raises(ptmpi.InputError, match=f"because {cause}\\. "):
        ptmpi.boltzmann(np.delete(states(3), missing, axis=0), method=method, **QUIET)


def test_too_few_rows_for_many_columns_need_a_penalty():
    rows = np.random.default_rng(0).integers(2, size=(90, 70))
    assert "too few" in refusal(existence.require_maximum, rows)


@pytest.mark.parametrize("method", ["tempered", "pcd", "cd"])
def test_sampled_fits_come_close_where_chains_mix(six, method):
    best = ptmpi.boltzmann(six, **QUIET).log_likelihood
    run = ptmpi.boltzmann(six, method=method, steps=5000, **QUIET)
    assert 0 < best - run.log_likelihood < 0.005
    assert run.warnings == []


def test_only_tempering_weighs_two_modes_and_the_others_say_so(two_modes):
    best = ptmpi.boltzmann(two_modes, l2=1e-4, **QUIET).log_likelihood
    runs = {
        method: ptmpi.boltzmann(two_modes, method=method, l2=1e-4, **QUIET)
        for method in ("tempered", "pcd", "cd")
    }
    assert best - runs["tempered"].log_likelihood < 0.005
    assert runs["tempered"].warnings == []
    for method in ("pcd", "cd"):
        assert best - runs[method].log_likelihood > 0.05
        assert "Use --method tempered" in runs[method].warnings[0]


def test_chains_from_the_data_follow_the_gibbs_kernel():
    fields, couplings = (
        np.array([0.3, -0.5, 0.1]),
        np.array([[0, 0.8, -0.4], [0.8, 0, 0.2], [-0.4, 0.2, 0]]),
    )
    spins, kernel = 2 * states(3) - 1, np.zeros((8, 8))
    weights = np.exp(spins @ fields + energies(couplings, spins) / 2)
    for state, site in np.ndindex(8, 3):
        either = [state, state ^ 1 << site]
        kernel[state, either] += weights[either] / weights[either].sum() / 3
    film, origins = np.zeros((2, 1, 500, 64), np.uint8)
    camera = chains.Camera(film, np.zeros((1, 1, 64)), np.ones((1, 64)), 1, 500)
    replicas = np.zeros((1, 3, 64), np.int8), seed_streams(1, 0, 0, 64).T[None].copy()
    rows = states(3)[[1, 6]].astype(np.uint8)
    chains.film_from_data(camera, origins, (fields, couplings), rows, 3, replicas, 500)
    assert set(np.unique(origins)) == {1, 6}
    for start in (1, 6):
        ends = chains.developed(film[origins == start], 3)
        assert_follow(ends, np.linalg.matrix_power(kernel, 3)[start])


def test_a_large_fit_and_its_estimated_likelihood():
    """Each column copies the last or not, so the best chain is known, and the fit must beat it."""
    size, rows = 28, (np.random.default_rng(0).random((5000, 28)) < 0.2).cumsum(axis=1) % 2
    run = ptmpi.boltzmann(rows, steps=8000, **QUIET)
    form = form_of(run)
    exact = -feature_moments(form, energies(form, rows).mean())[0]
    assert (run.method, run.warnings) == ("tempered", [])
    assert abs(run.log_likelihood - exact) < 4 * run.log_likelihood_error < 0.04
    flips = np.abs(np.diff(rows, prepend=0)).mean(axis=0)
    best_chain = -(special.entr(flips) + special.entr(1 - flips)).sum()
    assert (
        exact > best_chain + 0.5 * (size - 1) * (size - 2) / 4 / 5000
    )  # half the expected overfit


def test_far_more_parameters_than_samples_in_a_round():
    rows = (np.random.default_rng(0).random((3000, 100)) < 0.2).cumsum(axis=1) % 2
    run = ptmpi.boltzmann(rows, l2=1e-4, ladders=2, steps=3000, **QUIET)
    assert run.log_likelihood > -100 * special.entr([0.2, 0.8]).sum() - 3  # the truth, roughly


def test_a_false_mode_is_put_down():
    """Sparse rows with a common cause: the pseudo-likelihood's machine lives near all 1s."""
    generator = np.random.default_rng(0)
    rows = generator.random((4000, 40)) < 0.04 * (1 + 5 * (generator.random((4000, 1)) < 0.1))
    run, means = ptmpi.boltzmann(rows, l2=1e-4, steps=8000, **QUIET), rows.mean(axis=0)
    assert run.log_likelihood > -(special.entr(means) + special.entr(1 - means)).sum()
    assert run.warnings == []


@pytest.mark.parametrize("method", ["exact", "tempered", "pcd", "cd"])
def test_threads_and_stops_change_no_bit(six, method):
    options = QUIET | {"method": method, "steps": 600, "thin": 10, "ladders": 50}
    ptmpi.boltzmann(six, out="whole", **options)
    run = ptmpi.boltzmann(six, out="parts", max_time=1e-9, **(options | {"threads": 2}))
    for _ in range(3):
        run = ptmpi.resume("parts", six, max_time=1e-9, progress=False)
    assert (run.status == "stopped") == (method != "exact")
    assert "the run is still" in str(run) or method == "exact"
    ptmpi.resume("parts", six, threads=2, progress=False)
    assert_same_run("parts", "whole")


def test_ranks_change_no_bit(six):
    np.savetxt("six.csv", six, "%d", ",")
    options = {"method": "tempered", "steps": 600, "seed": 3}
    done = cli("boltzmann", "six.csv", "--out=ranks", "--json", *flags(options), ranks=2)
    alone = ptmpi.boltzmann("six.csv", out="alone", progress=False, **options)
    assert json.loads(done.stdout)["W"] == alone.W
    assert_same_run("ranks", "alone")
    np.savetxt("six.csv", six[1:], "%d", ",")
    with pytest.raises(ptmpi.InputError, match="data has changed"):
        ptmpi.resume("alone", steps=700)


def test_the_classic_experiment():
    run = ptmpi.boltzmann(preset="classic", ladders=400, **QUIET)
    published = {10: (0.75, 0.28, 0.99), 100: (0.35, 0.10, 0.50), 200: (0.28, 0.07, 0.26)}
    for entry in run.experiment:
        *medians, share = published[entry["rows"]]
        # Those figures are from 100 repeats, so their errors are twice ours.
        for estimator, median in zip(("cd1", "cd3"), medians, strict=True):
            assert abs(z_score(np.less(entry[estimator]["distances"], median), 0.5)) < 4 * np.sqrt(
                5
            )
        assert abs(entry["no_maximum"] - share) < 4 * np.sqrt(5 * share * (1 - share) / 400)
    assert "CD-3" in str(run)
    assert image.imread(ptmpi.plot(run)).std() > 0
