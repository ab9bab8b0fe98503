"""The exact test of a model's moves: from exact draws they must lead to exact draws."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from ptmpi.engine.block import new_replicas
from ptmpi.engine.model import Arrays, Model
from ptmpi.engine.replicas import Replicas, by_pack, by_replica
from ptmpi.engine.settings import Options, choose_settings
from ptmpi.kernels.streams import REPLICAS

_FALSE_ALARMS = 1e-4  # the chance that a correct model fails


def assert_same_distribution(found: np.ndarray, expected: np.ndarray) -> None:
    """Compare two sets of independent draws (draw, k), column by column (Kolmogorov-Smirnov)."""
    chances = stats.ks_2samp(found, expected, axis=0, method="asymp").pvalue
    worst = int(np.argmin(np.nan_to_num(chances)))
    if not chances[worst] >= _FALSE_ALARMS / len(chances):
        raise AssertionError(
            f"column {worst} does not keep its distribution (p = {chances[worst]:.1e}): its mean "
            f"is {found[:, worst].mean():.4g}, not {expected[:, worst].mean():.4g}."
        )


def _columns(replicas: Replicas) -> np.ndarray:
    columns = np.column_stack([by_replica(replicas.state), by_replica(replicas.energy)])
    return np.asarray(columns[replicas.live.ravel()])


def check_kernel(
    model: Model,
    exact_draws: Callable[[np.random.Generator, int], np.ndarray],
    beta: float = 1.0,
    *,
    steps: int = 20,
    draws: int = 20_000,
    seed: int = 0,
    memory: Arrays | None = None,
) -> None:
    """Raise AssertionError unless exploring at `beta` keeps the distribution of `exact_draws`.

    `exact_draws(generator, n)` returns n independent states, (n, state_size). Each row of the
    state and the energy are compared with fresh draws, and the states must have moved. `memory` stands
    in for what the model would learn in tuning, for a single rung.
    """
    generator = np.random.default_rng(seed)
    model.prepare()
    settings = choose_settings(Options(seed=seed, betas=[1.0]), model.plan, model.first_betas)
    samples = []
    for length in (0, steps):
        replicas = new_replicas(
            model, (seed, REPLICAS), 0, np.zeros(draws, int), memory or model.first_memory(settings)
        )
        replicas.beta[:] = beta
        model.start(replicas)
        states = np.reshape(exact_draws(generator, draws), (draws, model.state_size))
        replicas.state[:] = by_pack(states, model.lanes)
        model.evaluate(replicas)
        before = _columns(replicas)
        model.explore(replicas, length)
        kept_up = _columns(replicas)[:, -1]
        model.evaluate(replicas)
        samples.append(_columns(replicas))
        scale = np.abs(np.nan_to_num(kept_up, posinf=0)).mean()
        if not np.allclose(kept_up, samples[-1][:, -1], rtol=1e-7, atol=1e-7 * scale):
            raise AssertionError("exploring leaves energies that are not those of the states.")
    if np.array_equal(samples[1], before):
        raise AssertionError(f"no state moved in {steps} steps.")
    assert_same_distribution(samples[1], samples[0])
