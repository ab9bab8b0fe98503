"""An in-memory copy of a recent state, to commit after a failure or a cancellation."""

import copy
from collections.abc import Callable

import numpy as np

from ptmpi.engine.sampler import Sampler
from ptmpi.engine.settings import Settings


class RecoveryPoint:
    """This rank's state at the end of a synchronization. `step` is None while there is none.

    The draws are not copied: later ones are appended behind them, until the chunk is full. So
    `capture` must be called whenever a full chunk has gone to the writer.
    """

    def __init__(self) -> None:
        self.step: int | None = None
        self._arrays: dict[str, np.ndarray] = {}

    def capture(self, sampler: Sampler) -> None:
        self.step = None
        for name, array in sampler.block.replicas.saved().items():
            if name in self._arrays and self._arrays[name].shape == array.shape:
                self._arrays[name][:] = np.asarray(array)
            else:
                self._arrays[name] = np.asarray(array).copy()
        self._settings, self._betas = sampler.settings, sampler.betas
        self._draws, self._schedule = sampler.draws, sampler.schedule
        self._memory = dict(sampler.memory)  # rounds replace these arrays, never modify them
        self._ledger = type(sampler.ledger)(*map(copy.copy, sampler.ledger))
        self.step = sampler.step

    def restore(self, create_sampler: Callable[[Settings], Sampler]) -> Sampler:
        """A new sampler in this state. An abandoned thread may still modify the old one."""
        assert self.step is not None
        sampler = create_sampler(self._settings)
        sampler.step, sampler.ledger = self.step, self._ledger
        sampler.draws, sampler.schedule = self._draws, self._schedule
        sampler.memory.update(self._memory)
        sampler.set_betas(self._betas)
        for name, array in sampler.block.replicas.saved().items():
            array[:] = self._arrays[name]
        return sampler
