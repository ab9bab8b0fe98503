"""Ending a process that cannot be cancelled, for example inside a C call that holds the GIL.

A compiled thread, which needs no GIL, reads signal numbers from Python's wakeup descriptor and
calls `_exit` after a timeout. The store keeps its last checkpoint, as after `kill -9`.
"""

import os
import select
import signal
import sys
import threading
from typing import Any

import numpy as np
from numba import types

from ptmpi.engine import stopping
from ptmpi.errors import EXIT_INTERRUPTED, EXIT_STOPPED
from ptmpi.kernels.compiler import kernel

_TICKS_PER_SECOND = 10
_STOP_TIMEOUT_TICKS = 5 * _TICKS_PER_SECOND
_SECOND_INTERRUPT_TIMEOUT_TICKS = 2 * _TICKS_PER_SECOND
_NEVER = 2**62
_SIGINT, _SIGTERM, _SIGUSR1 = int(signal.SIGINT), int(signal.SIGTERM), int(signal.SIGUSR1)
_CLOSE = 0  # no signal has this number
# Indices into the shared counters.
_TICKS_SINCE_HEARTBEAT, _TICKS_TO_DEADLINE, _SIGNAL_COUNT = 0, 1, 2
_MESSAGE = (
    b"ptmpi: the job did not respond to the stop request, so it was ended without a new "
    b"checkpoint. If its store exists, continue it with `ptmpi resume`.\n"
)
_POLL_DESCRIPTOR = np.dtype([("fd", np.intc), ("events", np.short), ("revents", np.short)])

_poll = types.ExternalFunction("poll", types.intc(types.uintp, types.uintp, types.intc))
_read = types.ExternalFunction("read", types.intp(types.intc, types.uintp, types.uintp))
_write = types.ExternalFunction("write", types.intp(types.intc, types.uintp, types.uintp))
_exit = types.ExternalFunction("_exit", types.void(types.intc))


@kernel
def _run_timer(
    descriptor: int,
    poll_request: Any,
    counters: Any,
    message: Any,
    is_command_line: bool,
    is_interactive: bool,
) -> None:
    number = np.zeros(1, np.uint8)
    interrupt_count, ticks_since_second_interrupt, is_armed = 0, 0, False
    while True:
        ready_count = _poll(poll_request.ctypes.data, 1, 1000 // _TICKS_PER_SECOND)
        if ready_count > 0 and _read(descriptor, number.ctypes.data, 1) == 1:
            if number[0] == _CLOSE:
                return
            is_interrupt = number[0] == _SIGINT
            if is_interrupt or number[0] == _SIGTERM or number[0] == _SIGUSR1:
                counters[_SIGNAL_COUNT] += 1
                interrupt_count += is_interrupt
                is_armed |= is_command_line or not is_interrupt
            continue
        counters[_TICKS_TO_DEADLINE] -= 1
        if is_armed or (is_command_line and counters[_TICKS_TO_DEADLINE] <= 0):
            counters[_TICKS_SINCE_HEARTBEAT] += 1
        if interrupt_count > 1 and not is_interactive:
            ticks_since_second_interrupt += 1
        is_interrupted = ticks_since_second_interrupt > _SECOND_INTERRUPT_TIMEOUT_TICKS
        if is_interrupted or counters[_TICKS_SINCE_HEARTBEAT] > _STOP_TIMEOUT_TICKS:
            _write(2, message.ctypes.data, message.size)
            _exit(EXIT_INTERRUPTED if is_interrupted else EXIT_STOPPED)


class ForcedExit:
    """Create it on the main thread. It ends the process only for requests that would end it anyway.

    Those are SIGTERM, SIGUSR1, a second SIGINT outside an interactive session and, on the command
    line, any stop request.
    """

    def __init__(self, is_command_line: bool) -> None:
        self._counters = np.array([0, _NEVER, 0])
        self._read_end, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)
        self._previous_descriptor = signal.set_wakeup_fd(self._write_end)
        os.write(self._write_end, bytes(stopping.received))
        arguments = (
            self._read_end,
            np.array([(self._read_end, select.POLLIN, 0)], _POLL_DESCRIPTOR).view(np.uint8),
            self._counters,
            np.frombuffer(_MESSAGE, np.uint8),
            is_command_line,
            "ipykernel" in sys.modules or hasattr(sys, "ps1"),
        )
        # Compile here, so that the thread needs the GIL only to start.
        _run_timer.compile(tuple(map(_run_timer.typeof_pyval, arguments)))
        self._thread = threading.Thread(target=_run_timer, args=arguments, daemon=True)
        self._thread.start()
        _open_descriptors.add(self._write_end)

    @property
    def has_seen_signal(self) -> bool:
        """True even while the main thread cannot run its signal handlers."""
        return bool(self._counters[_SIGNAL_COUNT])

    def postpone(self, seconds_to_deadline: float) -> None:
        """Restart the timeout."""
        ticks_to_deadline = min(seconds_to_deadline * _TICKS_PER_SECOND, _NEVER)
        self._counters[_TICKS_TO_DEADLINE] = ticks_to_deadline
        self._counters[_TICKS_SINCE_HEARTBEAT] = 0

    def close(self) -> None:
        _open_descriptors.discard(self._write_end)
        signal.set_wakeup_fd(self._previous_descriptor)
        os.write(self._write_end, bytes([_CLOSE]))
        self._thread.join()
        os.close(self._write_end)
        os.close(self._read_end)


_open_descriptors: set[int] = set()


def _detach_child() -> None:
    """A signal to a forked child, such as a pool's worker, must not count as one to the job."""
    if _open_descriptors:
        _open_descriptors.clear()
        signal.set_wakeup_fd(-1)


os.register_at_fork(after_in_child=_detach_child)
