"""Thermodynamics against exact answers, within four of the runs' own errors."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import image
from scipy import special
from support import assert_refused, assert_same_run, cli, flags, z_score

import ptmpi
from ptmpi.apps.spins.ground_states import GroundStates
from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.apps.spins.lattices import exact_curves
from ptmpi.apps.spins.model import SpinModel
from ptmpi.engine.block import new_replicas
from ptmpi.engine.replicas import by_replica
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import load, select, store
from ptmpi.kernels.sweeps import heat_bath
from ptmpi.testing import check_kernel

QUIET = {"seed": 1, "progress": False}
SQUARE = {
    0.3: (-0.70453267, 0.28651900),
    0.4406868: (-1.45306490, 1.49870489),
    0.5: (-1.74553067, 0.72550877),
}


def assert_agrees(rung, **exact):
    for name, value in exact.items():
        assert abs(rung[name] - value) <= 4 * rung[f"{name}_error"] + 1e-12, name
        assert rung[f"{name}_error"] < 0.1 * max(abs(value), 1), name


def test_the_ring():
    assert_agrees(ptmpi.ising(16, betas=[1], **QUIET).rungs[0], energy=-0.7685692)
    assert_agrees(
        ptmpi.ising("16", field=0.1, betas=[1], **QUIET).rungs[0],
        energy=-0.8755264,
        magnetization=0.5896287,
    )


def test_the_square_lattice():
    run = ptmpi.ising("16x16", betas=list(SQUARE), steps=100_000, **QUIET)
    for rung, (energy, specific_heat) in zip(run.rungs, SQUARE.values(), strict=True):
        assert_agrees(rung, energy=energy, specific_heat=specific_heat)


def test_one_free_spin():
    rung = ptmpi.ising(1, field=1, betas=[1], **QUIET).rungs[0]
    assert_agrees(rung, magnetization=2 * 0.880797 - 1)


def test_the_exact_curves_are_the_published_values():
    curves = exact_curves([16, 16], 1, 0, np.array(list(SQUARE)))
    np.testing.assert_allclose(
        np.c_[curves["energy"], curves["specific_heat"]], list(SQUARE.values()), atol=2e-6
    )
    ring = exact_curves([16], 1, 0.1, np.ones(1))
    np.testing.assert_allclose(
        [ring["energy"], ring["magnetization"]], [[-0.8755264], [0.5896287]], atol=1e-6
    )


@pytest.mark.parametrize(
    ("shape", "coupling", "field"), [([5, 7], 1, 0), ([2, 6], -2, 0), ([7], -1, 0.3)]
)
def test_default_runs_follow_the_exact_curves(shape, coupling, field):
    run = ptmpi.ising(shape, coupling=coupling, field=field, **QUIET)
    rungs = run.rungs[1::3]
    curves = exact_curves(shape, coupling, field, np.array([rung["beta"] for rung in rungs]))
    for place, rung in enumerate(rungs):
        assert_agrees(rung, **{name: values[place] for name, values in curves.items()})
    assert run.warnings == []
    assert image.imread(ptmpi.plot(run))[..., :3].std() > 0.05


def every_state(size):
    return np.array(list(itertools.product([-1, 1], repeat=size)))


def random_couplings(size, seed):
    generator = np.random.default_rng(seed)
    return np.triu(generator.normal(size=(size, size)) * (generator.random((size, size)) < 0.4), 1)


@pytest.mark.parametrize(("size", "seed"), [(5, 0), (11, 1), (16, 2)])
def test_every_quantity_agrees_with_enumeration(size, seed):
    couplings, spins = random_couplings(size, seed), every_state(size)
    energies, m = (
        -((spins @ couplings) * spins).sum(axis=1) - 0.37 * spins.sum(axis=1),
        spins.mean(axis=1),
    )
    for rung in ptmpi.ising(graph=couplings, field=0.37, **QUIET).rungs[1::4]:
        beta = rung["beta"]
        p = special.softmax(-beta * energies)
        assert_agrees(
            rung,
            energy=p @ energies / size,
            magnetization=p @ m,
            abs_magnetization=p @ abs(m),
            specific_heat=beta**2 * (p @ energies**2 - (p @ energies) ** 2) / size,
            susceptibility=beta * size * (p @ m**2 - (p @ m) ** 2),
            binder=1 - p @ m**4 / (3 * (p @ m**2) ** 2),
            overlap_squared=((spins.T * p @ spins) ** 2).mean(),
            free_energy=-special.logsumexp(-beta * energies) / (beta * size),
        )


def random_hamiltonian(size, seed, draw):
    generator = np.random.default_rng(seed)
    first, second = generator.integers(size, size=(2, 3 * size))
    return Hamiltonian(first, second, draw(generator, 3 * size), draw(generator, size))


def energy_of(hamiltonian, spins):
    products = spins[:, hamiltonian.first] * spins[:, hamiltonian.second]
    return hamiltonian.constant - products @ hamiltonian.couplings - spins @ hamiltonian.fields


DRAWS = {
    np.int8: lambda generator, n: 0.25 * generator.integers(-3, 4, n),
    np.int16: lambda generator, n: generator.integers(-256, 256, n) / 4,
    np.int32: lambda generator, n: generator.integers(-(10**7), 10**7, n) / 4,
    np.float64: lambda generator, n: generator.normal(size=n),
}


@pytest.mark.parametrize(
    ("kind", "seeks_best"), [*((kind, False) for kind in DRAWS), (np.int8, True)]
)
def test_the_sweep_keeps_exact_draws_exact_and_a_wrong_one_is_caught(kind, seeks_best):
    hamiltonian = random_hamiltonian(8, 0, DRAWS[kind])
    model = GroundStates(None, hamiltonian, None) if seeks_best else SpinModel(hamiltonian)
    assert model.graph.doubled.dtype == kind
    spins, beta = every_state(8), 1 / model.hamiltonian.typical_field()

    def draws_at(beta):
        p = special.softmax(-beta * energy_of(model.hamiltonian, spins))
        return lambda generator, count: generator.choice(spins, count, p=p)

    memory = {"ends": np.full(2, beta)}  # so that a search does not anneal
    check_kernel(model, draws_at(beta), beta, memory=memory)
    with pytest.raises(AssertionError, match="does not keep"):
        check_kernel(model, draws_at(1.1 * beta), beta, memory=memory)


@given(
    st.integers(1, 40),
    st.integers(0, 1000),
    st.sampled_from(list(DRAWS)),
    st.sampled_from([1e-9, 1, 1e9]),
)
def test_the_running_energy_is_the_true_energy(size, seed, kind, scale):
    model = SpinModel(
        random_hamiltonian(size, seed, lambda generator, n: scale * DRAWS[kind](generator, n))
    )
    replicas = new_replicas(model, (seed, 0), 0, np.zeros(3, int), {})
    replicas.beta[:] = 0.5 / model.hamiltonian.typical_field()
    model.start(replicas)
    model.explore(replicas, 30)
    expected = energy_of(model.hamiltonian, by_replica(replicas.state))
    np.testing.assert_allclose(
        replicas.energy[0], expected, rtol=0, atol=1e-10 * model.hamiltonian.typical_field()
    )


@kernel
def _thresholds(log2_odds, bits, out):
    store(
        out,
        0,
        select(heat_bath(load(log2_odds, 0, 64), np.float32(1), load(bits, 0, 64)), 1.0, 0.0),
    )


def test_the_chance_of_opposing_the_field_is_right_to_a_part_in_a_million():
    log2_odds, out = np.linspace(0, 31, 64, dtype=np.float32), np.empty(64)
    exact = 2.0**32 / (1 + 2.0 ** log2_odds.astype(float))
    for bits, expected in ((exact * (1 - 1e-6) - 2, 1), (exact * (1 + 1e-6) + 2, 0)):
        _thresholds(log2_odds, np.maximum(bits, 0).astype(np.uint32), out)
        assert (out == expected).all()


def test_errors_have_the_right_size():
    rungs = [
        ptmpi.ising(16, betas=[1], steps=2000, ladders=8, seed=seed, progress=False).rungs[0]
        for seed in range(40)
    ]
    exact = exact_curves([16], 1, 0, np.ones(1))
    for name in ("energy", "specific_heat"):
        scores = np.array([(rung[name] - exact[name][0]) / rung[f"{name}_error"] for rung in rungs])
        assert 0.55 < np.sqrt(np.mean(scores**2)) < 1.45
        assert abs(z_score(scores, 0)) < 4


def test_no_couplings_and_no_field():
    rung = ptmpi.ising("3x3", coupling=0, **QUIET).rungs[-1]
    assert_agrees(rung, energy=0, free_energy=-np.log(2) / rung["beta"], overlap_squared=1 / 9)


@pytest.mark.parametrize("options", [{"lattice": "40x40"}, {"lattice": "6x6", "betas": [2]}])
def test_an_ordered_state_turns_to_a_weak_field(options):
    """Flipping all spins gives mean(m) = mean(|m| tanh(beta H N |m|)), and |m| hardly varies."""
    run = ptmpi.ising(field=0.002, **options, **QUIET)
    rung = run.rungs[-1]
    size = rung["abs_magnetization"]
    assert_agrees(rung, magnetization=size * np.tanh(rung["beta"] * 0.002 * run.spins * size))


def test_ladders_that_are_stuck_in_stripes_say_so():
    assert "ladders disagree" in ptmpi.ising("32x32", betas=[1], **QUIET).warnings[0]


def test_a_large_lattice_that_is_still_cooling_says_so():
    assert "still drifts" in ptmpi.ising("200x200", betas=[0.7], steps=100, **QUIET).warnings[0]


@pytest.mark.parametrize(("ranks", "ladders"), [(2, 32), (5, 7), (9, 130)])
def test_ranks_and_resume_change_no_bit(ranks, ladders):
    options = {
        "lattice": "5x6x3",
        "glass": "gaussian",
        "field": 0.01 * (ranks > 2),
        "seed": 3,
        "rungs": 6,
        "ladders": ladders,
        "burn_in": 200,
    }
    assert cli("ising", *flags(options), "--steps=333", "--out=run", ranks=ranks).returncode == 0
    assert (
        len(json.loads(cli("resume", "run", "--steps=700", "--json", ranks=3).stdout)["rungs"]) == 6
    )
    assert_same_run("run", ptmpi.ising(steps=700, progress=False, **options).path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--lattice"),
        ("--lattice 4x0", "32x32"),
        ("--lattice 4 --field nan", "--field"),
        ("--lattice 40000x40000", "GB"),
        ("--lattice 100000x100000x100000", "spins"),
    ],
)
def test_bad_input(arguments, words):
    assert_refused(cli("ising", *arguments.split()), words)
