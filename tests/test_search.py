import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.integrate import solve_ivp
from support import assert_same_run, cli

import ptmpi
from ptmpi.apps.orbits.built_in import pendulum_rhs
from ptmpi.apps.search.levels import next_levels
from ptmpi.apps.search.scores import Energy

DECAY = ptmpi.Flow(lambda t, u, p: -p[0] * u[0], [(0, 1)], {"rate": 1.0})


def search(model, **options):
    return ptmpi.search(model, **{"seed": 1, "progress": False} | options)


def assert_probability(run, exact):
    assert run.warnings == []
    assert abs(run.probability - exact) < min(3 * run.probability_error, 0.25 * exact)


@pytest.mark.parametrize("radius", [0.9, 0.3, 0.057])
def test_the_volume_of_a_ball_in_ten_dimensions_down_to_1e_15(radius):
    assert_probability(search("ball", below=radius), math.pi**5 / 120 * (radius / 2) ** 10)


@pytest.mark.parametrize("steps", [5, 25])
def test_survival_in_the_open_tent_map(steps):
    """The energy is a whole number, and `below` leaves out its own value."""
    assert_probability(search("tent", below=1 - steps), (2 / 3) ** steps)


def test_nan_counts_as_part_of_the_box_and_not_as_below():
    roots = ptmpi.Search(lambda x: np.sqrt(x[0]) + np.sqrt(x[1]), [(-1, 1), (-1, 1)])
    assert_probability(search(roots, below=0.01), 0.01**4 / 24)


def test_an_energy_that_cannot_be_compiled_runs_as_python():
    run = search(
        ptmpi.Search(lambda x: special.erfinv(x[0]), [(0, 1)]), below=0.01, steps=1500, ladders=16
    )
    assert_probability(run, math.erf(0.01))


def test_a_level_that_nothing_reaches_gets_no_probability():
    run = search("tent", below=-30, steps=2000)
    assert (run.probability, run.best["energy"]) == (None, -30)
    assert "no energy below -30" in run.warnings[0]


def test_levels_that_sink_past_the_states_have_no_share_and_the_rest_give_a_bound():
    run = search(ptmpi.Search(lambda x: x[0], [(0, 1)]), below=-1)
    shares, levels = np.array([run.log_shares, run.levels], float)
    assert np.isnan(shares[-1])
    assert np.nanmin(shares) > np.log(levels[-1])
    assert f"is under about {np.exp(np.nanmin(shares)):.1g}." in run.warnings[0]


def test_a_parameter_and_a_coordinate_together():
    """P(x exp(-rate) < c) for x in (0, 1) and rate in (0, 2)."""
    box = {"rate": (0, 2), "x": (0, 1)}
    ending = ptmpi.Search(lambda t, u, p: u[0], box, system=DECAY, duration=1, over="end")
    assert_probability(search(ending, below=1e-6), 1e-6 * math.expm1(2) / 2)


@pytest.mark.parametrize(
    ("over", "exact"), [("min", math.exp(-2)), ("max", 1), ("mean", (1 - math.exp(-2)) / 2)]
)
def test_scores_combine_along_a_trajectory(over, exact):
    problem = ptmpi.Search(
        lambda t, u, p: u[0], [(0, 1)], system=DECAY, duration=2, over=over, looks=2000
    )
    starts = np.linspace(0, 1, 50)
    np.testing.assert_allclose(Energy(problem).at(starts[:, None]), exact * starts, rtol=1e-6)


def test_the_pendulum_gets_far_nearer_upright_than_uniform_draws_do():
    best = search("double-pendulum").best
    times, start = np.linspace(0, 12, 49), [0, 0, *best["point"]]
    path = solve_ivp(
        pendulum_rhs, (0, 12), start, "DOP853", times, args=([0.1],), rtol=1e-13, atol=1e-13
    ).y
    distances = np.linalg.norm([*(2 * np.cos(path[:2] / 2)), *path[2:]], axis=0)
    assert best["energy"] == pytest.approx(distances.min(), abs=1e-6)
    assert best["energy"] < search("double-pendulum", betas=[0], ladders=256).best["energy"] / 5


def test_the_same_bits_however_it_is_run():
    run = search("ball", below=0.2, steps=3000, burn_in=1000, threads=1, out="whole")
    flags = "--below 0.2 --steps 1530 --burn-in 1000 --seed 1 --out parts"
    assert cli("search", "ball", *flags.split(), ranks=3).returncode == 0
    ptmpi.resume("parts", steps=3000, threads=2, progress=False)
    assert_same_run("parts", "whole")
    assert ptmpi.plot(run).stat().st_size > 10_000


@given(st.integers(0, 2**32), st.integers(2, 30), st.none() | st.floats(-1, 5))
def test_levels_fall_from_infinity_and_each_holds_a_state(seed, rungs, below):
    generator = np.random.default_rng(seed)
    energies = generator.choice([0, 1, 1.5, 2, 4, np.inf], (3, 8))
    levels = next_levels(energies, np.array([np.inf, 3, 1.2]), np.linspace(0, 1, rungs), below)
    assert levels[0] == np.inf
    assert (np.diff(levels[1:]) <= 0).all()
    assert energies.min() < levels[-1]
    assert (levels[-1] == below) == (below is not None and energies.min() < below)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"box": {"y": (0, 1)}, "system": DECAY, "duration": 1}, "names 'y'"),
        ({"box": {"rate": (0, 1)}, "system": DECAY, "duration": 1}, "the coordinate x"),
        ({"box": [(0, 1)], "system": DECAY}, "duration must be"),
        ({"box": [(0, 1)], "system": DECAY, "duration": 1}, r"energy\(t, u, p\)"),
        ({"box": [(1, 0)]}, "empty"),
        ({"box": [(0, 1)]}, "must return one number"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ptmpi.InputError, match=words):
        search(ptmpi.Search(lambda x: x, **options))


def test_an_energy_of_minus_infinity_traps_no_replica():
    pit = ptmpi.Search(lambda x: np.log(max(x[0] - 0.001, 0.0)), [(0, 1)])
    assert_probability(search(pit, below=-50), 0.001)


def test_angles_are_read_within_their_range():
    turn = ptmpi.Map(lambda u, p: u[0] + 0.3, [(0, 1)], wrap=[0])
    ending = ptmpi.Search(lambda t, u, p: u[0], [(0, 1)], system=turn, duration=11, over="end")
    np.testing.assert_allclose(Energy(ending).at(np.array([[0.1], [0.8]])), [0.4, 0.1])


def test_a_change_in_a_small_part_of_the_box_is_refused_on_resuming():
    def well(k):
        return ptmpi.Search(lambda x: min(x[0] ** 2 + k * x[1] ** 2, 0.01), [(-1, 1)] * 2)

    search(well(1), steps=500, out="run")
    with pytest.raises(ptmpi.InputError, match="energy has changed"):
        ptmpi.resume("run", well(9), steps=600, progress=False)
    assert ptmpi.resume("run", well(1), steps=600, progress=False).status == "finished"


def test_the_best_point_is_polished_in_ten_dimensions():
    assert search("ball").best["energy"] < 1e-20


@pytest.mark.parametrize(("top", "below"), [(np.inf, 1e-20), (0.01, 1e-4)])
def test_a_needle_far_down_or_under_a_plateau(top, below):
    needle = ptmpi.Search(lambda x: min(x[0] ** 2 + x[1] ** 2, top), [(-1, 1), (-1, 1)])
    assert_probability(search(needle, below=below), math.pi / 4 * below)


def test_the_lowest_of_a_million_wells_in_a_grid():
    def rastrigin(x):
        return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum()

    run = ptmpi.search(ptmpi.Search(rastrigin, [(-5.12, 5.12)] * 6), seed=1, progress=False)
    assert run.best["energy"] < 1e-10


def test_a_narrow_well_that_fills_slowly_gives_a_warning():
    def wells(x):
        return min(np.sqrt(((x - 0.5) ** 2).sum()) + 0.09, 3 * np.sqrt(((x + 0.5) ** 2).sum()))

    run = ptmpi.search(ptmpi.Search(wells, [(-1, 1)] * 6), 0.1, seed=1, progress=False)
    exact = math.pi**3 / 6 / 64 * (0.01**6 + (0.1 / 3) ** 6)
    assert run.probability < exact - 3 * run.probability_error
    assert "drifting" in run.warnings[0]


def test_too_few_looks_and_a_blow_up_give_warnings():
    flow = ptmpi.Flow(lambda t, u, p: (u[1], p[0] * u[1] ** 3 - u[0]), [(-2, 2)] * 2, {"gain": 0})

    def warnings(system, **settings):
        passing = ptmpi.Search(
            lambda t, u, p: math.sqrt((u[0] - 1) ** 2 + u[1] ** 2),
            flow.box,
            system=system,
            **settings,
        )
        return " ".join(ptmpi.search(passing, 0.01, seed=1, progress=False).warnings)

    assert "100 looks miss" in warnings(flow, duration=20 * math.pi)
    assert not warnings(flow, duration=1, looks=200)
    assert "blow up" in warnings(flow.with_params({"gain": 1}), duration=1, looks=200)
