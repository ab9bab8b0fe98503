"""The classic experiment: how far CD-1 and CD-3 end from maximum likelihood, with three variables.

A replica is one repeat, with a data set of each size, and a step is one gradient step.
"""

import math
from typing import Any

import numpy as np

from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.existence import empty_cells
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan
from ptmpi.kernels.compiler import helper, kernel
from ptmpi.kernels.streams import uniform_in

ROWS = (10, 100, 200)
_SITES, _STATES, _PARAMETERS = 3, 8, 6
_UPDATES = (0, 1, 3)  # of each estimator; 0 stands for the exact gradient
_X = np.arange(_STATES)[:, None] >> np.arange(_SITES) & 1
_FEATURES = np.hstack([_X, _X[:, [0, 0, 1]] * _X[:, [1, 2, 2]]]).astype(float)  # of theta, then W
_MEANS = np.array([3.0, 3, 3, -3, -3, -3])


class ClassicExperiment(Model):
    state_size = len(ROWS) * len(_UPDATES) * _PARAMETERS
    plan = Plan(1, 100, 500, burn_in_share=0, exchange_every=50, thin=10)

    def plan_for(self, options: Options) -> Plan:
        options.refuse(
            ("rungs", "betas"), "the experiment has no ladder; --ladders sets its repeats."
        )
        return self.plan

    def tallies(self) -> dict[str, Any]:
        return {"counts": len(ROWS) * _STATES}

    def start(self, replicas: Replicas) -> None:
        counts = replicas.tallies["counts"].reshape(-1, len(ROWS), _STATES)
        for size, rows in enumerate(ROWS):
            truth = _MEANS + np.hstack([replicas.normal() for _ in _MEANS])
            running = np.exp(-(truth[:, None] * _FEATURES).sum(axis=2)).cumsum(axis=1)
            for _ in range(rows):
                states = (running < replicas.uniform() * running[:, -1:]).sum(axis=1)
                counts[np.arange(len(counts)), size, states] += 1

    def evaluate(self, replicas: Replicas) -> None:
        replicas.energy[:] = 0

    def explore(self, replicas: Replicas, steps: int) -> None:
        counts = replicas.tallies["counts"].reshape(-1, len(ROWS), _STATES)
        _ascend(_FEATURES, counts, _estimates(replicas.state), replicas.streams, steps)

    def record(self, replicas: Replicas) -> Arrays:
        estimates = _estimates(replicas.state)
        squares = (estimates[:, :, 1:] - estimates[:, :, :1]) ** 2
        return {"distance": np.sqrt(squares.mean(axis=3))[..., np.newaxis]}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        arrays = self.record(replicas) | replicas.tallies
        return {name: by_replica(values) for name, values in arrays.items()}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        return findings

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        if not memory:
            return {"theta": None, "experiment": []}
        counts = memory["counts"].reshape(-1, len(ROWS), _STATES).astype(int)
        experiment = []
        for size, rows in enumerate(ROWS):
            sets = (Data(np.repeat(_X, seen, axis=0), list("abc")) for seen in counts[:, size])
            # With three variables, empty cells are the only way to have no maximum.
            entry: dict[str, Any] = {
                "rows": rows,
                "no_maximum": np.mean([bool(empty_cells(one)) for one in sets]),
            }
            for updates, distances in zip(
                _UPDATES[1:], memory["distance"][0, :, size].T, strict=True
            ):
                entry[f"cd{updates}"] = {"median": np.median(distances), "distances": distances}
            experiment.append(entry)
        return {"theta": None, "experiment": experiment}


def _estimates(state: np.ndarray) -> np.ndarray:
    return state.reshape(-1, len(ROWS), len(_UPDATES), _PARAMETERS)


@helper
def _fill_after_updates(weights: Any, counts: Any, updates: int, stream: Any, after: Any) -> None:
    """The counts of the states that the rows reach by Gibbs updates of one random site each."""
    after[:] = 0.0
    for start in range(_STATES):
        for _ in range(int(counts[start])):
            state = start
            for _ in range(updates):
                other = state ^ (1 << int(uniform_in(*stream, 0) * _SITES))
                if uniform_in(*stream, 0) * (weights[state] + weights[other]) < weights[other]:
                    state = other
            after[state] += 1.0


@kernel
def _ascend(features: Any, counts: Any, estimates: Any, streams: Any, steps: int) -> None:
    weights, after = np.empty(_STATES), np.empty(_STATES)
    for repeat in range(len(counts)):
        for task in range(steps * len(ROWS) * len(_UPDATES)):
            size, estimator = divmod(task % (len(ROWS) * len(_UPDATES)), len(_UPDATES))
            point, seen, total = estimates[repeat, size, estimator], counts[repeat, size], 0.0
            for state in range(_STATES):
                energy = 0.0
                for i in range(_PARAMETERS):
                    energy += features[state, i] * point[i]
                weights[state] = math.exp(-energy)
                total += weights[state]
            if _UPDATES[estimator]:
                _fill_after_updates(weights, seen, _UPDATES[estimator], (streams, repeat), after)
            for state in range(_STATES):
                share = after[state] / ROWS[size] if _UPDATES[estimator] else weights[state] / total
                for i in range(_PARAMETERS):
                    point[i] += features[state, i] * (share - seen[state] / ROWS[size])
