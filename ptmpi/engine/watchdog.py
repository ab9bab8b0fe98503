"""Cancelling work that outlasts a stop request by more than a grace period."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

from ptmpi.engine import stopping
from ptmpi.engine.forced_exit import ForcedExit
from ptmpi.kernels.compiler import is_compiling
from ptmpi.parallel.cancellation import INTERRUPT_SIGNAL, CancelScope, current_scope

GRACE_SECONDS = 3.0
_POLL_INTERVAL_SECONDS = 0.1


class Watchdog:
    """A thread that watches `deadline`, in `time.monotonic` seconds, and the received signals."""

    def __init__(self, scope: CancelScope, forced_exit: ForcedExit | None) -> None:
        self.deadline = math.inf
        self._scope, self._forced_exit = scope, forced_exit
        self._remaining_seconds = GRACE_SECONDS
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def restart_grace_period(self, seconds: float | None = None) -> None:
        """Let the next phase run for `seconds` after a stop request, including an earlier one."""
        with self._lock:
            self._remaining_seconds = GRACE_SECONDS if seconds is None else seconds
            self._scope.is_cancelled = False

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        previous_time = time.monotonic()
        while not self._closed.wait(_POLL_INTERVAL_SECONDS):
            now = time.monotonic()
            with self._lock:
                is_overdue = self._is_overdue(now)
                if is_overdue:
                    self._remaining_seconds -= now - previous_time
                must_cancel = is_overdue and self._remaining_seconds <= 0
                if must_cancel:
                    self._scope.cancel()
            if self._forced_exit and not must_cancel:
                self._forced_exit.postpone(self.deadline - now)
            previous_time = now

    def _is_overdue(self, now: float) -> bool:
        if self._scope.is_shielded:
            return False
        if stopping.received or (self._forced_exit and self._forced_exit.has_seen_signal):
            return True
        # Compilation is finite and cached, and a job that never completes it cannot progress.
        is_working = self._scope.section_thread is not None and not is_compiling()
        return now >= self.deadline and is_working


@contextlib.contextmanager
def start_watchdog(is_command_line: bool) -> Iterator[Watchdog]:
    """Make the sections of a job cancellable while the context is open."""
    scope, forced_exit = CancelScope(), None
    with contextlib.ExitStack() as cleanup:
        if stopping.is_main_thread():
            previous_handler = signal.signal(INTERRUPT_SIGNAL, scope.handle_interrupt_signal)
            cleanup.callback(signal.signal, INTERRUPT_SIGNAL, previous_handler or signal.SIG_DFL)
            forced_exit = ForcedExit(is_command_line)
            cleanup.callback(forced_exit.close)
        cleanup.callback(current_scope.reset, current_scope.set(scope))
        watchdog = Watchdog(scope, forced_exit)
        cleanup.callback(watchdog.close)
        yield watchdog
