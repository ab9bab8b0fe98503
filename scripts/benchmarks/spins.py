"""Spin updates a second on one core: a whole run against dwave-samplers' simulated annealing.

ptmpi's time runs from the first sweep to the end of the last commit. The peer anneals over the
same range of beta; its set-up time is measured apart and taken off.
"""

import warnings

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

import ptmpi
from benchmarks.tools import one_core, python_json, show, timed
from ptmpi.apps.spins.ground_states import MaxCut
from ptmpi.apps.spins.ising import Ising

UPDATES = 4e9


def as_bqm(hamiltonian):
    couplings = hamiltonian.first, hamiltonian.second, -hamiltonian.couplings
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        -hamiltonian.fields, couplings, hamiltonian.constant, dimod.SPIN
    )


def compare(model):
    size, plan = model.state_size, model.plan
    steps = max(int(UPDATES / (size * plan.rungs * plan.ladders)), 200)
    ptmpi.sample(model, steps=2, progress=False)
    run = ptmpi.sample(model, steps=steps, seed=1, threads=1, progress=False)
    ours = run.run["seconds"] / (steps * size * plan.rungs * plan.ladders)
    bqm, sweeps, betas = as_bqm(model.hamiltonian), int(1e8 / size), run.swaps["betas"]
    ramp = {"beta_range": (max(betas[0], 1e-3), betas[-1]), "beta_schedule_type": "linear"}
    short, long = (
        timed(SimulatedAnnealingSampler().sample, bqm, num_sweeps=n, **ramp)[0]
        for n in (2, sweeps + 2)
    )
    theirs = (long - short) / (sweeps * size)
    return [f"{ours * 1e9:.2f}", f"{theirs * 1e9:.1f}", f"{theirs / ours:.0f}"]


def random_graph(size, edges):
    pairs = np.random.default_rng(0).integers(size, size=(edges, 2))
    return dict.fromkeys(map(tuple, pairs.tolist()), 1)


def run(reference):
    warnings.simplefilter("ignore")
    lattices = [
        ("16", None),
        ("32x32", None),
        ("45x37", None),
        ("8x8x8", "pm"),
        ("8x8x8", "gaussian"),
        ("300x300", None),
        ("1000x1000", None),
    ]
    models = {
        f"{lattice} {glass or ''}": lambda a=lattice, b=glass: Ising(a, None, 1, 0, b, 0)
        for lattice, glass in lattices
    }
    for path in sorted(reference.glob("gset/*.txt")) if reference else ():
        models[path.stem] = lambda path=path: MaxCut(path)
    models["random, 20,000 vertices of degree 10"] = lambda: MaxCut(random_graph(20_000, 100_000))
    with one_core():
        show(
            ["system", "ptmpi, ns", "dwave-samplers, ns", "ratio"],
            [[name, *compare(make())] for name, make in models.items()],
        )

    def seconds(ranks):
        command = [
            "-m",
            "ptmpi",
            "ising",
            "--lattice=48x48",
            "--steps=5000",
            "--threads=1",
            "--json",
        ]
        return min(python_json(command, ranks)["run"]["seconds"] for _ in range(2))

    print(f"48x48 on 2 ranks: {seconds(1) / seconds(2):.2f} times as fast as one thread")
