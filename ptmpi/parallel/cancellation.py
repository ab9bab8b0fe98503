"""Cancelling a rank's local work without breaking the sequence of collective calls.

A section is work that does not communicate, such as a call into the model. Only sections are
cancelled, and a cancelled section fails with `StoppedError`, which ranks share like any failure.

Python code on the main thread is cancelled by a signal handler that raises. Compiled code cannot
be interrupted, so it runs on a worker thread, which the calling thread abandons.
"""

import contextlib
import contextvars
import ctypes
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from ptmpi.errors import PtmpiError, StoppedError

INTERRUPT_SIGNAL = signal.SIGURG  # ignored by default, so a late one is harmless
_POLL_INTERVAL_SECONDS = 0.05


class Interrupt(BaseException):
    """Unwinds cancelled code. It is no `Exception`, so that users' handlers let it pass."""


class WorkerAbandonedError(Exception):
    """The worker was left inside a section. The caller must report that section's failure."""


class CancelScope:
    """The cancellation state of one job on one rank."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.is_shielded = False
        self.section_thread: threading.Thread | None = None
        self._was_interrupted = False
        self._abandoned_threads: set[threading.Thread] = set()
        self._lock = threading.Lock()

    def cancel(self) -> None:
        """Cancel the current section. Call this repeatedly: user code may catch the interrupt."""
        self.is_cancelled = True
        main_thread = threading.main_thread()
        if self.section_thread is main_thread and main_thread.ident:
            signal.pthread_kill(main_thread.ident, INTERRUPT_SIGNAL)

    def handle_interrupt_signal(self, number: int, frame: Any) -> None:
        if self.is_cancelled and self._is_cancellable(threading.main_thread()):
            self.raise_interrupt(Interrupt)

    def raise_interrupt(self, exception_type: type[BaseException]) -> None:
        """Raise from a signal handler. If user code catches it, the section still fails."""
        self._was_interrupted = self.section_thread is threading.main_thread()
        raise exception_type

    def _is_cancellable(self, thread: threading.Thread) -> bool:
        return self.section_thread is thread and not self.is_shielded

    def run_section(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        thread, outer_thread = threading.current_thread(), self.section_thread
        result = None
        try:
            try:
                self.section_thread = thread
                result = work(*arguments)
            finally:
                self._leave_section(thread, outer_thread)
        except (Interrupt, Exception):
            self._leave_section(thread, outer_thread)  # the interrupt may have hit the first call
            if not self._was_interrupted:
                raise
        if self._was_interrupted:
            self._was_interrupted = False
            raise create_stopped_error()
        return result

    def _leave_section(
        self, thread: threading.Thread, outer_thread: threading.Thread | None
    ) -> None:
        with self._lock:
            if thread in self._abandoned_threads:
                raise Interrupt
            self.section_thread = outer_thread

    def run_on_worker[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work` on a new thread and wait. Raises `WorkerAbandonedError` on cancellation."""
        outcome: Future[Result] = Future()
        worker = threading.Thread(
            target=contextvars.copy_context().run, args=(_fulfil, outcome, work), daemon=True
        )
        worker.start()
        try:
            while worker.is_alive() and not (self.is_cancelled and self._abandon(worker)):
                worker.join(_POLL_INTERVAL_SECONDS)
        except BaseException:  # from a signal handler, such as a second Ctrl-C
            interrupt_thread(worker)
            while worker.is_alive() and not self._abandon(worker):
                worker.join(_POLL_INTERVAL_SECONDS)
            raise
        if worker in self._abandoned_threads:
            raise WorkerAbandonedError
        return outcome.result()

    def _abandon(self, worker: threading.Thread) -> bool:
        with self._lock:
            if not self._is_cancellable(worker):
                return False
            self._abandoned_threads.add(worker)
            self.section_thread = None
        interrupt_thread(worker)
        return True


current_scope: contextvars.ContextVar[CancelScope] = contextvars.ContextVar("current_scope")


def create_stopped_error() -> StoppedError:
    return StoppedError(
        "a signal or --max-time stopped the job during start-up, before it had changed any "
        "store. Run the same command again, with more time."
    )


def run_section[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """Run `work`, which must not communicate, such that the current job can cancel it."""
    scope = current_scope.get(None)
    try:
        return scope.run_section(work, arguments) if scope else work(*arguments)
    except SystemExit as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise PtmpiError(
            f"the model called sys.exit({error.code!r}) at {frame.filename}, line {frame.lineno}, "
            "so the run is unfinished. Remove that call; to end a run early, use --steps or "
            "--max-time."
        ) from None


@contextlib.contextmanager
def shield() -> Iterator[None]:
    """Defer cancellation, for writes to the store."""
    scope = current_scope.get()
    scope.is_shielded = True
    try:
        yield
    finally:
        scope.is_shielded = False


def interrupt_thread(thread: threading.Thread) -> None:
    """End `thread` when it next runs Python code."""
    if thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Interrupt)
        )


def _fulfil[Result](outcome: Future[Result], work: Callable[[], Result]) -> None:
    with contextlib.suppress(Interrupt):  # it can arrive at any point
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
