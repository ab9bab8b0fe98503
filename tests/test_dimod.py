"""The dimod sampler, with the arguments of dwave-samplers."""

import unittest

import numpy as np
import pytest
from scipy import stats
from support import python

import ptmpi

dimod = pytest.importorskip("dimod")
pytest.importorskip("dimod.testing")
from ptmpi.dimod import ParallelTemperingSampler  # noqa: E402

SAMPLER = ParallelTemperingSampler()
BQM = dimod.generators.gnp_random_bqm(12, 0.5, "SPIN", random_state=0)


@dimod.testing.load_sampler_bqm_tests(ParallelTemperingSampler)
class TestDimod(unittest.TestCase):
    def test_the_interface(self):
        dimod.testing.assert_sampler_api(SAMPLER)
        qubo = {("a", "a"): -1, ("a", "b"): 2, ("b", "b"): -2}
        assert SAMPLER.sample_qubo(qubo).first.sample == {"a": 0, "b": 1}


@pytest.mark.parametrize("options", [{}, {"proposal_acceptance_criteria": "Gibbs"}, {"rungs": 8}])
def test_the_optimum_is_found(options):
    samples = SAMPLER.sample(BQM, num_reads=5, seed=1, **options)
    dimod.testing.assert_sampleset_energies(samples, BQM)
    expected = dimod.ExactSolver().sample(BQM).first.energy
    assert samples.record.energy == pytest.approx([expected] * 5)


def test_a_target_ends_the_search():
    target = dimod.ExactSolver().sample(BQM).first.energy + 1e-9
    samples = SAMPLER.sample(BQM, target=target, num_sweeps=10**6, seed=1)
    assert samples.first.energy <= target
    assert samples.info["num_sweeps"] < 1000


def test_the_defaults_are_one_read_of_1000_sweeps():
    samples = SAMPLER.sample(BQM, num_reads=None, num_sweeps=None)
    assert (len(samples), samples.info["num_sweeps"]) == (1, 1000)


def test_zero_sweeps_return_the_initial_states():
    bqm = dimod.BQM({"b": 1, "a": -2, 3: 1}, {}, 0, "BINARY")
    states = [{3: 1, "a": 0, "b": 0}, {3: 0, "a": 0, "b": 1}]
    samples = SAMPLER.sample(bqm, num_sweeps=0, initial_states=states)
    assert [dict(sample) for sample in samples.samples(sorted_by=None)] == states
    tiled = SAMPLER.sample(bqm, None, 4, 0, initial_states=states, initial_states_generator="tile")
    assert [dict(sample) for sample in tiled.samples(sorted_by=None)] == 2 * states


def test_a_cold_anneal_stays_in_the_local_minimum_where_it_starts():
    bqm = dimod.BQM({"b": 0.1, "a": 0.1}, {("a", "b"): -1}, 0, "SPIN")
    states = [{"a": 1, "b": 1}, {"a": -1, "b": -1}]
    samples = SAMPLER.sample(bqm, beta_range=[50, 100], initial_states=states)
    assert samples.record.energy == pytest.approx([-0.8, -1.2])


@pytest.mark.parametrize(
    "options",
    [
        {"beta_range": [0.7, 0.7], "num_sweeps": 100},
        {
            "beta_range": [0, 0.7],
            "beta_schedule_type": "linear",
            "num_sweeps": 200,
            "num_sweeps_per_beta": 100,
        },
        {
            "beta_schedule": [3, 0.7],
            "beta_schedule_type": "custom",
            "num_sweeps_per_beta": 100,
            "proposal_acceptance_criteria": "Gibbs",
        },
    ],
)
def test_explicit_betas_give_boltzmann_samples(options):
    bqm = dimod.BQM({0: 0.3, 1: -0.1}, {(0, 1): 0.6}, 0, "SPIN")
    energies = SAMPLER.sample(bqm, num_reads=4000, seed=1, **options).record.energy
    levels, counts = np.unique(energies.round(9), return_counts=True)
    weights = np.exp(-0.7 * levels)
    assert len(levels) == 4
    assert stats.chisquare(counts, 4000 * weights / weights.sum()).pvalue > 1e-4


def test_the_interrupt_function_is_called_after_each_read():
    answers = iter([False, False, True])
    assert len(SAMPLER.sample(BQM, num_reads=10, interrupt_function=lambda: next(answers))) == 3


def test_threads_and_ranks_do_not_change_the_reads():
    script = (
        "import dimod; from ptmpi.dimod import ParallelTemperingSampler as Sampler\n"
        "bqm = dimod.generators.gnp_random_bqm(12, 0.5, 'SPIN', random_state=0)\n"
        "samples = Sampler().sample(bqm, [1, 1], 2500, 5, seed=1)\n"
        "assert samples.record.energy.sum() == {!r}"
    )
    single, threaded = (SAMPLER.sample(BQM, [1, 1], 2500, 5, seed=1, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(single.record.sample, threaded.record.sample)
    process = python("-c", script.format(float(single.record.energy.sum())), ranks=2)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"randomize_order": True}, "randomize_order"),
        ({"num_reads": 0}, "num_reads"),
        ({"num_sweeps": -1}, "num_sweeps must be"),
        ({"num_sweeps": 10, "num_sweeps_per_beta": 3}, "multiple of"),
        ({"beta_range": [0, 1]}, "cannot hold 0"),
        ({"beta_range": 5}, "beta_range must be"),
        ({"beta_schedule": [1, 2]}, "together"),
        (
            {"beta_schedule": [1], "beta_schedule_type": "custom", "num_sweeps": 5},
            "Drop num_sweeps",
        ),
        ({"proposal_acceptance_criteria": "Glauber"}, "Metropolis"),
        ({"initial_states": {"x": 1}}, "mismatch between variables"),
        ({"target": 0, "beta_range": [1, 2]}, "beta_range applies to annealing"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(ptmpi.InputError, match=message):
        SAMPLER.sample(BQM, **options)
