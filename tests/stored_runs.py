"""A tiny run of each kind. `python tests/stored_runs.py NAME...` writes them to the current folder.

tests/stores holds those that the first release with each kind wrote. They are never written again.
"""

import sys

import numpy as np

import ptmpi

FAMILY = [("a", "", "", "A"), ("b", "", "", "B"), ("c", "a", "b", "O"), ("d", "a", "b", "")]
ROWS = np.random.RandomState(0).randint(2, size=(60, 3))
EDGES = {(0, 1): 1, (1, 2): 2, (2, 3): -1, (0, 3): 3}
TINY = {"rungs": 3, "ladders": 2, "steps": 60, "burn_in": 20, "thin": 10}
LEARNING = {"method": "tempered", "rungs": 2, "steps": 300, "burn_in": 200, "thin": 50}

# The command, its problem and its options.
RUNS = {
    "posterior": ("sample", "normal", TINY),
    "ising": ("ising", "4x4", TINY),
    "maxcut": ("maxcut", EDGES, TINY),
    "qubo": ("qubo", EDGES, TINY),
    "gibbs": ("sample", "coupled-exponentials", TINY),
    "orbits": ("orbits", "henon", TINY | {"max_period": 2, "param": {"a": 0.5}}),
    "bifurcation": ("orbits", "henon", TINY | {"max_period": 2, "vary": {"a": (3, 3.1)}}),
    "search": ("search", "tent", TINY | {"below": -1}),
    "pedigree": ("pedigree", FAMILY, TINY | {"frequencies": {"A": 0.3, "B": 0.1, "O": 0.6}}),
    "exact": ("boltzmann", ROWS, {"draws": 64}),
    "tempered": ("boltzmann", ROWS, LEARNING),
    "reject": ("reject", "normal", {"draws": 64}),
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        command, problem, options = RUNS[name]
        getattr(ptmpi, command)(problem, **options, seed=1, out=f"{name}.zarr", progress=False)
