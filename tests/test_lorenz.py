import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.integrate import solve_ivp
from support import chains

import ptmpi
from ptmpi.apps.orbits.classic import digit_move
from ptmpi.apps.orbits.floquet import multipliers
from ptmpi.apps.orbits.lorenz import lorenz_rhs, lorenz_search
from ptmpi.engine.replicas import by_pack
from ptmpi.kernels.streams import seed_streams

PARAMS = (10, 28, 8 / 3)
# Viswanath (2003)
SHORTEST = {
    "LR": 1.5586522107162,
    "LLR": 2.3059072639398,
    "LLLR": 3.0235837034339,
    "LLRR": 3.0842767758221,
}


def flow(point, period, rhs=lorenz_rhs, params=PARAMS):
    return solve_ivp(rhs, (0, period), point, "DOP853", args=(params,), rtol=1e-13, atol=1e-13).y[
        :, -1
    ]


def prime_words(length):
    words = ("".join(letters) for letters in itertools.product("LR", repeat=length))
    return {word for word in words if all(word < word[i:] + word[:i] for i in range(1, length))}


def test_the_default_search_finds_each_of_the_47_orbits_once(lorenz_run):
    orbits = {orbit["word"]: orbit for orbit in lorenz_run.orbits}
    assert len(orbits) == len(lorenz_run.orbits) == 47
    assert {word for word in orbits if len(word) <= 7} == set().union(
        *map(prime_words, range(2, 8))
    )
    assert {word for word in orbits if len(word) > 7} <= prime_words(8)
    for word, period in SHORTEST.items():
        assert orbits[word]["period"] == pytest.approx(period, abs=1e-11)
    assert orbits["LR"]["point"] == pytest.approx(
        [-13.763610682134, -19.578751942452, 27], abs=1e-10
    )
    assert orbits["LR"]["multipliers"][0] == pytest.approx([4.712947274, 0], abs=1e-7)
    assert lorenz_run.warnings == []


def test_every_orbit_closes_and_has_the_exact_product_of_multipliers(lorenz_run):
    for orbit in lorenz_run.orbits:
        assert np.linalg.norm(flow(orbit["point"], orbit["period"]) - orbit["point"]) < 1e-8
        assert orbit["residual"] < 1e-9
        growing, neutral, shrinking = (complex(*pair) for pair in orbit["multipliers"])
        assert neutral == pytest.approx(1, abs=1e-6)
        assert growing * shrinking / np.exp(-(10 + 1 + 8 / 3) * orbit["period"]) == pytest.approx(
            1, abs=1e-5
        )


def test_mirror_images_name_each_other(lorenz_run):
    for place, orbit in enumerate(lorenz_run.orbits):
        image = lorenz_run.orbits[orbit["mirror"]]
        assert (image["mirror"], image["period"]) == (place, orbit["period"])
        assert image["word"].translate(str.maketrans("LR", "RL")) in orbit["word"] * 2


@pytest.mark.parametrize("seed", [2, 3])
def test_other_seeds_give_the_same_catalogue(seed, lorenz_run):
    orbits = ptmpi.lorenz(seed=seed, progress=False).orbits
    assert [orbit["word"] for orbit in orbits] == [orbit["word"] for orbit in lorenz_run.orbits]


@pytest.mark.parametrize(
    ("r", "period"), [(99.65, 2.20329355228), (160, 1.15294892789), (350, 0.38848758183)]
)
def test_stable_windows(r, period):
    orbits = ptmpi.lorenz(r=r, max_period=period + 0.1, steps=1000, seed=1, progress=False).orbits
    stable = [
        orbit["period"] for orbit in orbits if abs(complex(*orbit["multipliers"][0])) < 1.0001
    ]
    assert stable
    assert stable == pytest.approx([period] * len(stable), abs=1e-9)


def test_sigma_and_b_reach_the_equations():
    orbits = ptmpi.lorenz(
        sigma=16, b=4, r=45.92, max_period=2, steps=400, seed=1, progress=False
    ).orbits
    assert orbits[0]["word"] == "LR"
    for orbit in orbits:
        end = flow(orbit["point"], orbit["period"], params=(16, 45.92, 4))
        np.testing.assert_allclose(end, orbit["point"], atol=1e-8)


@pytest.mark.parametrize("r", [0.5, 1, 10])
def test_equilibria_are_not_orbits(r):
    assert ptmpi.lorenz(r=r, steps=400, seed=1, progress=False).orbits == []


def test_a_run_too_short_says_that_orbits_are_missing():
    assert (
        "probably missing"
        in ptmpi.lorenz(max_period=9, steps=200, seed=1, progress=False).warnings[0]
    )


def test_a_flow_needs_no_section_and_blow_ups_are_rejected():
    def rhs(t, u, p):  # the unit circle repels, and all that lies outside it blows up
        growth = u[0] ** 2 + u[1] ** 2 - 1
        return 0.1 * growth * u[0] - u[1], 0.1 * growth * u[1] + u[0]

    run = ptmpi.orbits(
        ptmpi.Flow(rhs, [(-3, 3), (-3, 3)]), 14, steps=300, rungs=8, seed=1, progress=False
    )
    assert [orbit["period"] for orbit in run.orbits] == pytest.approx([2 * np.pi], abs=1e-10)
    assert np.isfinite(chains(run.path).to_dataarray()).all()


def test_multipliers_that_are_complex_or_far_apart():
    generator, angle = np.random.default_rng(0), 0.01
    turn = np.diag([1.1, 1.1, 1, 0.3])
    turn[:2, :2] = 1.1 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    frames = np.eye(4) + 0.2 * generator.normal(size=(100, 4, 4))
    jacobians = np.roll(frames, -1, axis=0) @ turn @ np.linalg.inv(frames)
    expected = [1.1**100 * np.exp(1j), 1.1**100 * np.exp(-1j), 1, 0.3**100]
    np.testing.assert_allclose(multipliers(jacobians[None])[0], expected, rtol=1e-8)


@given(st.integers(1, 4), st.integers(1, 3), st.data())
def test_multipliers_of_singular_jacobians(size, nodes, data):
    entries = st.sampled_from([0, 0, 0.7, -0.7, 1.4, 1e-190])
    jacobians = data.draw(arrays(float, (nodes, size, size), elements=entries, fill=st.nothing()))
    expected = np.poly(functools.reduce(np.matmul, jacobians[::-1]))
    # Unlike repeated eigenvalues, the coefficients of their polynomial are well conditioned.
    found = np.poly(multipliers(jacobians[None])[0])
    np.testing.assert_allclose(found, expected, atol=1e-8 * np.abs(expected).max())


def test_a_map_that_flattens_the_plane_has_the_multipliers_of_its_line():
    def merged(u):
        return (u[0] + u[1]) * (2 - u[0] - u[1])

    flat = ptmpi.Map(lambda u, p: (merged(u), merged(u)), [(0, 1), (0, 1)])
    run = ptmpi.orbits(flat, 4, steps=100, seed=1, progress=False)
    sizes = [[abs(complex(*pair)) for pair in orbit["multipliers"]] for orbit in run.orbits]
    np.testing.assert_allclose(
        sizes, [[size, 0] for size in (4, 2, 4, 8, 8, 16, 16, 16)], atol=1e-6
    )


def test_stored_energies_are_the_miss_over_the_speed(lorenz_run):
    scales = lorenz_search(28, 10, 8 / 3, 6, "default", None).system.scales
    draws = chains(lorenz_run.path).isel(chain=0, draw=-1)
    for x, y, period, energy in draws[["x", "y", "period", "energy"]].to_dataarray().values.T:
        start = np.array([x, y, 27])
        end = flow(start, period)
        miss = np.linalg.norm((end - start) / scales)
        speed = min(np.linalg.norm(lorenz_rhs(0, u, PARAMS) / scales) for u in (start, end))
        assert energy == pytest.approx(np.log(miss / (speed * period) + 3e-4), abs=0.01)


def test_the_classic_search_is_as_published():
    run = ptmpi.lorenz(preset="classic", seed=1, tolerance=1e-11, progress=False)
    draws = chains(run.path)
    assert dict(draws.sizes) == {"rung": 31, "chain": 1, "draw": 2000}
    assert draws["beta"].values.tolist() == [beta / 10 for beta in range(20, 51)]
    assert run.to_datatree()["swaps"]["tried"].sum() == 2000 / 50
    for name, high in {"x": 20, "y": 20, "period": 6}.items():
        assert 0 < draws[name].min() < draws[name].max() < high

    def with_speed(t, u, p):
        velocity = lorenz_rhs(t, u[:3], p)
        return *velocity, np.dot(velocity, velocity)

    for x, y, period, energy in (
        draws[["x", "y", "period", "energy"]].isel(chain=0, draw=-1).to_dataarray().values.T
    ):
        *end, integral = flow([x, y, 27, 0], period, with_speed)
        penalties = sum(max(1 / s - 1 / 4, 0) for s in (integral / period, period))
        expected = np.log(np.linalg.norm(np.subtract(end, [x, y, 27])) + penalties + 0.001)
        assert energy == pytest.approx(expected, abs=1e-5)


def test_the_classic_proposal_is_a_signed_digit_and_is_never_clamped():
    box = lorenz_search(28, 10, 8 / 3, 6, "classic", None).move[1]
    streams = by_pack(seed_streams(0, 0, 0, 32_000), 16)
    state, proposal = np.zeros((2, len(streams), 3, 16))
    log_ratio = np.empty((len(streams), 16))
    digit_move(box, state, log_ratio.copy(), streams, proposal, log_ratio)
    steps, counts = np.unique(proposal.round(9), return_counts=True)
    expected = sorted(s * d * 10.0**-e for s in (-1, 1) for d in range(1, 10) for e in range(1, 6))
    np.testing.assert_allclose(steps, expected)
    assert stats.chisquare(counts).pvalue > 1e-4
    np.testing.assert_array_equal(log_ratio, np.where((proposal > 0).all(axis=1), 0, -np.inf))
