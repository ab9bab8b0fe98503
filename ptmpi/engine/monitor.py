"""The coordinator's eye on the clock: when to checkpoint, when to stop, and how far the run is."""

import contextlib
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ptmpi.engine.checkpoint import plain
from ptmpi.engine.sampler import Sampler
from ptmpi.engine.settings import Options
from ptmpi.kernels.compiler import compiling_seconds
from ptmpi.store.commit import publish_progress

# Bits of the ranks' flags and of the verdict.
FAILED, STOP, CAPTURE, SAVE, FINISH = 1, 2, 4, 8, 16

Listener = Callable[[dict[str, Any]], None]

_CHECKPOINT_SECONDS = 180.0
_FIRST_CHECKPOINT_SECONDS = 15.0  # doubling from there, so that `show` soon has results
_LISTENER_SECONDS, _PUBLISH_SECONDS = 0.1, 2.0
_MAX_CAPTURE_TIME_FRACTION = 0.005  # of the run, for copying the state to the recovery point


class Monitor:
    def __init__(
        self,
        sampler: Sampler,
        store: Path,
        options: Options,
        launched: float,
        listener: Listener | None,
        earlier_seconds: float = 0.0,
    ) -> None:
        self.sampler, self.store, self.listener = sampler, store, listener
        self._launched, self._max_time = launched, options.max_time or math.inf
        self._compiled_before = compiling_seconds()
        self._longest_gap = options.checkpoint_every or _CHECKPOINT_SECONDS
        self._gap = options.checkpoint_every or _FIRST_CHECKPOINT_SECONDS
        self._began = self._last_meeting = self._saved = time.monotonic()
        self._told = self._published = -math.inf
        self._earlier_seconds = earlier_seconds
        self._next_capture_time = -math.inf
        self._marks: list[tuple[float, int]] = []  # the pace leaves out compiling and early steps

    def begin(self) -> None:
        if self.sampler.world.is_coordinator:
            self._publish()
        self._began, self._compiled_before = time.monotonic(), compiling_seconds()

    @property
    def _deadline(self) -> float:
        """A job's time runs from its launch; a search's only while it samples."""
        if self.sampler.model.plan.ends_at_max_time:
            return self._began + compiling_seconds() - self._compiled_before + self._max_time
        return self._launched + self._max_time

    def _publish(self) -> None:
        self._published = time.monotonic()
        with contextlib.suppress(OSError):  # a disk that stays full stops the next commit
            publish_progress(self.store, self.progress("running"))

    def verdict(self, flags: int) -> int:
        """What all ranks do after this meeting, given what they reported."""
        if not self.sampler.world.is_coordinator:
            return 0
        now = time.monotonic()
        self._last_meeting = now
        if not self._marks or self.sampler.step >= 2 * self._marks[-1][1]:
            self._marks = [*self._marks[-1:], (now - compiling_seconds(), self.sampler.step)]
        if self.listener and now - self._told > _LISTENER_SECONDS:
            self._told = now
            self.listener(self.progress("running"))
        if now - self._published > _PUBLISH_SECONDS:
            self._publish()
        if now >= self._deadline:
            flags |= FINISH if self.sampler.model.plan.ends_at_max_time else STOP
        if now >= self._saved + self._gap:
            flags |= SAVE
        if now >= self._next_capture_time:
            flags |= CAPTURE
        return flags

    def record_capture(self, seconds: float) -> None:
        """Schedule the next capture of the recovery point, given how long the last one took."""
        self._next_capture_time = time.monotonic() + seconds / _MAX_CAPTURE_TIME_FRACTION

    def note_checkpoint(self) -> None:
        self._saved, self._gap = time.monotonic(), min(2 * self._gap, self._longest_gap)

    def progress(self, status: str) -> dict[str, Any]:
        sampler, now = self.sampler, time.monotonic()
        worked = now - compiling_seconds()
        since, from_step = self._marks[0] if self._marks else (worked, sampler.step)
        pace = (
            (worked - since) / (sampler.step - from_step) if sampler.step > from_step else math.nan
        )
        limit = max(self._deadline - now, 0) if sampler.model.plan.ends_at_max_time else math.inf
        progress = {
            "status": status,
            "step": sampler.step,
            "steps": sampler.settings.steps,
            "ranks": sampler.world.size,
            "idle_ranks": sampler.world.size - sampler.layout.busy_ranks,
            "seconds": self._earlier_seconds + now - self._began,
            "sampling_seconds": self._last_meeting - self._began,
            "seconds_left": min(pace * (sampler.settings.steps - sampler.step), limit),
            "betas": sampler.betas,
            "swap_rates": sampler.ledger.swap_rates(),
            "barrier": sampler.ledger.rejection_rates().sum(),
            "round_trips": sampler.ledger.round_trips.sum(),
        }
        return dict(plain(progress))
