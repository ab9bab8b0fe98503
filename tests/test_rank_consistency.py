"""Ranks whose problems differ in ways that a few probes do not show."""

import pytest
from support import python

HEADER = """
import numpy as np, ptmpi
from mpi4py import MPI
centre = 0.61 + 0.1 * MPI.COMM_WORLD.rank
"""
SEARCH = "ptmpi.search(ptmpi.Search(lambda x: {}, [(0, 1)]), seed=1, steps=200, progress=False)"
SCRIPTS = {
    "compiled search": SEARCH.format("min(abs(x[0] - centre) / 0.004, 1.0)"),
    "Python search": SEARCH.format("float(repr(float(min(abs(x[0] - centre) / 0.004, 1.0))))"),
    "dimod": """
import dimod
from ptmpi.dimod import ParallelTemperingSampler
ParallelTemperingSampler().sample(dimod.BQM({"a": centre}, {("a", "b"): 1}, 0, "SPIN"), seed=1)
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_ranks_with_different_problems_are_refused(name):
    if name == "dimod":
        pytest.importorskip("dimod")
    done = python("-c", HEADER + SCRIPTS[name], ranks=2)
    assert done.returncode != 0
    assert "seed whatever" in done.stderr


def test_start_may_set_up_what_evaluate_reads():
    script = """
class Walk(ptmpi.Model):
    state_size = 1
    def start(self, replicas):
        self.origin = 3.0
        self.evaluate(replicas)
    def evaluate(self, replicas):
        replicas.energy[:] = (replicas.state[:, 0] - self.origin) ** 2
    def explore(self, replicas, steps):
        self.evaluate(replicas)
print(ptmpi.sample(Walk(), steps=20, seed=1, progress=False).status)
"""
    done = python("-c", HEADER + script, ranks=2)
    assert done.stdout.count("finished") == 2, done.stderr
