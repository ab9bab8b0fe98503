"""Speed-up of every sampling command on up to 16 threads and 16 ranks, with its default grid.

The time runs from the first step to the end of the last commit, with warm caches.
"""

import concurrent.futures
import os
from pathlib import Path

import numpy as np

from benchmarks.tools import python_json, show

COUNTS = [count for count in (2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
JOBS = [
    "lorenz --steps 4000",
    "lorenz --max-period 10",
    "orbits double-pendulum",
    "bifurcation logistic --vary a=2.8:4",
    "search double-pendulum",
    "sample mixture --steps 20000",
    "ising --lattice 48x48 --steps 2000",
    "maxcut edges.csv --steps 10000",
    "pedigree people.csv --frequencies A=0.3,B=0.1,O=0.6",
    "boltzmann rows.csv --method tempered",
    "reject normal --draws 1e8",
]


def write_inputs():
    generator = np.random.default_rng(0)
    edges = generator.integers(1, 2001, (20_000, 2))
    np.savetxt("edges.csv", edges, "%d", ",", header="source,target", comments="")
    rows = generator.random((5000, 40)) < 0.3 + 0.4 * generator.integers(2, size=(5000, 1))
    header = ",".join(f"c{column}" for column in range(40))
    np.savetxt("rows.csv", rows, "%d", ",", header=header, comments="")
    people = [f"p{index},,," for index in range(400)]
    for index in range(400, 1400):
        father, mother = 2 * generator.integers(index // 2 - 200, index // 2, 2) + [0, 1]
        people.append(f"p{index},p{father},p{mother},{'A' if index % 5 == 0 else ''}")
    Path("people.csv").write_text("\n".join(["id,father,mother,blood_type", *people]))


def measure_seconds(job, ranks=1, threads=1):
    arguments = ["-m", "ptmpi", *job.split(), "--seed=1", f"--threads={threads}", "--json"]
    return python_json(arguments, ranks)["run"]["seconds"]


def run(reference):
    write_inputs()
    with concurrent.futures.ThreadPoolExecutor(len(JOBS)) as pool:
        list(pool.map(measure_seconds, JOBS))  # fills the kernel cache
    headings = [f"{count} {unit}" for unit in ("threads", "ranks") for count in COUNTS]
    rows = []
    for job in JOBS:
        serial = measure_seconds(job)
        times = [
            measure_seconds(job, **{unit: count})
            for unit in ("threads", "ranks")
            for count in COUNTS
        ]
        rows.append([job, f"{serial:.2f}", *(f"{serial / seconds:.1f}" for seconds in times)])
    show(["command", "one core, s", *headings], rows)
