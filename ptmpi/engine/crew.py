"""Threads that take one job each and finish together.

A `ThreadPoolExecutor` does the same, but its futures cost three times as much at each exchange.
"""

import contextlib
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from ptmpi.parallel.cancellation import Interrupt, interrupt_thread


class Crew:
    def __init__(self, helpers: int) -> None:
        self._queues: list[tuple[SimpleQueue[Any], SimpleQueue[Any]]] = [
            (SimpleQueue(), SimpleQueue()) for _ in range(helpers)
        ]
        self._threads = [
            threading.Thread(target=_serve, args=queues, daemon=True) for queues in self._queues
        ]
        self._is_busy = False
        for thread in self._threads:
            thread.start()

    def run(self, work: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> list[Any]:
        """`work(*job)` for a job on this thread and one on each helper; raises the first failure."""
        self._is_busy = True
        for (orders, _), job in zip(self._queues, jobs[1:], strict=True):
            orders.put((work, job))
        outcomes = [_outcome(work, jobs[0]), *(replies.get() for _, replies in self._queues)]
        self._is_busy = False
        for _, failure in outcomes:
            if failure:
                raise failure
        return [result for result, _ in outcomes]

    def close(self) -> None:
        for orders, _ in self._queues:
            orders.put(None)
        if self._is_busy:  # `run` was cancelled, and the helpers' work may never end
            self._is_busy = False
            for thread in self._threads:
                interrupt_thread(thread)


def _outcome(work: Callable[..., Any], job: tuple[Any, ...]) -> tuple[Any, BaseException | None]:
    try:
        return work(*job), None
    except BaseException as failure:
        return None, failure


def _serve(orders: SimpleQueue[Any], replies: SimpleQueue[Any]) -> None:
    with contextlib.suppress(Interrupt):
        while order := orders.get():
            replies.put(_outcome(*order))
