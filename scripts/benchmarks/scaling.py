"""Speed on two cores, the cost of the store, and efficiency on 31 ranks with a slow model."""

import dataclasses
import json
import sys
import time

import numpy as np

import ptmpi
from benchmarks.tools import python_json, show
from ptmpi.apps.orbits.lorenz import lorenz_flow
from ptmpi.apps.orbits.search import OrbitSearch
from ptmpi.engine.checkpoint import Archive
from ptmpi.engine.model import Model
from ptmpi.engine.settings import Plan
from ptmpi.parallel.world import current_world

WAIT = 0.01


class Unpolished(OrbitSearch):
    survey, digest, learn, result = Model.survey, Model.digest, Model.learn, Model.result
    begin_round = Model.begin_round
    plan = dataclasses.replace(OrbitSearch.plan, steps=2000, thin=20, until_ess=None)

    def __init__(self, max_period=6.0, flow=None, tolerance=None):
        super().__init__(flow or lorenz_flow(), max_period, tolerance)


class Waiting(Model):
    """A random walk on a standard normal, whose every evaluation waits."""

    state_size = 1
    plan = Plan(rungs=31, ladders=4, steps=500, slow=True)

    def start(self, replicas):
        self.evaluate(replicas)

    def evaluate(self, replicas):
        replicas.energy[:] = replicas.state[:, 0] ** 2 / 2

    def first_betas(self, rungs):
        return np.geomspace(0.01, 1, rungs)

    def explore(self, replicas, steps):
        x, beta = replicas.state[:, 0], replicas.beta
        for _ in range(steps):
            time.sleep(WAIT * x.size)
            proposal = x + replicas.normal() / np.sqrt(beta)
            accept = np.log(replicas.uniform()) < beta * (x * x - proposal * proposal) / 2
            x[accept] = proposal[accept]
        self.evaluate(replicas)


def measure(name, options):
    """On every rank: seconds from the first step to the end of the last commit, and those spent writing."""
    writing = [0.0]

    def clocked(method):
        def wrapper(*arguments):
            began = time.perf_counter()
            method(*arguments)
            writing[0] += time.perf_counter() - began

        return wrapper

    for method in ("write_full_chunks", "_write_share", "_commit"):
        setattr(Archive, method, clocked(getattr(Archive, method)))
    model = {"sampling": Unpolished, "waiting": Waiting}.get(
        name, lambda: OrbitSearch(lorenz_flow(), 6)
    )()
    ptmpi.sample(model, seed=1, progress=False, **(options | {"steps": 20}))
    writing[0] = 0.0
    run = ptmpi.sample(model, seed=1, progress=False, **options)
    if current_world().is_coordinator:
        print([run.run["seconds"], writing[0]])


def seconds(name, ranks=1, repeats=2, **options):
    return min(
        python_json(["-m", __name__, name, json.dumps(options)], ranks) for _ in range(repeats)
    )


def run(reference):
    rows = []
    for name in ("sampling", "with polishing"):
        alone = seconds(name, threads=1, steps=20_000)[0]
        threads = seconds(name, threads=2, steps=20_000)[0]
        ranks = seconds(name, 2, steps=20_000)[0]
        rows.append([name, f"{alone:.2f}", f"{alone / threads:.2f}", f"{alone / ranks:.2f}"])
    show(["lorenz --steps 20000", "one thread, s", "speed-up, 2 threads", "2 ranks"], rows)

    rows = []
    for options in (
        {"steps": 10_000},
        {"steps": 30_000, "checkpoint_every": 5},
        {"steps": 60_000},
    ):
        total, writing = seconds("sampling", repeats=1, threads=1, **options)
        rows.append([json.dumps(options), f"{total:.2f}", f"{writing / total:.1%}"])
    show(["settings", "seconds", "writing and checkpoints"], rows)

    total = seconds("waiting", 31, repeats=1)[0]
    ideal = Waiting.plan.steps * Waiting.plan.ladders * WAIT
    print(f"31 ranks, 10 ms an evaluation: {ideal / total:.1%} efficient over {total:.1f} s")


if __name__ == "__main__":
    measure(sys.argv[1], json.loads(sys.argv[2]))
