import collections
import csv
import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from orbit_tools import EXAMPLES, SQUARE, assert_closed, orbits, periods
from scipy import special
from support import assert_same_run, cli

import ptmpi
from ptmpi.apps.model_files import find_model
from ptmpi.apps.orbits.built_in import SYSTEMS
from ptmpi.apps.orbits.named import orbit_search
from ptmpi.apps.orbits.space import Space
from ptmpi.apps.orbits.splices import next_guesses
from ptmpi.store.reader import Snapshot


def test_rossler_as_in_chaosbook():
    run = orbits("rossler")
    assert periods(run) == pytest.approx(
        [5.88108845555, 11.75862607166, 17.51579107034, 17.59586581523], abs=1e-9
    )
    leading = [orbit["multipliers"][0][0] for orbit in run.orbits]
    assert leading == pytest.approx([-2.403953, -3.512007, -2.341923, 5.344908], abs=1e-6)
    z = (5.7 - math.sqrt(5.7**2 - 0.16)) / 0.4
    assert [rest["point"] for rest in run.equilibria] == [pytest.approx([0.2 * z, -z, z])]
    assert (run.warnings, run.seen_once) == ([], 0)


def test_rossler_at_other_parameters():
    run = orbits("rossler", param={"a": 0.15, "c": 6}, max_period=25, steps=300)
    assert_closed(SYSTEMS["rossler"](), run)


def test_van_der_pol_has_one_stable_cycle_round_an_unstable_point():
    run = orbits("van-der-pol")
    assert periods(run) == pytest.approx([6.66328685932313], abs=1e-11)
    assert (run.orbits[0]["stability"], run.equilibria[0]["stability"]) == ("stable", "unstable")
    np.testing.assert_allclose(
        run.equilibria[0]["eigenvalues"], [[0.5, 0.75**0.5], [0.5, -(0.75**0.5)]]
    )


def test_a_relaxation_cycle_is_listed_once():
    run = orbits("van-der-pol", param={"mu": 30}, max_period=60, steps=200)
    assert len(run.orbits) == 1
    assert_closed(SYSTEMS["van-der-pol"](), run)


def test_henon_has_the_known_counts():
    counts = collections.Counter(periods(orbits("henon")))
    assert [counts[n] for n in range(1, 11)] == [2, 1, 0, 1, 0, 2, 4, 7, 6, 10]


def test_the_full_logistic_map_has_every_binary_necklace_though_some_all_but_touch():
    run = orbits("logistic", max_period=11)
    counts = collections.Counter(periods(run))
    assert [counts[n] for n in range(1, 12)] == [2, 1, 2, 3, 6, 9, 18, 30, 56, 99, 186]
    for orbit in run.orbits[1:]:
        assert abs(orbit["multipliers"][0][0]) == pytest.approx(2 ** orbit["period"], rel=1e-7)


def test_angles_make_a_torus():
    """The cat map has |trace(A^n) - 2| points of period n."""
    cat = ptmpi.Map(
        lambda u, p: (2 * u[0] + u[1], (u[0] + u[1]) % 1), [(0, 1)] * 2, wrap=[True, True]
    )
    found = periods(orbits(cat, max_period=5))
    assert [sum(p for p in found if n % p == 0) for n in range(1, 6)] == [1, 5, 16, 45, 121]


def test_the_standard_map_has_a_centre_and_a_saddle():
    first, second = orbits("standard-map", param={"k": 0.5}, max_period=1, steps=100).orbits
    assert {first["stability"], second["stability"]} == {"neutral", "unstable"}
    traces = sorted(sum(x for x, _ in orbit["multipliers"]) for orbit in (first, second))
    assert traces == pytest.approx([1.5, 2.5])


@pytest.mark.parametrize(("r", "max_period", "count"), [(20, 8, 58), (28, 8, 228), (28, 10, 1297)])
def test_long_lorenz_catalogues(r, max_period, count):
    run = orbits("lorenz", param={"r": r}, max_period=max_period)
    assert len({orbit["word"] for orbit in run.orbits}) == len(run.orbits) == count
    assert (run.discovery["orbits"][-1], run.warnings, len(run.equilibria)) == (count, [], 3)


def test_lorenz_with_no_section_and_no_symmetry(lorenz_run):
    flow = ptmpi.Flow(SYSTEMS["lorenz"]().rhs, [(-20, 20), (-30, 30), (0, 50)], lorenz_run.params)
    assert periods(orbits(flow, max_period=6)) == pytest.approx(periods(lorenz_run), abs=1e-10)


def test_a_driven_flow_from_a_file_gives_the_same_bits_however_it_is_run():
    model, options = f"{EXAMPLES}:duffing", {"max_period": 12, "param": {"frequency": 1.1}}
    run = orbits(model, **options, steps=300, burn_in=40, threads=1, out="whole")
    assert set(np.round(np.array(periods(run)) * 1.1 / (2 * np.pi), 12)) == {1, 2}
    assert_closed(find_model(model, {}, ptmpi.Flow).value, run)
    flags = "--max-period 12 --param frequency=1.1 --steps 130 --burn-in 40 --seed 1 --out parts"
    assert cli("orbits", model, *flags.split(), ranks=3).returncode == 0
    ptmpi.resume("parts", steps=300, threads=2, progress=False)
    assert_same_run("parts", "whole")


def test_exports_hold_the_catalogue_and_closed_trajectories(lorenz_run):
    with open(ptmpi.export(lorenz_run, "orbits.csv")) as file:
        rows = list(csv.DictReader(file))
    assert [(float(row["period"]), row["word"]) for row in rows] == [
        (o["period"], o["word"]) for o in lorenz_run.orbits
    ]
    table = np.loadtxt(
        ptmpi.export(lorenz_run, "paths.csv", trajectories=True), delimiter=",", skiprows=1
    )
    last, orbit = table[table[:, 0] == 47], lorenz_run.orbits[-1]
    np.testing.assert_allclose(
        last[[0, -1], 1:], [[0, *orbit["point"]], [orbit["period"], *orbit["point"]]], atol=1e-8
    )


def test_a_name_like_a_formula_stays_text_in_an_export():
    run = orbits(ptmpi.Map(lambda u, p: u[0] / 2, [(0, 1)], names=["=1+1"]), steps=20)
    assert ",'=1+1," in ptmpi.export(run).read_text()


def test_an_exploding_system_says_so():
    run = orbits(ptmpi.Flow(lambda t, u, p: u[0] ** 2 + 1, [(-1, 1)]), steps=100)
    assert (run.orbits, run.equilibria) == ([], [])
    assert "blow up" in run.warnings[0]


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (
            lambda: ptmpi.Flow(lambda t, u, p: (u[0],), SQUARE),
            {},
            "returns 1 values but the box has 2",
        ),
        (lambda: ptmpi.Map(lambda t, u, p: u, SQUARE), {}, r"called as f\(u, p\)"),
        (
            lambda: ptmpi.Flow(lambda t, u, p: u, [(0, 1), (2, 2)]),
            {},
            "empty or unbounded: range 2",
        ),
        (
            lambda: ptmpi.Flow(lambda t, u, p: (special.j0(u[0]), 1), SQUARE),
            {},
            "cannot compile.*j0",
        ),
        (lambda: ptmpi.Flow(lambda t, u, p: (u[1], u[0]), SQUARE, wrap=["x"]), {}, "is added to x"),
        (lambda: ptmpi.Flow(lambda t, u, p: u, SQUARE, wrap=["theta"]), {}, "wrap names 'theta'"),
        (lambda: f"{EXAMPLES}:duffing", {"vary": {"frequency": (1, 2)}}, "may not follow a varied"),
        (lambda: ptmpi.Flow(lambda t, u, p: (math.cos(t),), [(0, 1)]), {}, "depends on t"),
        (
            lambda: ptmpi.Flow(lambda t, u, p: (math.cos(t),), [(0, 1)], forcing_period=6.28),
            {},
            "does not repeat",
        ),
        (lambda: "rosler", {}, "Did you mean rossler"),
        (lambda: "rossler", {"param": {"d": 1}}, "no parameter 'd'"),
        (lambda: "lorenz", {"vary": {"rho": (1, 2)}}, "no parameter 'rho'"),
        (lambda: "logistic", {"vary": {"a": "4:3"}}, "LOW < HIGH"),
        (lambda: "logistic", {"param": {"a": "many"}}, "a must be a finite number"),
        (lambda: "logistic", {"max_period": 0.5}, "multiples of 1"),
        (lambda: "van-der-pol", {"param": {"mu": 1e4}, "max_period": 1e4}, "stiff"),
    ],
)
def test_bad_input_is_named(make, options, words):
    with pytest.raises(ptmpi.InputError, match=words):
        orbits(make(), **options)


@given(st.lists(st.floats(-50, 50), min_size=4, max_size=4), st.integers(-5, 5))
def test_whole_turns_change_no_distance_and_height_changes_less_than_distance(values, turns):
    space = Space(np.array([-1.0, 0]), np.array([3.0, 7]), np.array([2.5, 0]), 0.0)
    first, second = np.reshape(values, (2, 2, 1))
    turned, distance = np.add(first, [[2.5 * turns], [0]]), space.distance(first, second)
    assert space.distance(turned, second) == pytest.approx(distance, abs=1e-12)
    assert space.distance(space.wrapped(first), first) < 1e-12
    assert abs(space.height(turned) - space.height(second)) <= distance + 1e-12


def test_a_strongly_repelling_cycle_is_the_attracting_one_backwards():
    there, back = (
        orbits("van-der-pol", param={"mu": mu}, max_period=9, steps=50) for mu in (2, -2)
    )
    assert periods(back) == pytest.approx(periods(there), abs=1e-9)
    assert back.orbits[0]["multipliers"][0][0] * there.orbits[0]["multipliers"][1][
        0
    ] == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "a", "expected"),
    [("logistic", 3, [1, 1]), ("logistic", 1, [1]), ("henon", 0.3675, [1])],
)
def test_a_bifurcation_value_adds_no_false_orbits(model, a, expected):
    assert periods(orbits(model, param={"a": a}, max_period=4)) == expected


@pytest.mark.parametrize("strength", [0.3, 0.4, 0.5, 0.6])
def test_a_repelling_cycle_is_found_whichever_lap_returns_closest(strength):
    def rings(t, u, p):
        square = u[0] ** 2 + u[1] ** 2
        growth = p[0] * (square - 1) * (4 - square)
        return growth * u[0] - u[1], growth * u[1] + u[0]

    run = orbits(ptmpi.Flow(rings, [(-2.5, 2.5)] * 2, {"strength": strength}), steps=40, rungs=4)
    assert sorted(math.hypot(*orbit["point"]) for orbit in run.orbits) == pytest.approx([1, 2])


def test_a_false_symmetry_is_named_and_repeats_no_equilibrium():
    lorenz, box = SYSTEMS["lorenz"](), [(-20, 20), (-25, 25), (0, 50)]
    flow = ptmpi.Flow(lorenz.rhs, box, lorenz.params, symmetry=lambda u: (-u[0], u[1], u[2]))
    run = orbits(flow, max_period=2.5, steps=200)
    assert (len(run.orbits), len(run.equilibria)) == (3, 3)
    assert "The symmetry takes 3 of 3 orbits to no orbit" in run.warnings[-1]


def test_a_section_that_the_cycle_misses_is_named():
    cycle = SYSTEMS["van-der-pol"]()
    flow = ptmpi.Flow(cycle.rhs, cycle.box, cycle.params, names=["x", "v"], section=("x", 2.5))
    assert "x rises through 2.5" in str(orbits(flow, steps=40, rungs=4))


def test_points_in_small_units_are_printed_with_their_digits():
    run = orbits(ptmpi.Map(lambda u, p: (u[0] / 4 + 1e-9,), [(0, 3e-9)]), steps=40, rungs=4)
    assert "0.00000000133333333" in str(run)


def test_trajectories_that_escape_are_not_drawn():
    """The spiral grows too slowly to overflow."""
    spiral = ptmpi.Flow(
        lambda t, u, p: (p[0] * u[0] - u[1], p[0] * u[1] + u[0]), SQUARE, {"a": 0.1}
    )
    assert orbits(spiral, steps=40, rungs=4).exhibits["attractor"].size == 0
    run = orbits(spiral, vary={"a": (-0.1, 0.1)}, steps=40, rungs=4)
    assert 0 < np.abs(run.exhibits["diagram"][:, 1]).max() <= 21
    assert ptmpi.plot(run).exists()


def test_a_jump_makes_no_false_multipliers():
    run = orbits(ptmpi.Map(lambda u, p: (2 * u[0]) % 1.0, [(0, 1)]), max_period=4)
    inside = [orbit for orbit in run.orbits if orbit["point"][0] < 1 - 1e-9]
    assert [orbit["period"] for orbit in inside] == [1, 2, 3, 3, 4, 4, 4]
    assert [o["multipliers"][0][0] for o in run.orbits] == pytest.approx(
        [2**n for n in periods(run)]
    )


def test_a_driven_flow_s_multipliers_obey_liouville_and_the_search_outlasts_its_rare_orbits():
    def duffing(t, u, p):
        return u[1], u[0] - u[0] ** 3 - 0.3 * u[1] + 0.5 * math.cos(1.2 * t)

    run = orbits(ptmpi.Flow(duffing, [(-2, 2), (-1.5, 1.5)], forcing_period=2 * math.pi / 1.2))
    products = [np.prod([complex(*pair) for pair in one["multipliers"]]) for one in run.orbits]
    np.testing.assert_allclose(products, np.exp(-0.3 * np.array(periods(run))), rtol=1e-6)
    assert run.run["steps"] > 600
    assert bool(run.warnings) == (run.seen_once * len(run.orbits) > 1.5)


def test_trajectories_that_escape_do_not_set_the_default_period():
    def hyperchaotic(t, u, p):
        x, y, z, w = u
        return -y - z, x + 0.25 * y + w, 3 + x * z, 0.05 * w - 0.5 * z

    flow = ptmpi.Flow(hyperchaotic, [(-110, 30), (-60, 60), (0, 250), (5, 60)])
    run = orbits(flow, steps=200)
    assert periods(run)[0] == pytest.approx(6.190326771, abs=1e-8)


def test_a_stable_cycle_among_forty_coordinates():
    def coupled(u, p):
        return 3.2 * u[0] * (1 - u[0]) + np.sin(7 * (u - u[0])) / 10

    run = orbits(ptmpi.Map(coupled, [(0, 1)] * 40), max_period=2, steps=50, rungs=2)
    assert [one["period"] for one in run.orbits if one["stability"] == "stable"] == [2]


@pytest.mark.parametrize("name", ["henon", "rossler"])
@given(st.lists(st.integers(0, 63), min_size=1, max_size=20))
def test_a_polished_orbit_does_not_depend_on_the_others_in_its_pack(name, chosen):
    polisher, guesses, together = polished(name)
    alone = polisher.close(polisher.roughly, guesses.only(chosen))
    np.testing.assert_array_equal(alone.periods, together.periods[chosen])
    closed = np.isfinite(alone.periods)
    np.testing.assert_array_equal(
        alone.only(closed).nodes, together.only(chosen).only(closed).nodes
    )


@functools.cache
def polished(name):
    search = orbit_search(name, None, None, None, None)
    polisher, generator = search.polisher, np.random.default_rng(1)
    points = polisher.rough.advance(search.dynamics.pilots / 4, search.max_period)
    lengths = generator.integers(1, 5, 64) * (1.0 if name == "henon" else 5.88)
    guesses = polisher.trace(polisher.rough, points, lengths, polisher.rough_nodes)
    together = polisher.close(polisher.roughly, guesses)
    assert 4 < np.isfinite(together.periods).sum() < 60
    return polisher, guesses, together


def test_splicing_goes_on_after_any_number_of_passes():
    run, polisher = orbits("henon", steps=50), polished("henon")[0]
    memory, known = Snapshot(run.path).checkpointed("memory"), len(run.orbits)
    guesses, made = next_guesses(polisher, memory | {"splicing": np.array([70, known - 1, known])})
    assert (len(guesses.periods), list(made["splicing"])) == (0, [71, known, known])
