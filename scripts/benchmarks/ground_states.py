"""Median seconds to the best known value on one core, against dwave-samplers at its best sweep count.

The peer's figure is the median for independent anneals, from its time for one and its rate of
success, at whichever of several sweep counts makes that least. ptmpi's is measured directly.
Both are sampling times: the peer's is what its C++ loop reports.
"""

import math
import shutil
import warnings

import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

import ptmpi
from benchmarks.spins import as_bqm
from benchmarks.tools import one_core, python_json, show, timed
from ptmpi.apps.spins.ground_states import MaxCut, Qubo

# File, best known value, the peer's sweep counts, its seconds for each, and ptmpi's seeds.
CASES = [
    ("gset/G1.txt", 11624, (300, 1000, 3000), 2, 21),
    ("gset/G11.txt", 564, (1000, 3000, 10_000), 2, 21),
    ("gset/G43.txt", 6660, (1000, 3000, 10_000), 4, 21),
    ("qubo/bqp250-1.sparse", -45607, (10, 30, 100, 300), 0.3, 21),
    ("qubo/bqp500-1.sparse", -116586, (30, 100, 300, 1000), 0.5, 21),
    ("gset/G22.txt", 13359, (3000, 10_000, 30_000), 20, 15),
    ("gset/G14.txt", 3064, (100_000,), 20, 2),
]
PATIENCE = 10.0  # seconds for each of ptmpi's runs


def peer(model, target, sweep_counts, budget):
    bqm, sampler, medians, best = as_bqm(model.hamiltonian), SimulatedAnnealingSampler(), [], np.inf
    for sweeps in sweep_counts:
        trial = sampler.sample(bqm, num_sweeps=sweeps, num_reads=2, seed=0)
        reads = max(int(2e9 * budget / trial.info["timing"]["sampling_ns"]), 1)
        found = sampler.sample(bqm, num_sweeps=sweeps, num_reads=reads, seed=1)
        each = found.info["timing"]["sampling_ns"] / 1e9 / reads
        rate = np.mean(found.record.energy <= target / model.value_per_energy + 1e-6)
        medians.append(
            each * max(math.log(0.5) / math.log1p(-min(rate, 0.999)), 1) if rate else np.inf
        )
        best = min(best, found.first.energy)
    return min(medians), best * model.value_per_energy


def run(reference):
    if reference is None:
        print("skipped: needs --reference")
        return
    warnings.simplefilter("ignore")
    rows = []
    for name, target, sweep_counts, budget, seeds in CASES:
        command, kind = ("qubo", Qubo) if name.startswith("qubo") else ("maxcut", MaxCut)
        model, times, values = kind(reference / name, target), [], []
        with one_core():
            ptmpi.sample(model, steps=100, progress=False)
            for seed in range(seeds):
                found = ptmpi.sample(model, seed=seed, threads=1, max_time=PATIENCE, progress=False)
                times.append(found.run["sampling_seconds"] if found.target_reached else np.inf)
                values.append(found[model.value_key])
                shutil.rmtree(found.path)
            middle = np.argsort(times)[seeds // 2]
            arguments = [
                command,
                reference / name,
                f"--target={target}",
                f"--seed={middle}",
                f"--max-time={PATIENCE}",
            ]
            whole, _ = timed(python_json, ["-m", "ptmpi", *arguments, "--json"])
            theirs, their_best = peer(model, target, sweep_counts, budget)
        ours, best = np.median(times), min(values, key=lambda value: value / model.value_per_energy)
        rows.append(
            [
                name,
                f"{ours:.2g}",
                f"{whole:.2f}",
                f"{theirs:.2g}",
                f"{theirs / ours:.1f}" if ours < np.inf else "-",
                best,
                f"{their_best:.0f}",
            ]
        )
    show(["file", "ptmpi", "from process start", "dwave-samplers", "ratio", "best", "theirs"], rows)
