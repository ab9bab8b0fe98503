"""One rank's block of the grid, and the threads that work on it."""

import dataclasses
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.backends import CPU, Backend
from ptmpi.engine.crew import Crew
from ptmpi.engine.layout import Layout
from ptmpi.engine.model import Arrays, Model
from ptmpi.engine.replicas import Replicas, by_pack
from ptmpi.engine.resources import require_memory
from ptmpi.kernels.streams import WORDS, seed_streams

_WORTH_A_THREAD = 80e-6  # seconds of work below which waking a thread costs more than it saves
_FIXED_BYTES = 8 * (2 + WORDS)  # of every replica: its energy, beta and stream
_WORKING_COPIES = 3  # of the replicas: themselves, their proposals, and a checkpoint being written


def new_replicas(
    model: Model,
    seeds: tuple[int, int],
    first: int,
    rungs: np.ndarray,
    memory: Arrays,
    backend: Backend = CPU,
) -> Replicas:
    """Blank replicas on `rungs`, with the streams of the cells from `first` on.

    `seeds` is the seed and the family of streams.
    """
    packs, lanes = -(-len(rungs) // model.lanes), model.lanes
    tallies = {
        name: rows if isinstance(rows, tuple) else (rows, float)
        for name, rows in model.tallies().items()
    }
    arrays = [(model.state_size, model.state_dtype), *tallies.values()]
    each = sum(rows * np.dtype(kind).itemsize for rows, kind in arrays)
    purpose = f"{len(rungs):,} replicas of this model"
    backend.require_memory(packs * lanes * (each + _FIXED_BYTES), purpose)
    require_memory(
        _WORKING_COPIES * packs * lanes * each,
        purpose,
        "Lower --rungs or --ladders, or spread the run over more machines.",
    )
    streams = backend.create_zeros((packs, WORDS, lanes), np.uint64)
    streams[:] = by_pack(seed_streams(*seeds, first, len(rungs)), lanes)
    return Replicas(
        state=backend.create_zeros((packs, model.state_size, lanes), model.state_dtype),
        energy=backend.create_zeros((packs, lanes)),
        streams=streams,
        tallies={
            name: backend.create_zeros((packs, rows, lanes), kind)
            for name, (rows, kind) in tallies.items()
        },
        beta=backend.create_zeros((packs, lanes)),
        rung=by_pack(rungs, lanes),
        live=np.arange(packs * lanes).reshape(packs, lanes) < len(rungs),
        memory=memory,
        backend=backend,
    )


def _split_packs(packs: int, parts: int) -> list[slice]:
    return [slice(packs * i // parts, packs * (i + 1) // parts) for i in range(parts)]


class Block:
    def __init__(
        self,
        model: Model,
        seeds: tuple[int, int],
        layout: Layout,
        memory: Arrays,
        threads: int,
        backend: Backend,
    ) -> None:
        rungs = np.arange(layout.first, layout.end) // layout.ladders
        self.replicas = new_replicas(model, seeds, layout.first, rungs, memory, backend)
        packs = len(self.replicas.state)
        self.threads = threads = max(min(1 if model.plan.slow else threads, packs), 1)
        cuts = _split_packs(packs, threads if backend.is_host else 1)
        self._parts = (
            [(self.replicas.mapped(operator.itemgetter(cut)), cut) for cut in cuts] if packs else []
        )
        self._crew = Crew(threads - 1)
        self._seconds: dict[Any, float] = {}

    def set_betas(self, betas: np.ndarray) -> None:
        rung = self.replicas.rung
        self.replicas.beta[:] = betas[rung]
        self.neighbour_betas = betas[np.clip([rung - 1, rung, rung + 1], 0, len(betas) - 1)]

    def start(self, model: Model) -> None:
        """Starting states are drawn on the host, so they do not depend on the back end."""
        if self.replicas.backend.is_host:
            self.each_part(lambda replicas, packs: model.start(replicas))
        elif self._parts:
            on_host = self.replicas.copy_to(CPU)
            cuts = _split_packs(len(on_host.state), self.threads)
            parts = [on_host.mapped(operator.itemgetter(cut)) for cut in cuts]
            self.each_thread(lambda thread: model.start(parts[thread]))
            for name, array in self.replicas.saved().items():
                array[:] = on_host.saved()[name]

    def compute_log_weights(self, model: Model) -> np.ndarray:
        """(the rung below, own or above; pack, lane). The coordinator needs them on the host."""
        replicas = self.replicas
        if not replicas.backend.is_host:
            replicas = dataclasses.replace(replicas, energy=np.asarray(replicas.energy))
        return model.log_weight(replicas, self.neighbour_betas)

    def each_part(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`work(replicas, their packs, ...)` for each thread's part, with results in order."""
        return self._share(work, [(*part, *arguments) for part in self._parts])

    def each_thread(self, work: Callable[[int], Any]) -> list[Any]:
        return self._share(work, [(thread,) for thread in range(self.threads)])

    def _share(self, work: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> list[Any]:
        """Whether threads are used may follow the clock, since the results do not depend on it."""
        if len(jobs) < 2:
            return [work(*job) for job in jobs]
        threaded = self._seconds.get(work.__code__, np.inf) > _WORTH_A_THREAD
        began = time.perf_counter()
        results = self._crew.run(work, jobs) if threaded else [work(*job) for job in jobs]
        self._seconds[work.__code__] = (time.perf_counter() - began) / (
            1 if threaded else len(jobs)
        )
        return results

    def close(self) -> None:
        self._crew.close()
