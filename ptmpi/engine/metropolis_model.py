"""The base of models that explore by Metropolis steps."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas
from ptmpi.kernels.lanes import PACK
from ptmpi.kernels.metropolis import EVALUATED, evaluate, metropolis

_START_ATTEMPTS = 200


class MetropolisModel(Model):
    """Subclasses set `move` and `energy` to bound kernels; see `kernels.metropolis`."""

    lanes = PACK
    move: tuple[int, Any]
    energy: tuple[int, Any]

    def tallies(self) -> dict[str, int]:
        return {"metropolis": 2}

    def evaluate(self, replicas: Replicas) -> None:
        replicas.backend.run(
            evaluate, self.energy, replicas.state, np.zeros(replicas.energy.shape), replicas.energy
        )

    def explore(self, replicas: Replicas, steps: int) -> None:
        replicas.backend.run(metropolis, self.move, self.energy, None, walkers(replicas), steps)

    def start_from(self, fresh_draw: tuple[int, Any], replicas: Replicas) -> bool:
        """Start each replica at its first draw of finite energy. Returns whether all found one."""

        def step(hot: Replicas) -> None:
            metropolis(fresh_draw, self.energy, None, walkers(hot), 1)

        return draw_until_finite(step, replicas, _START_ATTEMPTS)


def walkers(replicas: Replicas) -> tuple[np.ndarray, ...]:
    """The arrays that `metropolis` takes. Spare lanes get a beta of NaN, which moves may skip."""
    beta = (
        replicas.beta if replicas.live[-1, -1] else np.where(replicas.live, replicas.beta, np.nan)
    )
    return replicas.state, replicas.energy, beta, replicas.streams, replicas.tallies["metropolis"]


def draw_until_finite(step: Callable[[Replicas], None], replicas: Replicas, attempts: int) -> bool:
    """Step at beta = 0 until all energies are finite. Replicas that are done get a beta of NaN."""
    replicas.energy[:] = np.inf
    for _ in range(attempts):
        started = np.isfinite(replicas.energy) | ~replicas.live
        if started.all():
            break
        before = (
            {name: array.copy() for name, array in replicas.saved().items()}
            if started.any()
            else {}
        )
        step(dataclasses.replace(replicas, beta=np.where(started, np.nan, 0.0)))
        for name, array in before.items():
            np.copyto(
                replicas.saved()[name],
                array,
                where=started if array.ndim == 2 else started[:, None],
            )
    return bool(np.isfinite(replicas.energy[replicas.live]).all())


def with_evaluations(memory: Arrays, findings: Arrays, now: Round) -> Arrays:
    """Update "evaluations": those on earlier grids, and on this one. A new grid's tallies are zero."""
    counts = np.array([memory["evaluations"][0], findings["metropolis"][..., EVALUATED].sum()])
    regridding = len(now.next_betas) != len(now.betas)
    return memory | {"evaluations": np.array([counts.sum(), 0]) if regridding else counts}
