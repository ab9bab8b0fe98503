"""The ranks of a job. `World` itself is a job of one process, which needs no MPI library."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from ptmpi.parallel import cancellation
from ptmpi.parallel.launcher import detect_launch

if TYPE_CHECKING:
    import numpy as np

T = TypeVar("T")


class World:
    """Every method but `trade` is collective: all ranks call it, in the same order."""

    rank, size = 0, 1
    library: str | None = None
    allows_worker_thread = True  # whether a thread other than the caller's may communicate
    longest_work_seconds = 0.0  # between two collective calls; a failed rank allows for that

    @property
    def is_coordinator(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the coordinator; an empty list elsewhere."""
        return [value]

    def broadcast(self, value: T) -> T:
        """The coordinator's value."""
        return value

    def any_rank(self, condition: bool) -> bool:
        """Whether `condition` holds on at least one rank."""
        return condition

    def wait_for_ranks(self) -> None:
        """A barrier at the start of a call, which says what it waits for if that takes long."""

    def collect(self, rows: np.ndarray, inbox: np.ndarray, bounds: np.ndarray, flags: int) -> int:
        """Put rank r's rows in the coordinator's `inbox` from `bounds[r]`, and OR the flags there."""
        inbox[:] = rows
        return flags

    def announce(self, array: np.ndarray) -> None:
        """Overwrite `array` with the coordinator's."""

    def trade(self, parcels: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Swap a parcel for one of the same size with each of the ranks named."""
        return parcels

    def hold(self, failure: Exception) -> None:
        """Keep this rank's failure for `share_failure`, which must follow soon."""
        raise failure

    @property
    def has_failed(self) -> bool:
        return False

    def share_failure(self) -> None:
        """Raise on every rank the first failure that any of them holds."""

    def is_shared(self, failure: BaseException) -> bool:
        """Whether all ranks have raised `failure`, so that they can go on communicating."""
        return True

    def mark_shared(self, failure: BaseException) -> None:
        """Declare that all ranks are about to raise the shared `failure` again."""

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """End all ranks if an error that they do not share leaves this block."""
        yield

    def together(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work`, which must not communicate, on every rank. If it fails on one, all raise."""
        result: Any = None
        try:
            result = cancellation.run_section(work, *arguments)
        except Exception as failure:
            self.hold(failure)
        self.share_failure()
        return result

    def on_coordinator(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work` on the coordinator, and give every rank its result or its failure."""
        result: Any = self.together(lambda: work(*arguments) if self.is_coordinator else None)
        return self.broadcast(result)

    def run_cancellable(
        self,
        work: Callable[[], T],
        is_python: bool,
        before_sharing: Callable[[], None] = lambda: None,
    ) -> T:
        """Run collective `work` such that its sections can be cancelled even in compiled code.

        With `is_python` it stays on the main thread, which users' code may need for its own
        signals. If a section is abandoned, `before_sharing` must make any collective calls that
        lie between that section and its `share_failure`.
        """
        is_main_thread = threading.current_thread() is threading.main_thread()
        if (is_python and is_main_thread) or not self.allows_worker_thread:
            return work()
        with contextlib.suppress(cancellation.WorkerAbandonedError):
            return cancellation.current_scope.get().run_on_worker(work)
        self.hold(cancellation.create_stopped_error())
        before_sharing()
        self.share_failure()
        raise AssertionError("share_failure must raise the held failure")


@contextlib.contextmanager
def open_world(comm: Any = None) -> Iterator[World]:
    """The ranks of one call: those of the mpi4py communicator `comm`, or all that were launched."""
    if comm is None:
        yield current_world()
        return
    from ptmpi.parallel.mpi import open_communicator

    with open_communicator(comm) as world:
        yield world


@functools.cache
def current_world() -> World:
    """The ranks that this process was launched among."""
    launch = detect_launch()
    if "mpi4py.MPI" not in sys.modules and (launch is None or launch.size == 1):
        return World()
    from ptmpi.parallel.mpi import join_ranks

    return join_ranks(launch)
