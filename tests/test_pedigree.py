"""Genotype probabilities against exact enumeration."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pedigrees import (
    FREQUENCIES,
    TWO_SOLUTIONS,
    WITH_HALF_SIBLING,
    as_array,
    exact,
    locked_village,
    population,
    renamed,
    solutions,
    with_untyped_parents,
)
from support import TESTS, assert_same_run, cli

import ptmpi
from ptmpi.apps.pedigree.genetics import STRANGER
from ptmpi.apps.pedigree.model import Pedigree
from ptmpi.testing import check_kernel


def solve(rows, **options):
    return ptmpi.pedigree(rows, FREQUENCIES, progress=False, **({"seed": 1} | options))


def assert_within_errors(run, rows, expected):
    distances = np.abs(as_array(run.people, rows) - expected)
    assert (distances <= 4.5 * as_array(run.people_error, rows) + 1e-12).all()
    assert not run.warnings


@pytest.mark.parametrize(("rows", "chance"), [(TWO_SOLUTIONS, 0.5), (WITH_HALF_SIBLING, 0.8)])
def test_the_two_that_defeat_plain_gibbs(rows, chance):
    assert solve(rows).people["dad"]["AO"] == pytest.approx(chance, abs=1e-12)
    assert_within_errors(solve(rows, table_size=1), rows, exact(rows))
    plain = solve(rows, table_size=1, rungs=1, steps=200)
    assert "the ladders disagree about dad, mum" in plain.warnings[0]


@st.composite
def families(draw):
    rows = []
    for number in range(draw(st.integers(1, 7))):
        elders = st.sampled_from(["", *(row[0] for row in rows)])
        father, mother = draw(elders), draw(elders)
        kind = draw(st.sampled_from(["", "", "A", "B", "AB", "O"]))
        rows.append((f"p{number}", father, "" if mother == father else mother, kind))
    return rows, draw(st.permutations(rows))


@given(families(), st.sampled_from([FREQUENCIES, {"A": 0.5, "B": 0, "O": 0.5}]))
def test_any_small_family_in_any_order_is_exact_or_impossible(family, frequencies):
    rows, shuffled = family
    if not len(solutions(rows, frequencies)[0]):
        with pytest.raises(ptmpi.InputError, match="impossible"):
            Pedigree(shuffled, frequencies)
        return
    found = Pedigree(shuffled, frequencies).short_chains(seed=0, steps=1).probabilities
    assert found[list(map(shuffled.index, rows))] == pytest.approx(exact(rows, frequencies))


@pytest.mark.parametrize("table_size", [1, 6])
def test_inbred_families_when_blocks_are_too_small_to_hold_them(table_size):
    generator = np.random.default_rng(5)
    parts = [renamed(population(generator, 10, 2, 0.5, 1), f"f{n}") for n in range(5)]
    parts.append(WITH_HALF_SIBLING)
    rows = [row for part in parts for row in part]
    run = solve(rows, table_size=table_size, steps=3000)
    assert run.sampled_people >= 10
    assert_within_errors(run, rows, np.concatenate([exact(part) for part in parts]))


@pytest.mark.parametrize("beta", [0.4, 1.0])
def test_the_kernel_keeps_exact_draws_and_a_wrong_one_does_not(beta):
    rows = WITH_HALF_SIBLING

    def model(frequencies):
        return Pedigree(rows, frequencies, table_size=1)

    right = model(FREQUENCIES)
    states = np.array(np.meshgrid(*([g for g in range(7) if d >> g & 1] for d in right.domains)))
    states, parents = states.reshape(len(states), -1).T, right.program.parents
    chances = right.program.inheritance[
        states[:, parents[:, 0]], states[:, parents[:, 1]], states[:, :-1]
    ]
    weights = np.where(chances > 0, chances, right.slack * (1 - beta) ** 2).prod(axis=1)
    assert (states[:, -1] == STRANGER).all()

    def exact_draws(generator, count):
        return generator.choice(states, count, p=weights / weights.sum())

    check_kernel(right, exact_draws, beta)
    with pytest.raises(AssertionError, match="does not keep"):
        check_kernel(model({"A": 0.4, "B": 0.1, "O": 0.5}), exact_draws, beta)


def test_sampling_agrees_with_peeling_in_one_piece():
    rows = with_untyped_parents(population(np.random.default_rng(2), 160, 40, typed=1))
    whole, sampled = solve(rows, table_size=2000, steps=1, ladders=1), solve(rows, table_size=12)
    assert (whole.sampled_people, sampled.sampled_people > 50) == (0, True)
    assert_within_errors(sampled, rows, as_array(whole.people, rows))


def test_a_thousand_people_with_loops_and_a_hundred_small_families():
    looped = population(np.random.default_rng(1), 1000, 100)
    small = [row for n in range(100) for row in renamed(WITH_HALF_SIBLING, f"f{n}")]
    run = solve(looped + small)
    assert run.sampled_people > 400
    assert as_array(run.people_error, looped).max() <= 0.01
    assert_within_errors(run, small, np.tile(exact(WITH_HALF_SIBLING), (100, 1)))
    assert ptmpi.plot(run).stat().st_size > 10_000


def test_people_who_are_locked_together_beyond_any_block():
    run = solve(locked_village(6), table_size=4)
    assert abs(run.people["m0"]["AO"] - 0.5) < 4 * run.people_error["m0"]["AO"] < 0.05
    assert not run.warnings


def test_a_sire_with_thousands_of_children_sorted_by_type():
    """The type B children alone favour BO over AO by far more than a double can hold."""
    kinds = ["B"] * 500 + ["A"] * 4500 + ["O"] * 3500 + ["AB"] * 500
    rows = [("sire", "", "", ""), *((f"c{n}", "sire", "", kind) for n, kind in enumerate(kinds))]
    assert solve(rows, steps=1).people["sire"]["AO"] == pytest.approx(1)


def test_stored_draws_obey_mendel():
    draws = solve(TWO_SOLUTIONS).to_datatree()["chains"]["genotype"].values.reshape(-1, 4)
    assert set(map(tuple, draws)) == {(1, 4, 2, 5), (4, 1, 2, 5)}


def test_the_same_bits_on_threads_on_ranks_and_after_a_resume():
    path = TESTS.parent / "examples" / "family.csv"
    options = {"table_size": 1, "ladders": 20, "burn_in": 40, "thin": 3}
    solve(path, out="one.zarr", steps=150, threads=1, **options)
    solve(path, out="parts.zarr", steps=77, threads=3, **options)
    done = cli("resume", "parts.zarr", "--steps=150", "--json", ranks=3)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["people"] == ptmpi.load("one.zarr").people
    assert_same_run("parts.zarr", "one.zarr")


def test_rows_from_python_resume_only_if_unchanged():
    solve(TWO_SOLUTIONS, out="a.zarr")
    with pytest.raises(ptmpi.InputError, match="has changed"):
        ptmpi.resume("a.zarr", WITH_HALF_SIBLING, steps=100)
    assert ptmpi.resume("a.zarr", TWO_SOLUTIONS, steps=100, progress=False).run["steps"] == 100
