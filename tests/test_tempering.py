"""The exact tests of the Metropolis step and the swap, and of whole runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import chains, z_score
from toy_models import Bowl, bowl_draws, bowl_marginal

import ptmpi
from ptmpi.engine.layout import Layout, choose_tile
from ptmpi.kernels.box_walk import box_walk
from ptmpi.kernels.compiler import kernel
from ptmpi.tempering.evidence import log_normalisers
from ptmpi.tempering.ladder import respace
from ptmpi.tempering.swaps import SwapLedger, decide_swaps, weight_changes
from ptmpi.testing import assert_same_distribution, check_kernel


@pytest.mark.parametrize("beta", [0.0, 0.3, 1.0, 8.0])
def test_the_metropolis_step_keeps_exact_draws_exact(beta):
    check_kernel(Bowl(), bowl_draws(beta), beta)


@kernel
def clamping_walk(box, state, beta, streams, proposal, log_ratio):
    box_walk(box, state, beta, streams, proposal, log_ratio)
    for row in range(2):
        proposal[:, row] = np.minimum(np.maximum(proposal[:, row], box.low[row]), box.high[row])
    log_ratio[:] = 0.0


@kernel
def drifting_walk(box, state, beta, streams, proposal, log_ratio):
    box_walk(box, state, beta, streams, proposal, log_ratio)
    proposal[:, 0] += 0.02


@pytest.mark.parametrize(
    "broken", [{"move": clamping_walk}, {"move": drifting_walk}, {"stiffness": 1.15}]
)
def test_a_broken_kernel_is_caught(broken):
    with pytest.raises(AssertionError, match="does not keep its distribution"):
        check_kernel(Bowl(**broken), bowl_draws(1.0))


def swap_exact_draws(one_pair, distortion=1.0):
    """Energies after some exchanges, and fresh ones. At beta they are exponential of that rate."""
    betas, ladders, generator = np.array([0.5, 1, 2, 3.5]), 20_000, np.random.default_rng(0)
    energies, fresh = generator.exponential(1 / betas[:, None], (2, len(betas), ladders))
    before, ledger = energies.copy(), SwapLedger.new(0, len(betas), ladders)
    neighbours = betas[np.clip(np.arange(4) + np.array([[-1], [0], [1]]), 0, 3)]
    changes, moves = np.empty((energies.size, 2)), np.empty(energies.shape, np.int8)
    for exchange in range(6):
        weight_changes((-distortion * neighbours[:, :, None] * energies).reshape(3, -1), changes)
        decide_swaps(ledger, changes.reshape(*moves.shape, 2), exchange, one_pair, moves)
        energies = np.take_along_axis(energies, np.arange(4)[:, None] + moves, axis=0)
    np.testing.assert_array_equal(np.sort(energies, axis=0), np.sort(before, axis=0))
    return energies.T, fresh.T, ledger


@pytest.mark.parametrize("one_pair", [False, True])
def test_swaps_keep_exact_draws_exact(one_pair):
    found, fresh, ledger = swap_exact_draws(one_pair)
    assert_same_distribution(found, fresh)
    exact = 2 / (1 + np.array([2, 2, 1.75]))  # for exponentials whose rates have these ratios
    assert (np.abs(ledger.swap_rates() - exact) < 4 * 0.5 / np.sqrt(20_000)).all()
    assert ledger.tried.sum() == 20_000 * (6 if one_pair else 9)


@pytest.mark.parametrize("ladders", [2, 3, 32])
@pytest.mark.parametrize("rare", [0.3, 1e-9])
def test_stepping_stones_are_right_and_know_their_error(ladders, rare):
    """The upper rung doubles the mass, all in one state that the lower has with chance `rare`."""
    generator, log_ratio, found = np.random.default_rng(0), np.log(1 + 1 / rare), []
    chances, moves = np.array([[rare], [(1 + rare) / 2]]), np.empty((2, ladders), np.int8)
    for _ in range(200):
        ledger = SwapLedger.new(0, 2, ladders)
        for visits in generator.random((300, 2, ladders, 1)) < chances[..., None]:
            decide_swaps(ledger, visits * np.array([-log_ratio, log_ratio]), 0, False, moves)
        found.append(log_normalisers(ledger.stones, ledger.overshoots, 300))
    values, errors = np.array(found)[:, :, 1].T
    assert abs(z_score(values, np.log(2))) < 4
    assert abs((abs(values - np.log(2)) < 1.96 * errors).mean() - 0.95) < 4 * np.sqrt(
        0.95 * 0.05 / 200
    )


@pytest.mark.parametrize("distortion", [-1.0, 0.0, 0.8])
def test_a_broken_swap_is_caught(distortion):
    with pytest.raises(AssertionError, match="does not keep its distribution"):
        assert_same_distribution(*swap_exact_draws(False, distortion)[:2])


def test_free_swaps_make_a_round_trip_every_second_exchange():
    ledger, moves = SwapLedger.new(0, 6, 1), np.empty((6, 1), np.int8)
    for exchange in range(300):
        if exchange == 100:
            ledger.restart_counts()
        decide_swaps(ledger, np.zeros((6, 1, 2)), exchange, False, moves)
    assert ledger.round_trips[0] == 100


def test_a_state_of_zero_weight_never_leaves_beta_zero():
    ledger, moves, changes = SwapLedger.new(0, 2, 1), np.empty((2, 1), np.int8), np.empty((2, 2))
    weight_changes(np.array([[0, 0], [0, -1.0], [-np.inf, -1]]), changes)
    decide_swaps(ledger, changes.reshape(2, 1, 2), 0, False, moves)
    assert not moves.any()


def test_every_rung_of_a_run_has_its_exact_moments():
    run = ptmpi.sample(Bowl(), seed=0, steps=6000, progress=False)
    draws = chains(run.path)
    for rung, beta in enumerate(draws["beta"].values):
        exact = bowl_marginal(beta)
        x = draws["x"].values[rung]
        assert abs(z_score(x.mean(axis=1), exact.mean()[0])) < 4
        assert abs(z_score((x**2).mean(axis=1), (exact.var() + exact.mean() ** 2)[0])) < 4
    np.testing.assert_allclose(
        draws["energy"], (draws["both"] ** 2).sum("both_dim_0") / 2, rtol=1e-14
    )
    np.testing.assert_array_equal(run.to_datatree()["posterior"]["both"], draws["both"][-1])
    assert np.ptp(run.swaps["swap_rates"]) < 0.05


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.integers(2, 40), st.booleans())
def test_respacing_keeps_the_ends_and_the_order(rates, rungs, from_zero):
    betas = np.linspace(0 if from_zero else 0.5, 2, len(rates) + 1) ** 3
    spaced = respace(betas, np.array(rates), rungs)
    assert (len(spaced), spaced[0], spaced[-1]) == (rungs, betas[0], betas[-1])
    assert (np.diff(spaced) > 0).all()


@given(st.integers(1, 12), st.integers(1, 70), st.sampled_from([1, 16]), st.integers(1, 60))
def test_every_chunk_has_exactly_one_owner(rungs, ladders, lanes, ranks):
    tile = choose_tile(rungs, ladders, lanes, ranks)
    layouts = [Layout(rungs, ladders, tile, ranks, rank) for rank in range(ranks)]
    tiles = [(rung, place) for layout in layouts for rung, place, _ in layout.tiles()]
    assert tiles == [(rung, place) for rung in range(rungs) for place in range(-(-ladders // tile))]
    assert sum(layout.count for layout in layouts) == rungs * ladders
    assert sum(layout.count > 0 for layout in layouts) == min(ranks, len(tiles))
    assert layouts[0].count > 0
