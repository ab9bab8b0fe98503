"""Pedigrees under the defaults, and a Gibbs sampler against NumPy, in CPU seconds on one thread.

Times run from the rows in memory to the finished store, once compiled. The pedigrees are
generations that mate at random; "other seed" is the largest difference from a second run.
"""

import itertools
import runpy
import time
import warnings
from pathlib import Path

import numpy as np
import pyagrum

import ptmpi
from benchmarks.tools import show

MADE = runpy.run_path(str(Path(__file__).parents[2] / "tests" / "pedigrees.py"))
QUIET = {"threads": 1, "progress": False}


def cpu_timed(work, *arguments, **keywords):
    began = time.process_time()
    result = work(*arguments, **keywords)
    return time.process_time() - began, result


def measure(rows, repeat=True):
    seconds, run = cpu_timed(ptmpi.pedigree, rows, MADE["FREQUENCIES"], seed=1, **QUIET)
    found, errors = (MADE["as_array"](run[key], rows) for key in ("people", "people_error"))
    difference = "-"
    if repeat:
        again = ptmpi.pedigree(rows, MADE["FREQUENCIES"], seed=2, **QUIET)
        difference = f"{np.abs(found - MADE['as_array'](again.people, rows)).max():.4f}"
    figures = f"{seconds:.2f}", f"{errors.max():.4f}", difference
    return [run.sampled_people, run.run["rungs"], *figures, len(run.warnings)]


def junction_tree(rows):
    """Exact probabilities by pyAgrum's C++ inference, building the network included."""
    pairs = list(itertools.combinations_with_replacement("ABO", 2))
    names = ["".join(pair) for pair in pairs]
    founder = [(2 - (a == b)) * MADE["FREQUENCIES"][a] * MADE["FREQUENCIES"][b] for a, b in pairs]
    mendel = [
        sum(sorted(two) == list(child) for two in itertools.product(m, f)) / 4
        for m in pairs
        for f in pairs
        for child in pairs
    ]
    network, nodes = pyagrum.BayesNet(), {}
    for person, father, mother, _ in rows:
        nodes[person] = node = network.add(pyagrum.LabelizedVariable(person, "", names))
        for parent in filter(None, (father, mother)):
            network.addArc(nodes[parent], node)
        network.cpt(node).fillWith(mendel if father else founder)
    inference = pyagrum.LazyPropagation(network)
    for person, *_, seen in rows:
        if seen:
            inference.addEvidence(
                nodes[person], [float(MADE["blood_type"](n) == seen) for n in names]
            )
    inference.makeInference()
    return {
        person: dict(zip(names, inference.posterior(node).tolist(), strict=True))
        for person, node in nodes.items()
    }


def against_exact(name, rows):
    theirs, exact = cpu_timed(junction_tree, rows)
    ours, run = cpu_timed(ptmpi.pedigree, rows, MADE["FREQUENCIES"], seed=1, **QUIET)
    error = np.abs(MADE["as_array"](run.people, rows) - MADE["as_array"](exact, rows)).max()
    return [name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", f"{error:.0e}"]


def numpy_gibbs(chains, steps):
    generator, y, total = np.random.default_rng(1), np.ones(chains), np.zeros(chains)
    for _ in range(steps):
        x = generator.standard_exponential(chains) / (1 + y)
        y = generator.standard_exponential(chains) / (1 + x)
        total += x
    return total / steps


def run(reference):
    warnings.simplefilter("ignore")

    def population(size, typed):
        return MADE["population"](np.random.default_rng(1), size, size // 10, typed)

    family = MADE["WITH_HALF_SIBLING"]
    measure(family, repeat=False)
    many = [row for n in range(1667) for row in MADE["renamed"](family, f"f{n}")]
    show(
        ["pedigree", "sampled", "rungs", "seconds", "largest error", "other seed", "warnings"],
        [
            ["1,000 people, 60% typed", *measure(population(1000, 0.6))],
            ["1,000 people, 30% typed", *measure(population(1000, 0.3))],
            ["10,000 people, 60% typed", *measure(population(10_000, 0.6))],
            ["10,000 people, 30% typed", *measure(population(10_000, 0.3), repeat=False)],
        ],
    )
    pyagrum.setNumberOfThreads(1)
    narrow = MADE["population"](np.random.default_rng(1), 1000, 8)
    rows = [
        against_exact("1,667 families of six", many),
        against_exact("1,000 people, 8 a generation", narrow),
    ]
    show(
        ["where exact inference is possible", "ptmpi", "pyAgrum", "ratio", "largest difference"],
        rows,
    )
    chains, steps = 32, 400_000
    options = {"rungs": 1, "ladders": chains, "exchange_every": 10_000, "thin": 10_000, **QUIET}
    ptmpi.sample("coupled-exponentials", steps=20, progress=False)
    ours = cpu_timed(ptmpi.sample, "coupled-exponentials", steps=steps, **options)[0]
    theirs = cpu_timed(numpy_gibbs, chains, steps)[0]
    print(
        f"coupled exponentials, {chains} chains: {ours / (chains * steps) * 1e9:.0f} ns a step; "
        f"NumPy over the same chains {theirs / (chains * steps) * 1e9:.0f} ns"
    )
