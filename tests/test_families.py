import collections
import csv
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from orbit_tools import EXAMPLES, SQUARE, assert_closed, orbits, periods
from scipy import special

import ptmpi
from ptmpi.apps.orbits.built_in import SYSTEMS
from ptmpi.apps.orbits.continuation import follow
from ptmpi.apps.orbits.lockstep import complete, together
from ptmpi.apps.orbits.members import members_of
from ptmpi.apps.orbits.named import orbit_search
from ptmpi.apps.orbits.polisher import Orbits


def stretches(run, name):
    return [part[name] for orbit in run.orbits for part in orbit["family"]["stable"]]


def test_the_pendulum_has_one_family_of_swings_and_two_of_turns():
    run = orbits(f"{EXAMPLES}:pendulum", max_period=15, steps=400)
    assert [orbit["family"]["dimension"] for orbit in run.orbits] == [1, 1, 1]
    shortest, longest = max(orbit["family"]["exists"]["period"] for orbit in run.orbits)
    assert 2 * np.pi < shortest < 2 * np.pi * (1 + 0.02**2 / 16)  # a swing of 0.02
    assert longest == pytest.approx(15)
    for period, angle, speed, _ in run.exhibits["members"]:
        m = (speed**2 / 2 + 1 - math.cos(angle)) / 2
        exact = 4 * special.ellipk(m) if m < 1 else 2 * special.ellipk(1 / m) / math.sqrt(m)
        assert period == pytest.approx(exact, abs=1e-7)
    assert sorted(rest["stability"] for rest in run.equilibria) == ["neutral", "unstable"]


def test_an_isotropic_oscillator_is_one_family_of_three_dimensions():
    run = orbits(
        ptmpi.Flow(lambda t, u, p: (u[2], u[3], -u[0], -u[1]), SQUARE * 2), steps=100, rungs=8
    )
    assert [orbit["family"]["dimension"] for orbit in run.orbits] == [3]
    assert periods(run) == pytest.approx([2 * np.pi])


def test_the_double_pendulum_has_orbits_only_without_damping():
    damped = orbits("double-pendulum", steps=100, rungs=8)
    assert (damped.orbits, len(damped.equilibria)) == ([], 4)
    assert "No periodic orbit" in str(damped)
    free = orbits("double-pendulum", param={"damping": 0}, max_period=1.3, steps=100, rungs=8)
    assert all("family" in orbit for orbit in free.orbits)
    assert_closed(SYSTEMS["double-pendulum"](), free)


def test_the_logistic_map_s_branches():
    run = orbits("logistic", vary={"a": (2.5, 4)}, max_period=8)
    counts = collections.Counter(periods(run))
    assert [counts[n] for n in range(1, 9)] == [2, 1, 1, 2, 3, 5, 9, 16]
    two, three, *fours = (orbit["family"] for orbit in run.orbits[2:6])
    assert [one["superstable"][0]["a"] for one in (two, three, *fours)] == pytest.approx(
        [3.23606797749979, 3.83187405528332, 3.49856169932770, 3.96027012722115], abs=1e-10
    )
    assert two["stable"][0]["a"] == pytest.approx([3, 1 + 6**0.5], abs=1e-8)
    row = list(csv.DictReader(ptmpi.export(run).read_text().splitlines()))[2]
    assert json.loads(row["stable_a"]) == two["stable"][0]["a"]
    assert json.loads(row["critical"]) == ["+1", "-1"]
    assert json.loads(row["superstable_a"]) == [two["superstable"][0]["a"]]
    assert three["exists"]["a"] == pytest.approx([1 + 8**0.5, 4], abs=1e-8)


def test_the_critical_multiplier_tells_how_a_stretch_ends():
    """The delayed logistic map's fixed points cross at a = 1, and one starts a torus at a = 2."""
    delayed = ptmpi.Map(lambda u, p: (p[0] * u[0] * (1 - u[1]), u[0]), [(-0.1, 1)] * 2, {"a": 2})
    run = orbits(delayed, vary={"a": (0.5, 2.2)}, max_period=1, steps=100)
    kinds = [ends for orbit in run.orbits for ends in orbit["family"]["critical"]]
    found = sorted(zip(np.round(stretches(run, "a"), 6).tolist(), kinds, strict=True))
    assert found == [([0.5, 1], [None, "+1"]), ([1, 2], ["+1", "complex"])]
    assert "+1, complex" in str(run)
    # An elliptic point's pair is on the circle from the start of the range, until it doubles at k = 4.
    run = orbits("standard-map", vary={"k": (0.5, 5)}, max_period=1, steps=100)
    assert [ends for one in run.orbits for ends in one["family"]["critical"]] == [[None, "-1"]]


def test_two_parameters_at_once():
    """Henon's period 2 is born at a = 3 (1 - b)^2 / 4."""
    run = orbits("henon", vary={"a": (0, 1), "b": (0, 0.3)}, max_period=2, steps=200)
    assert [orbit["family"]["dimension"] for orbit in run.orbits] == [2, 2]
    period, _, _, a, b, stable = run.exhibits["members"].T
    assert (a > 0.75 * (1 - b) ** 2)[period == 2].all()
    assert (a < 0.75 * (1 - b) ** 2)[(period == 1) & (stable == 1)].all()
    assert ptmpi.plot(run).stat().st_size > 10_000


def test_a_flow_s_diagram_has_its_attractor_on_its_stable_branches():
    run = ptmpi.bifurcation(
        "rossler", vary={"c": (2, 3.7)}, max_period=12, steps=200, seed=1, progress=False
    )
    one, two = (orbit["family"] for orbit in run.orbits)
    assert one["stable"][0]["c"][1] == pytest.approx(two["exists"]["c"][0], abs=1e-7)
    assert_closed(SYSTEMS["rossler"](), run)
    dots, lines = run.exhibits["diagram"], run.exhibits["branches"]
    settled, stable = dots[np.abs(dots[:, 0] - 2.83) > 0.3], lines[lines[:, 5] == 1, :2]
    assert np.abs(settled[::10, None] - stable).max(axis=2).min(axis=1).max() < 0.1
    assert ptmpi.plot(run).stat().st_size > 10_000


def test_both_branches_of_the_lorenz_hopf_bifurcation_end_at_it_and_are_never_stable():
    run = orbits("lorenz", vary={"r": (10, 40)}, max_period=1, steps=100)
    ends = [orbit["family"]["exists"]["r"][1] for orbit in run.orbits]
    assert ends == pytest.approx([470 / 19] * 2, abs=30 * 1e-7)
    assert [orbit["family"]["stable"] for orbit in run.orbits] == [[], []]


def test_a_planar_branch_is_stable_in_one_stretch_and_never_superstable():
    (orbit,) = orbits("van-der-pol", vary={"mu": (0.5, 5)}, max_period=14, steps=200).orbits
    assert [part["mu"] for part in orbit["family"]["stable"]] == [pytest.approx([0.5, 5])]
    assert orbit["family"]["superstable"] == []


def test_the_spiky_cycles_of_lotka_and_volterra_are_one_family():
    flow = ptmpi.Flow(lambda t, u, p: (u[0] * (1 - u[1]), u[1] * (u[0] - 1)), [(0, 4), (0, 4)])
    assert [orbit["family"]["dimension"] for orbit in orbits(flow, steps=200).orbits] == [1]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_doubled_branch_begins_where_its_parent_loses_stability(seed):
    ricker = ptmpi.Map(lambda u, p: (u[0] * math.exp(p[0] * (1 - u[0])),), [(0, 5)], {"r": 2})
    run = orbits(ricker, vary={"r": (1.5, 2.7)}, seed=seed)
    assert periods(run) == [1, 1, 2, 4, 8]
    branches = [orbit["family"] for orbit in run.orbits[2:]]
    births = [branch["exists"]["r"][0] for branch in branches]
    assert births == pytest.approx([2, 2.5264677, 2.6563533], abs=1e-7)
    assert births[1:] == pytest.approx([one["stable"][0]["r"][1] for one in branches[:2]], abs=1e-7)


def test_both_branches_of_a_pitchfork_are_placed_at_it():
    def pumped(t, u, p):
        return u[1], -(p[0] + 0.4 * math.cos(t)) * math.sin(u[0]) - 0.05 * u[1]

    flow = ptmpi.Flow(pumped, [(-2, 2), (-1, 1)], {"a": 0.25}, forcing_period=2 * math.pi)
    for seed in (1, 2, 3):
        run = orbits(flow, vary={"a": (0.1, 0.15)}, max_period=13, seed=seed)
        branches = [one["family"] for one in run.orbits if one["family"]["stable"]]
        symmetric, broken = sorted(branches, key=lambda one: one["exists"]["a"][0])
        # From SciPy's DOP853 on the variational equations.
        ends = symmetric["stable"][0]["a"][1], broken["exists"]["a"][0]
        assert ends == pytest.approx([0.14188345] * 2, abs=2e-8)


def test_a_kink_makes_no_stable_orbit():
    tent = ptmpi.Map(lambda u, p: (p[0] * min(u[0], 1 - u[0]),), [(0, 1)], {"a": 2})
    run = orbits(tent, vary={"a": (0.5, 2)}, max_period=4)
    # At a = 1 every point below the kink is fixed, and neutral.
    found = [ends for ends in stretches(run, "a") if ends != pytest.approx([1, 1])]
    assert found == [pytest.approx([0.5, 1])]
    assert not any(one["family"]["superstable"] for one in run.orbits)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_logistic_branch_is_found_with_the_one_window_that_it_begins_with(seed):
    """The last lies within 1e-5 of a = 4. Period n has as many as the map at 4 has orbits, in pairs."""
    run = orbits("logistic", vary={"a": (2.8, 4)}, max_period=10, seed=seed)
    counts = collections.Counter(periods(run))
    assert [counts[n] for n in range(1, 11)] == [2, 1, 1, 2, 3, 5, 9, 16, 28, 51]
    assert run.warnings == []
    for orbit in run.orbits[2:]:
        (window,), (best,) = orbit["family"]["stable"], orbit["family"]["superstable"]
        assert orbit["family"]["critical"] == [["+1", "-1"]]
        assert window["a"][0] == pytest.approx(orbit["family"]["exists"]["a"][0], abs=1e-7)
        x = 0.5
        for _ in range(orbit["period"]):
            x = best["a"] * x * (1 - x)
        assert x == pytest.approx(0.5, abs=1e-6)


def test_a_branch_is_followed_from_just_beside_its_pitchfork():
    cubic = ptmpi.Map(lambda u, p: (p[0] * u[0] - u[0] ** 3,), [(-2, 2)], {"a": 2})
    polisher = orbit_search(cubic, 4, None, {"a": (0.5, 3)}, None).polisher
    seed = polisher.close_exactly(np.array([[1.83891672], [2.83774451]]), np.array([4.0]))
    (chain,) = follow(polisher, members_of(polisher, seed))
    assert min(member.nodes[1, 0] for member in chain) == pytest.approx(2.83766509, abs=1e-7)


@given(st.lists(st.lists(st.integers(), max_size=4), max_size=5))
def test_tasks_in_step_each_get_their_own_answers(questions):
    def task(own):
        answers = []
        for question in own:
            answers += yield [question] * (question % 3)
        return answers

    found = complete(together(map(task, questions)), lambda asked: [-one for one in asked])
    assert found == [[-one for one in own for _ in range(one % 3)] for own in questions]


def test_a_branch_on_the_edge_of_the_map_s_domain_has_one_sided_multipliers():
    edged = ptmpi.Map(
        lambda u, p: (p[0] * u[0] + math.sqrt(u[0]) ** 5, 0.5 * u[1]), [(0, 1), (-1, 1)], {"a": 0.1}
    )
    polisher = orbit_search(edged, 1, None, {"a": (0.1, 0.4)}, None).polisher
    origin = Orbits(np.array([0, 0, 0.25]).reshape(3, 1, 1), np.ones(1))
    assert members_of(polisher, origin)[0].multipliers == pytest.approx([0.5, 0.25], abs=1e-6)
    steep = ptmpi.Map(
        lambda u, p: (p[0] * math.sqrt(u[0]) - u[0], 0.5 * u[1]), [(0, 1), (-1, 1)], {"a": 0.1}
    )
    run = orbits(steep, vary={"a": (-0.5, 1)}, max_period=1, steps=100)
    _, x, _, a, _ = run.exhibits["members"].T
    assert x[x > 1e-6] == pytest.approx(a[x > 1e-6] ** 2 / 4, abs=1e-9)
    assert x.max() == pytest.approx(0.25)


def test_a_family_is_followed_from_its_very_end():
    polisher = orbit_search(
        ptmpi.Map(lambda u, p: min(u[0], 0.25), [(0, 1)]), 1, None, None, None
    ).polisher
    (seed,) = members_of(polisher, Orbits(np.full((1, 1, 1), 0.25), np.ones(1)))
    (chain,) = follow(polisher, [seed])
    assert max(member.nodes[0, 0] for member in chain) == pytest.approx(0.25)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_crossing_branches_trade_their_stability_at_the_crossing(seed):
    logistic = ptmpi.Map(lambda u, p: (p[0] * u[0] * (1 - u[0]),), [(-0.5, 1)], {"a": 1})
    run = orbits(logistic, vary={"a": (0.5, 2.5)}, max_period=1, steps=100, seed=seed)
    np.testing.assert_allclose(sorted(stretches(run, "a")), [[0.5, 1], [1, 2.5]], atol=2e-7)


def test_hysteresis_is_two_stable_stretches_of_one_branch():
    cusp = ptmpi.Map(lambda u, p: (u[0] + 0.2 * (p[0] + u[0] - u[0] ** 3),), [(-2, 2)], {"a": 0})
    run, fold = orbits(cusp, vary={"a": (-1, 1)}, max_period=1, steps=100), 2 / 27**0.5
    np.testing.assert_allclose(stretches(run, "a"), [[-1, fold], [-fold, 1]], atol=2e-7)


@pytest.mark.parametrize("seed", [3, 4])
def test_the_saddle_of_a_fold_is_never_stable(seed):
    run = orbits("logistic", vary={"a": (3.8284, 3.8285)}, max_period=3, seed=seed)
    np.testing.assert_allclose(stretches(run, "a"), [[1 + 8**0.5, 3.8285]], rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_tongue_is_a_ring_that_is_stable_from_fold_to_fold(seed):
    def circle(u, p):
        return (u[0] + p[0] - 0.9 / (2 * math.pi) * math.sin(2 * math.pi * u[0]),)

    system = ptmpi.Map(circle, [(0, 1)], {"w": 0.5}, wrap=[0])
    run = orbits(system, vary={"w": (-0.2, 0.8)}, max_period=5, seed=seed)
    tongues = [orbit["family"] for orbit in run.orbits if orbit["period"] > 1]
    assert len(tongues) == 9
    for tongue in tongues:
        assert [part["w"] for part in tongue["stable"]] == [
            pytest.approx(tongue["exists"]["w"], abs=1e-8)
        ]


@pytest.mark.parametrize("seed", [2, 3])
def test_branches_whose_points_lie_half_a_turn_apart_are_told_apart(seed):
    """With p = pi and sin x = 2 pi / k, the trace is 2 - (k cos x)^2."""
    run = orbits("standard-map", vary={"k": (0.5, 7)}, max_period=2, seed=seed)
    assert pytest.approx([2 * math.pi, 2 * math.hypot(math.pi, 1)], abs=1e-6) in stretches(run, "k")


def test_the_circles_of_a_linear_centre_are_a_neutral_branch():
    run = orbits("van-der-pol", vary={"mu": (-1, 2)}, max_period=8, steps=200)
    assert pytest.approx([0, 0], abs=1e-7) in stretches(run, "mu")
