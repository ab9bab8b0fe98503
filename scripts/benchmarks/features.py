"""Every feature as users run it: from process start and from Python, cold, on two ranks, and larger.

Times are of the wall clock, with every core allowed. Cold is with an empty kernel cache. From
Python it is the second call in a process. The large job is ten times the small one, in the way
that its row says. The last lines are a model that the cache has never seen.
"""

import os
import random
import resource
import runpy
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import ptmpi
from benchmarks.tools import python_command, python_json, show, timed
from ptmpi.cli.parser import parse

ROOT = Path(__file__).parents[2]
ABO = "--frequencies A=0.3,B=0.1,O=0.6"
# The small job, the large one, and what is ten times as large.
JOBS = [
    ("lorenz", "lorenz --max-period 8.8", "orbits"),
    ("orbits rossler", "orbits rossler --max-period 60", "orbits"),
    ("orbits henon", "orbits henon --max-period 16", "orbits"),
    (
        "bifurcation logistic --vary a=3:4",
        "bifurcation logistic --vary a=3:4 --max-period 12",
        "branches",
    ),
    ("search ball --below 0.8", "search ball --below 0.00057", "log probability"),
    ("search double-pendulum", "search double-pendulum --steps 20000", "steps"),
    ("sample mixture", "sample mixture --until-ess 300000", "samples"),
    (
        "sample coupled-exponentials --steps 4000",
        "sample coupled-exponentials --steps 40000",
        "steps",
    ),
    ("ising --lattice 16x16", "ising --lattice 50x50", "spins"),
    ("maxcut 1000.csv --steps 2000", "maxcut 10000.csv --steps 2000", "vertices"),
    ("qubo 1000.csv --steps 2000", "qubo 10000.csv --steps 2000", "variables"),
    (f"pedigree 1000-people.csv {ABO}", f"pedigree 10000-people.csv {ABO}", "people"),
    ("boltzmann 10000-rows.csv", "boltzmann 100000-rows.csv", "rows"),
    (
        "boltzmann 10000-rows.csv --method tempered",
        "boltzmann 100000-rows.csv --method tempered",
        "rows",
    ),
    ("reject normal --draws 1e6", "reject normal --draws 1e7", "draws"),
]
NEW_MODELS = """
import numpy as np, ptmpi
from scipy import stats
def log_likelihood(x, y):
    return -np.sum((y - x[0] - x[1] * np.arange(len(y))) ** 2) / {scale}
posterior = ptmpi.Posterior(log_likelihood, dict(a=stats.norm(), b=stats.norm()), np.ones(10))
flow = ptmpi.Flow(lambda t, u, p: (u[1], {scale} * np.cos(u[0]) * u[1] - u[0]), [(-5, 5)] * 2)
"""


def write_people(generator, size):
    population = runpy.run_path(str(ROOT / "tests" / "pedigrees.py"))["population"]
    lines = [
        ",".join(cell or "" for cell in row) for row in population(generator, size, size // 10)
    ]
    Path(f"{size}-people.csv").write_text("\n".join(["id,father,mother,blood_type", *lines]))


def write_inputs():
    generator = np.random.default_rng(0)
    for size in (1000, 10_000):
        ends = np.repeat(np.arange(size), 3)
        edges = np.c_[
            ends,
            (ends + generator.integers(1, size // 6, len(ends)) * 3 + np.tile([0, 1, 2], size))
            % size,
        ]
        np.savetxt(
            f"{size}.csv",
            np.c_[edges, generator.choice([-1, 1], len(ends))],
            "%d",
            ",",
            header="source,target,weight",
            comments="",
        )
        write_people(generator, size)
        rows = (
            generator.normal(size=(10 * size, 20)) + generator.normal(size=(10 * size, 1)) / 2 > 0
        )
        np.savetxt(f"{10 * size}-rows.csv", rows, "%d", ",")


def from_process_start(command, ranks=1, **environment):
    """Seconds, and the largest rank's peak megabytes."""
    return python_json(
        ["-m", __name__, *python_command(["-m", "ptmpi", *command.split()], ranks)], **environment
    )


def from_python(command):
    options = parse(command.split())
    function = getattr(ptmpi, options.pop("command"))
    return min(timed(function, **options, progress=False)[0] for _ in range(2))


def sampling_row(number, small, large, what):
    cache = {"PTMPI_CACHE_DIR": os.path.abspath(f"cache-{number}")}
    commands = [
        (small, 1),
        (f"{small} --out small-{number}", 1),
        (small, 2),
        (large, 1),
        (large, 2),
    ]
    (cold, _), *warm = (
        from_process_start(f"{command} --seed 1", ranks, **cache) for command, ranks in commands
    )
    times = [
        cold,
        warm[0][0],
        from_python(f"{small} --seed 1"),
        *(seconds for seconds, _ in warm[1:]),
    ]
    for store in Path().glob("*.zarr"):
        shutil.rmtree(store)
    name = small.removesuffix(ABO).removesuffix(" --steps 2000")
    return [
        name,
        *(f"{seconds:.2f}" for seconds in times),
        what,
        f"{warm[0][1]:.0f}; {warm[2][1]:.0f}",
    ]


def run(reference):
    warnings.simplefilter("ignore")
    write_inputs()
    headings = [
        "job",
        "cold",
        "warm",
        "Python",
        "2 ranks",
        "large",
        "on 2 ranks",
        "ten times the",
        "MB",
    ]
    show(headings, [sampling_row(number, *job) for number, job in enumerate(JOBS)])

    ptmpi.lorenz(max_period=10, steps=20_000, thin=1, out="large", progress=False)
    rows = [
        [
            command,
            *(
                f"{value:.{digits}f}"
                for store in ("small-0", "large")
                for value, digits in zip(
                    from_process_start(f"{command} {store}"), (2, 0), strict=True
                )
            ),
        ]
        for command in ("lorenz --help", "show", "export", "plot", "report", "resume")
    ]
    show(["command", "default Lorenz store", "MB", "500 MB and 1,297 orbits", "MB"], rows)

    print(f"lorenz on 31 ranks: {from_process_start('lorenz', 31)[0]:.1f} s")
    Path("mine.py").write_text(NEW_MODELS.format(scale=1 + random.random()))
    for command in ("sample mine.py:posterior", "orbits mine.py:flow"):
        new, empty = (
            from_process_start(f"{command} --steps 2", **cache)[0]
            for cache in ({}, {"PTMPI_CACHE_DIR": os.path.abspath("empty")})
        )
        print(f"{command}, two steps: {new:.1f} s, and {empty:.1f} s with an empty cache")


if __name__ == "__main__":  # a process of its own, whose children are only the command's
    seconds, _ = timed(subprocess.run, sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    print([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024])
