"""Progress on standard error: a bar on a terminal or in a notebook, plain lines in a log file."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

_QUIET_SECONDS, _LONGEST_SILENCE = 1.0, 300.0


def duration(seconds: float | None) -> str:
    return (
        "unknown" if seconds is None else str(datetime.timedelta(seconds=round(min(seconds, 1e12))))
    )


def _remarks(progress: dict[str, Any]) -> str:
    return f"{duration(progress['seconds_left'])} left, {progress['round_trips']:,} round trips"


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[dict[str, Any]], None]]:
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = (BarColumn(), TaskProgressColumn(), "{task.description}")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        task = bar.add_task("compiling and starting", total=None)

        def update(progress: dict[str, Any]) -> None:
            done, total = progress["step"], progress["steps"]
            bar.update(
                task, completed=done, total=total, description=_remarks(progress), refresh=True
            )

        yield update


class _Lines:
    """A line for each tenth of the run, but none within a second of the last."""

    def __init__(self) -> None:
        self.time, self.tenth = time.monotonic(), -1

    def __call__(self, progress: dict[str, Any]) -> None:
        step, steps, now = progress["step"], progress["steps"], time.monotonic()
        wait = _QUIET_SECONDS if 10 * step // steps > self.tenth else _LONGEST_SILENCE
        if now - self.time >= wait and progress["seconds_left"] is not None:
            self.time, self.tenth = now, 10 * step // steps
            print(
                f"step {step:,} of {steps:,} ({step / steps:.0%}), {_remarks(progress)}",
                file=sys.stderr,
                flush=True,
            )
