"""Each job at the limit that its page states, with 4 GB of memory and --max-time 150."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.features import ABO, write_people
from benchmarks.tools import python_command, python_json, show, timed

MEMORY, SECONDS = 4 * 10**9, 150
MODELS = """
import numpy as np, ptmpi
from scipy import stats
def ring(t, u, p):
    return (np.roll(u, -1) - np.roll(u, 2)) * np.roll(u, 1) - u + 1.2
flow = ptmpi.Flow(ring, [(-2, 3)] * 50)
ball = ptmpi.Search(lambda x: (x * x).sum(), [(-1, 1)] * 300)
posterior = ptmpi.Posterior(lambda x: -0.5 * ((x - 1) ** 2).sum(), {"x": stats.norm(np.zeros(300), 3)})
gibbs = ptmpi.Gibbs({"x": lambda x, rng: rng.normal(x[::-1] / 2)}, {"x": np.zeros(10_000)})
"""
JOBS = {
    "periods of 200 iterations": "orbits logistic --max-period 200",
    "20,000 orbits of a flow": "orbits rossler --max-period 180",
    "500 branches": "bifurcation logistic --vary a=3:4 --max-period 14",
    "a flow of 50 coordinates": "orbits models.py:flow",
    "a search in 300 dimensions": "search models.py:ball",
    "a posterior of 300 parameters": "sample models.py:posterior",
    "a Gibbs sampler of 10,000": "sample models.py:gibbs",
    "a pedigree of 50,000 people": f"pedigree 50000-people.csv {ABO}",
    "an exact machine of 32 columns": "boltzmann 32.csv --method exact",
    "a machine of 500 columns": "boltzmann 500.csv --l2 0.001",
    "2^24 replicas": "ising --lattice 4 --rungs 256 --ladders 65536 --steps 20",
    "10^9 draws": "reject normal --draws 1e9",
}


def run(reference):
    generator = np.random.default_rng(0)
    Path("models.py").write_text(MODELS)
    write_people(generator, 50_000)
    for columns in (32, 500):
        rows = generator.normal(size=(10_000, columns)) + generator.normal(size=(10_000, 1)) / 4 > 0
        np.savetxt(f"{columns}.csv", rows, "%d", ",")
    rows = []
    for name, command in JOBS.items():
        rows.append([name, *python_json(["-m", __name__, *command.split()])])
        shutil.rmtree("capped.zarr", ignore_errors=True)
    show(["job", "seconds", "MB", "outcome"], rows)


def outcome(done):
    if done.returncode not in (0, 75):
        return done.stderr.strip().splitlines()[-1]
    run = json.loads(done.stdout)["run"]
    return f"{run['status']} at step {run['step']:,}"


if __name__ == "__main__":  # a process of its own, whose only child is the command
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    options = f"--seed 1 --out capped.zarr --json --max-time {SECONDS}".split()
    command = python_command(["-m", "ptmpi", *sys.argv[1:], *options])
    seconds, done = timed(subprocess.run, command, capture_output=True, text=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(json.dumps([round(seconds), round(peak), outcome(done)]))
