"""Rare points on one core: a probability against subset simulation, and the double pendulum.

The cost of a probability is the seconds a run times its mean squared relative error over the seeds.
On the pendulum every method has the same number of trajectories, and SciPy's differential
evolution is given ptmpi's own integrator, a generation at a time.
"""

import math
import statistics

import numpy as np
from scipy import optimize

import ptmpi
from benchmarks.tools import one_core, show, timed
from ptmpi.apps.search.built_in import SEARCHES
from ptmpi.apps.search.scores import Energy

QUIET, RADIUS, SEEDS = {"threads": 1, "progress": False}, 0.057, range(1, 61)
EXACT = math.pi**5 / 120 * (RADIUS / 2) ** 10


def subset_simulation(seed, size=20_000, moves=20):
    """Au and Beck (2001) in NumPy: keep the lowest tenth, copy it, and move the copies apart."""
    generator, share, step = np.random.default_rng(seed), 1.0, 0.5
    points = generator.uniform(-1, 1, (10, size))
    while True:
        squares = np.einsum("ij,ij->j", points, points)
        level = max(np.quantile(squares, 0.1), RADIUS**2)
        share, kept = share * (squares < level).mean(), points[:, squares < level]
        if level == RADIUS**2:
            return share
        points, spread = np.resize(kept.T, (size, 10)).T.copy(), kept.std()
        for _ in range(moves):
            moved = points + step * spread * (3.5 * generator.random((10, size)) - 1.75)
            taken = (np.einsum("ij,ij->j", moved, moved) < level) & (np.abs(moved).max(axis=0) < 1)
            np.copyto(points, moved, where=taken)
            step *= math.exp(taken.mean() - 0.3)


def probability_row(name, estimate):
    seconds, values = zip(*(timed(estimate, seed) for seed in SEEDS), strict=True)
    error = np.mean((np.array(values) / EXACT - 1) ** 2)
    return [
        name,
        f"{np.median(seconds):.2f}",
        f"{error**0.5:.1%}",
        f"{np.median(seconds) * error:.5f}",
    ]


def evolved(seed, budget):
    energy = Energy(SEARCHES["double-pendulum"]())
    settings = {
        "popsize": 128,
        "maxiter": budget // 256,
        "tol": 0,
        "polish": False,
        "updating": "deferred",
    }
    return optimize.differential_evolution(
        lambda x: energy.at(x.T), [(-6, 6)] * 2, seed=seed, vectorized=True, **settings
    ).fun


def pendulum_row(name, lowest):
    seconds, values = zip(*(timed(lowest, seed) for seed in SEEDS[:5]), strict=True)
    return [
        name,
        f"{np.median(seconds):.1f}",
        *(f"{pick(values):.1e}" for pick in (statistics.median, min, max)),
    ]


def run(reference):
    def pendulum(**options):
        return lambda seed: ptmpi.search("double-pendulum", seed=seed, **options, **QUIET).best[
            "energy"
        ]

    with one_core():
        rows = [
            probability_row(
                "ptmpi", lambda seed: ptmpi.search("ball", RADIUS, seed=seed, **QUIET).probability
            ),
            probability_row("subset simulation", subset_simulation),
        ]
        show([f"a probability of {EXACT:.1e}", "seconds", "error", "cost"], rows)
        rows = [
            pendulum_row("tempering", pendulum()),
            pendulum_row("beta = 0", pendulum(betas=[0], ladders=256)),
            pendulum_row("differential evolution", lambda seed: evolved(seed, 512_000)),
        ]
        show(["512,000 pendulum trajectories", "seconds", "median distance", "least", "most"], rows)
