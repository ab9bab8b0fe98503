"""Recording signals as requests to stop."""

import contextlib
import contextvars
import signal
import threading
from collections.abc import Iterator
from typing import Any

from ptmpi.errors import EXIT_STOPPED as EXIT_STOPPED
from ptmpi.parallel.cancellation import current_scope

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)

received: list[signal.Signals] = []
# On the command line the process ends with the job, so any stop request may force it to exit.
is_command_line = contextvars.ContextVar("is_command_line", default=False)


def _record_signal(number: int, frame: Any) -> None:
    received.append(signal.Signals(number))
    if number == signal.SIGINT and received.count(signal.SIGINT) > 1:
        # Asked twice: give up the steps since the last checkpoint.
        if scope := current_scope.get(None):
            scope.raise_interrupt(KeyboardInterrupt)
        raise KeyboardInterrupt


def is_termination_requested() -> bool:
    """Whether a signal that is meant for the whole process has arrived."""
    return any(number != signal.SIGINT for number in received)


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def catching_signals() -> Iterator[bool]:
    """Record signals in `received` instead of dying. Yields whether this is the outermost use.

    A SIGTERM or SIGUSR1 that is still in `received` at the end goes to its previous handler.
    """
    if signal.getsignal(signal.SIGUSR1) is _record_signal or not is_main_thread():
        yield False
        return
    previous_handlers = {number: signal.signal(number, _record_signal) for number in _STOP_SIGNALS}
    try:
        yield True
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        pending = set(received) - {signal.SIGINT}
        received.clear()
        for number in pending:
            signal.raise_signal(number)
