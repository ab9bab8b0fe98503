"""The tempering loop, the same on one process and on many."""

import shlex
import time
from collections.abc import Callable
from typing import Any

from ptmpi.engine import stopping
from ptmpi.engine.checkpoint import Archive
from ptmpi.engine.monitor import CAPTURE, FAILED, FINISH, SAVE, STOP, Monitor
from ptmpi.engine.recovery import RecoveryPoint
from ptmpi.engine.rounds import hold_round, result_so_far
from ptmpi.engine.sampler import Sampler
from ptmpi.engine.settings import Settings
from ptmpi.engine.watchdog import Watchdog
from ptmpi.errors import InputError, StoppedError
from ptmpi.parallel.cancellation import run_section

RESULT_GRACE_SECONDS = 5.0  # for computing the last result of a job, after a stop request


class Loop:
    def __init__(
        self,
        sampler: Sampler,
        archive: Archive,
        monitor: Monitor,
        watchdog: Watchdog,
        create_sampler: Callable[[Settings], Sampler],
    ) -> None:
        self.sampler, self.archive, self.monitor = sampler, archive, monitor
        self.world, self.watchdog = sampler.world, watchdog
        self._create_sampler = create_sampler
        self._recovery_point = RecoveryPoint()
        self._is_exploring = False
        self._is_ending = False

    def run(self) -> None:
        """Sample until the last step, a stop or a failure, and commit what was completed."""
        self.watchdog.restart_grace_period()
        self.monitor.begin()
        try:
            self.world.run_cancellable(
                self._sample, self.sampler.model.plan.slow, self._complete_exploration
            )
        except StoppedError:
            self._commit_recovery_point(is_stop=True)
        except Exception as failure:
            if self.world.is_shared(failure) and getattr(failure, "allows_checkpoint", True):
                self._preserve_work(failure)
            raise

    def _sample(self) -> None:
        sampler, archive, monitor = self.sampler, self.archive, self.monitor
        self._capture()
        while True:
            self._explore()
            verdict = self._synchronize()
            sampler.trade_states()
            if sampler.schedule.is_round(sampler.step):
                hold_round(sampler)

            if verdict & FINISH:
                sampler.finish_here()
            if sampler.step == sampler.settings.steps:
                self._save_last("finished")
                return
            fills_chunk = sampler.schedule.fills_chunk(sampler.step)
            if fills_chunk:
                self._attempt(archive.write_full_chunks)
            if fills_chunk or verdict & (CAPTURE | SAVE | STOP):
                self._capture()
            if verdict & STOP:
                self._save_last("stopped")
                return
            if verdict & SAVE:
                archive.save(lambda: monitor.progress("running"), result_so_far(sampler))
                monitor.note_checkpoint()

    def _explore(self) -> None:
        sampler, start_time = self.sampler, time.monotonic()
        self._is_exploring = True
        self._attempt(run_section, sampler.explore, sampler.schedule.next_meeting(sampler.step))
        self._is_exploring = False
        self.world.longest_work_seconds = max(
            self.world.longest_work_seconds, time.monotonic() - start_time
        )

    def _synchronize(self) -> int:
        """Exchange flags and decide the swaps. Raises on all ranks if any holds a failure."""
        sampler = self.sampler
        flags = FAILED * self.world.has_failed | STOP * bool(stopping.received)
        flags = sampler.send_weights(flags | FINISH * sampler.reached_goal)
        verdict = sampler.decide_swaps(self.monitor.verdict(flags))
        if verdict & FAILED:
            self.world.share_failure()
        return verdict

    def _complete_exploration(self) -> None:
        """Make the collective calls that a worker abandoned in `_explore` still owes."""
        if self._is_exploring:
            self._synchronize()

    def _attempt(self, work: Callable[..., None], *arguments: Any) -> None:
        """A failure is held until the next synchronization, so that all ranks end together."""
        try:
            work(*arguments)
        except Exception as failure:
            self.world.hold(failure)

    def _capture(self) -> None:
        start_time = time.monotonic()
        self._attempt(self._recovery_point.capture, self.sampler)
        self.monitor.record_capture(time.monotonic() - start_time)

    def _save_last(self, status: str) -> None:
        self._is_ending = True
        self.watchdog.restart_grace_period(RESULT_GRACE_SECONDS)
        self.archive.save(lambda: self.monitor.progress(status), result_so_far(self.sampler))

    def _preserve_work(self, failure: Exception) -> None:
        """Commit the steps before `failure`, and add a note that says how to resume."""
        try:
            self._commit_recovery_point(is_stop=False)
        except Exception as second_failure:
            if not self.world.is_shared(second_failure):
                raise
            self.world.mark_shared(failure)  # the first failure is the one to report
        if self.archive.committed_step:
            path = self.archive.path
            failure.add_note(
                f"The run is saved up to step {self.archive.committed_step:,}. If the model stays "
                f"unchanged, continue it with `ptmpi resume {shlex.quote(str(path))}` or "
                f"ptmpi.resume({str(path)!r}, model)."
            )

    def _commit_recovery_point(self, is_stop: bool) -> None:
        world, archive, step = self.world, self.archive, self._recovery_point.step
        self.watchdog.restart_grace_period(RESULT_GRACE_SECONDS)
        if world.broadcast(set(world.gather(step))) != {step} or step is None:
            return
        has_new_steps = step > archive.committed_step
        if not has_new_steps and not is_stop:
            return
        self.sampler.close()
        sampler = self._recovery_point.restore(self._create_sampler)
        self.sampler = archive.sampler = self.monitor.sampler = sampler
        result = self._try_result() if has_new_steps and not self._is_ending else None
        if world.is_coordinator and result is None:
            result = archive.reuse_result(has_new_steps)
        archive.save(lambda: self.monitor.progress("stopped"), result)

    def _try_result(self) -> dict[str, Any] | None:
        """The result on the coordinator, or None if it fails or takes too long."""
        try:
            return self.world.run_cancellable(
                lambda: result_so_far(self.sampler), self.sampler.model.plan.slow
            )
        except Exception as failure:
            # After an InputError the model has rejected this state, so it must not be committed.
            if isinstance(failure, InputError) or not self.world.is_shared(failure):
                raise
            return None
