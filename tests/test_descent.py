import numpy as np
import pytest
from test_ising import DRAWS, energy_of, random_hamiltonian

import ptmpi
from ptmpi.apps.spins.descent import descend_to_minima


@pytest.mark.parametrize("kind", DRAWS)
def test_a_descent_ends_where_no_flip_gains(kind):
    hamiltonian = random_hamiltonian(40, 0, DRAWS[kind])
    starts = np.random.default_rng(0).choice(np.int8([-1, 1]), (70, 40))
    minima, energies = descend_to_minima(hamiltonian, starts)
    np.testing.assert_allclose(energies, energy_of(hamiltonian, minima), rtol=1e-12)
    assert (energies < energy_of(hamiltonian, starts)).all()
    for flip in 1 - 2 * np.eye(40, dtype=np.int8):
        assert (energy_of(hamiltonian, minima * flip) >= energy_of(hamiltonian, minima)).all()


def test_a_dense_qubo_stopped_at_once_has_no_improving_flip():
    matrix = np.triu(np.random.default_rng(0).normal(size=(1200, 1200)))
    run = ptmpi.qubo(matrix, steps=1, seed=1, progress=False)
    x, couplings = np.array(run.assignment), np.triu(matrix, 1)
    gains = (1 - 2 * x) * (np.diag(matrix) + (couplings + couplings.T) @ x)
    assert gains.min() > 0
    assert run.best_value == pytest.approx(x @ matrix @ x, rel=1e-12)
