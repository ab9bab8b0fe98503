"""Many trajectories at once: of a flow, with a step size for each lane, or of a map.

A lane that finishes takes the next trajectory, so the lanes stay full however much the
durations differ, and no trajectory's result depends on the others.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ptmpi.kernels.compiler import inline
from ptmpi.kernels.dop853 import create_dop853_step
from ptmpi.kernels.fields import WIDTH, evaluate
from ptmpi.kernels.lanes import like, load, mask_bits, reinterpret, select, store
from ptmpi.kernels.rows import load_rows, select_rows, store_rows
from ptmpi.kernels.steps import any_worker, claim_jobs, create_private_zeros, queue_step

GROUPS = 2  # vectors stepped in turn, so that one's arithmetic hides the other's latency
_SAFETY = 0.65  # a rejected step costs as much as a good one, so aim well inside the tolerance
_SHORTEST_STEP = 1e-13  # of the time to reach; below it the solution is blowing up
_ONE = int(np.float64(1).view(np.int64))
_TIME, _STOP, _STEP, _TAKEN, _STATE = range(5)  # rows of a group's workspace


class Controls(NamedTuple):
    params: np.ndarray
    varied: np.ndarray  # the parameters that each point carries in rows after its coordinates
    stops: np.ndarray  # rising fractions of each duration at which the state is wanted
    floors: np.ndarray  # a step's error in u[i] is held under tolerance * (floors[i] + |u[i]|)
    tolerance: float
    first_step: float
    most_steps: float
    start_time: float = 0.0
    direction: float = 1.0  # -1 follows a flow backwards
    longest_step: float = np.inf


def flow_stepper(field: Any, size: int, parameters: int) -> Any:
    """A step of the group whose rows begin at `top`. Gives the lanes that arrived, and those lost."""
    floor_row, param_row = _STATE + size, _STATE + 2 * size
    dop853_step = create_dop853_step(size)

    def step(work: Any, top: int, controls: Controls) -> tuple[int, int]:
        time, stop, wanted, taken = load_rows(work, top, 4, WIDTH)
        u = load_rows(work, top + _STATE, size, WIDTH)
        p = load_rows(work, top + param_row, parameters, WIDTH)
        floors = load_rows(work, top + floor_row, size, WIDTH)
        arrives = wanted >= stop - time
        h, way = select(arrives, stop - time, wanted), controls.direction
        moved, error = dop853_step(field, time * way + controls.start_time, u, p, h * way, floors)
        error = abs(error * (1 / (size * controls.tolerance**2)))
        good = error <= 1.0
        # Shifting the exponent gives error^(-1/16) to a few per cent, with no call to pow.
        growth = reinterpret(_ONE + (_ONE >> 4) - (reinterpret(error, np.int64) >> 4), np.float64)
        following = min(h * min(max(growth * _SAFETY, 0.2), 4.0), controls.longest_step)
        arrives &= good
        following = select(arrives, max(following, wanted), following)
        time = select(arrives, stop, select(good, time + h, time))
        store_rows(work, top, (time, stop, following, taken + 1.0))
        store_rows(work, top + _STATE, select_rows(good, moved, u))
        lost = (taken >= controls.most_steps) | (following < stop * _SHORTEST_STEP)
        return mask_bits(arrives), mask_bits(lost)

    step.__qualname__ = f"step_{field.py_func.__qualname__}"
    return inline(step)


def map_stepper(field: Any, size: int, parameters: int) -> Any:
    """As `flow_stepper`, with time counting the iterations of `field`."""
    param_row = _STATE + 2 * size

    def step(work: Any, top: int, controls: Controls) -> tuple[int, int]:
        time, stop, wanted, _ = load_rows(work, top, 4, WIDTH)
        u = load_rows(work, top + _STATE, size, WIDTH)
        p = load_rows(work, top + param_row, parameters, WIDTH)
        goes = time < stop - 0.5
        u = select_rows(goes, evaluate(field, time, u, p, u), u)
        time = select(goes, time + 1.0, time)
        store_rows(work, top, (time, stop, wanted, time))
        store_rows(work, top + _STATE, u)
        lost = wanted == 0.0
        for value in u:
            lost |= ~(abs(value) < np.inf)
        return mask_bits(time >= stop - 0.5), mask_bits(lost)

    step.__qualname__ = f"iterate_{field.py_func.__qualname__}"
    return inline(step)


@inline
def _begin(
    work: Any, at: int, size: int, parameters: int, controls: Controls, starts: Any, job: int
) -> None:
    """Put trajectory `job` into the lane whose first row is `work[at]`."""
    work[at + _TIME * WIDTH] = work[at + _TAKEN * WIDTH] = 0.0
    work[at + _STEP * WIDTH] = controls.first_step
    for i in range(size):
        work[at + (_STATE + i) * WIDTH] = starts[i, job]
    for k in range(len(controls.varied)):
        # With constant indices only, a GPU keeps the workspace in registers.
        for i in range(parameters):
            index = at + (_STATE + 2 * size + i) * WIDTH
            work[index] = starts[size + k, job] if i == controls.varied[k] else work[index]


@inline
def _fill_constants(work: Any, controls: Controls, size: int, rows: int) -> None:
    zero = load(work, 0, WIDTH)
    for group in range(GROUPS):
        for i in range(rows - _STATE - size):
            value = controls.floors[i] if i < size else controls.params[i - size]
            store(work, (group * rows + _STATE + size + i) * WIDTH, like(zero, value))


def advance_kernel(stepper: Any, size: int, parameters: int) -> Any:
    """The kernel `advance(controls, starts, durations, ends, steps)` for one stepper.

    Shapes: starts (row, n), durations (n), ends (stop, row, n), steps taken (n). A trajectory
    that blows up or needs too many steps ends as NaN, as does one whose duration is NaN.
    """
    rows = _STATE + 2 * size + parameters

    def advance(
        queue: Any, controls: Controls, starts: Any, durations: Any, ends: Any, steps: Any
    ) -> None:
        stops, work = controls.stops, create_private_zeros(GROUPS * rows * WIDTH)
        _fill_constants(work, controls, size, rows)
        jobs = np.empty((GROUPS, WIDTH, 2), np.int64)  # each lane's trajectory and next stop
        busy = np.zeros(GROUPS, np.int64)
        waiting = running = 0
        while any_worker(running > 0 or waiting < len(durations)):
            for group in range(GROUPS):
                top, due, lost = group * rows, 0, 0
                if busy[group]:
                    due, lost = stepper(work, top, controls)
                due = (due | lost) & busy[group]
                while due:
                    lane = trailing_zeros(due)
                    due &= due - 1
                    at, job, stop = top * WIDTH + lane, jobs[group, lane, 0], jobs[group, lane, 1]
                    for i in range(size):
                        value = work[at + (_STATE + i) * WIDTH]
                        ends[stop, i, job] = np.nan if lost >> lane & 1 else value
                    for i in range(size, ends.shape[1]):
                        ends[stop, i, job] = starts[i, job]
                    if stop + 1 < len(stops):
                        jobs[group, lane, 1] = stop + 1
                        work[at + _STOP * WIDTH] = durations[job] * stops[stop + 1]
                        work[at + _STEP * WIDTH] *= 1 - (lost >> lane & 1)  # lost stays lost
                    else:
                        steps[job], work[at + _STEP * WIDTH] = work[at + _TAKEN * WIDTH], 0.0
                        busy[group] ^= 1 << lane
                        running -= 1
                while busy[group] != (1 << WIDTH) - 1 and waiting < len(durations):
                    job, lane = claim_jobs(queue, waiting, 1), trailing_zeros(~busy[group])
                    waiting = job + 1
                    if job >= len(durations):
                        break
                    if durations[job] >= 0.0:
                        _begin(work, top * WIDTH + lane, size, parameters, controls, starts, job)
                        work[(top + _STOP) * WIDTH + lane] = durations[job] * stops[0]
                        jobs[group, lane, 0], jobs[group, lane, 1] = job, 0
                        busy[group] |= 1 << lane
                        running += 1
                    else:
                        _leave_out(ends, steps, job)

    return queue_step(advance)


@inline
def _leave_out(ends: Any, steps: Any, job: int) -> None:
    steps[job] = 0.0
    for stop in range(len(ends)):
        for i in range(ends.shape[1]):
            ends[stop, i, job] = np.nan


def field_kernel(field: Any, size: int, parameters: int, outputs: int) -> Any:
    """The kernel `apply(controls, points, values)`: both (row, n), n a multiple of WIDTH.

    Rows of `values` beyond the field's own are zero, as the velocity of a parameter is.
    """

    def apply(queue: Any, controls: Controls, points: Any, values: Any) -> None:
        work = np.zeros((1 + size + parameters, WIDTH))
        zero = load(work, 0, WIDTH)
        for i in range(parameters):
            store(work, 1 + size + i, like(zero, controls.params[i]))
        first = claim_jobs(queue, 0, WIDTH)
        while first < points.shape[1]:
            for i in range(size + len(controls.varied)):
                row = i if i < size else size + controls.varied[i - size]
                store(work, 1 + row, load(points, (i, first), WIDTH))
            u, p = load_rows(work, 1, size, WIDTH), load_rows(work, 1 + size, parameters, WIDTH)
            found = evaluate(field, zero + controls.start_time, u, p, u[:outputs])
            for i in range(len(values)):
                store(values, (i, first), found[i] if i < outputs else zero)
            first = claim_jobs(queue, first + WIDTH, WIDTH)

    return queue_step(apply)
