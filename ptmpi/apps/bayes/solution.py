"""The solution of a flow at the times of observation, for each proposal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from ptmpi.apps.bayes.data import require_unmasked
from ptmpi.apps.bayes.prior import Prior
from ptmpi.apps.orbits.flow import Flow
from ptmpi.engine.settings import positive_number
from ptmpi.errors import InputError, suggestion
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.integrator import Integrator
from ptmpi.kernels.linking import bind, invoke
from ptmpi.kernels.verification import verify_rhs

_FLOOR = 1e-4  # of the box: errors are relative down to this size
_MOST_STEPS = 5000  # besides one for each observation; a solution that needs more has failed
_LOOKS = 4096  # times at which inputs are sought
_SEEN = 0.95  # the share of their swing that must show
_STAGE_GAP = 0.3  # of a step: the widest between the times at which its error is judged


class Solver(NamedTuple):
    advance: tuple[int, Any]
    duration: float
    # The start and then the parameters: each is the row of x given, or if that is -1 a constant.
    rows: np.ndarray
    constants: np.ndarray


@kernel
def solve(solver: Solver, proposal: Any, log_ratio: Any, ends: Any) -> None:
    """Fill `ends` (time, coordinate, replica); with NaN for a proposal ruled out or a failure."""
    count, lanes = ends.shape[2], proposal.shape[2]
    values, times = np.empty((len(solver.rows), count)), np.empty((2, count))
    for pack in range(len(proposal)):
        for lane in range(lanes):
            replica = pack * lanes + lane
            times[0, replica] = solver.duration if log_ratio[pack, lane] > -np.inf else np.nan
            for i, row in enumerate(solver.rows):
                values[i, replica] = proposal[pack, row, lane] if row >= 0 else solver.constants[i]
    invoke(solver.advance, (values, times[0], ends, times[1]))


class Solution:
    """Tells a `Posterior` to solve `flow` and give its likelihood the states at `times`.

    The flow's parameters that the prior names are sampled; the others keep their values. Each
    entry of `start` is a number or the name of a parameter, and holds at `start_time`, by default
    the first of `times`. A solution that blows up counts as a likelihood of zero.
    """

    def __init__(
        self,
        flow: Flow,
        times: Sequence[float],
        start: Sequence[float | str],
        start_time: float | None = None,
        tolerance: float = 1e-8,
    ) -> None:
        require_unmasked("times", times)
        require_unmasked("start", start)
        self.flow, self.start, self.times = flow, list(start), np.array(times, float)
        self.tolerance = positive_number("tolerance", tolerance)
        if self.times.ndim != 1 or not len(self.times):
            raise InputError("the times of observation must be a list of numbers.")
        self.start_time = float(self.times[0] if start_time is None else start_time)
        gaps = np.diff(self.times, prepend=self.start_time)
        if not ((gaps >= 0).all() and 0 < gaps.sum() < np.inf):
            raise InputError(
                "the times of observation must rise from the start time. Sort the data by time."
            )
        if len(self.start) != flow.size:
            raise InputError(
                f"start has {len(self.start)} entries, but the flow has {flow.size} coordinates."
            )

    def create_solver(self, prior: Prior, x: np.ndarray) -> tuple[Solver, Integrator]:
        """`x` holds typical values of the parameters."""
        for name in self.start:
            if isinstance(name, str) and name not in prior.labels:
                raise InputError(
                    f"start names {name!r}, which is not in the prior. {suggestion(name, prior.labels)}"
                )
        sources = [
            *self.start,
            *(n if n in prior.labels else v for n, v in self.flow.params.items()),
        ]
        rows = np.array([prior.labels.index(s) if isinstance(s, str) else -1 for s in sources])
        constants = np.array([0 if isinstance(s, str) else s for s in sources], float)
        duration = float(self.times[-1] - self.start_time)
        params, floors = constants[self.flow.size :], _FLOOR * self.flow.scales
        longest = self._longest_step(np.where(rows >= 0, x[rows], constants)[self.flow.size :])
        integrator = Integrator(
            self.flow.rhs, params, floors, self.tolerance, varied=range(len(params))
        ).using(
            stops=(self.times - self.start_time) / duration,
            first_step=min(duration / 50, longest),
            longest_step=longest,
            most_steps=_MOST_STEPS + len(self.times) + duration / longest,
            start_time=self.start_time,
        )
        return Solver(integrator.bound_advance(), duration, rows, constants), integrator

    def verify_rhs(
        self, solver: Solver, integrator: Integrator, state: np.ndarray, uniform: float
    ) -> None:
        """Compare the compiled right-hand side with Python along the solution of one state.

        `uniform`, between 0 and 1, chooses an interval between observations and a time in it.
        """
        inputs = np.where(solver.rows >= 0, state[solver.rows], solver.constants)
        start, params = np.split(inputs, [self.flow.size])
        ends = np.empty((len(self.times), self.flow.size, 1))
        solve(solver, state[None, :, None].copy(), np.zeros((1, 1)), ends)
        times, path = np.append(self.start_time, self.times), np.vstack([start, ends[..., 0]])
        # A solution that fails is checked up to the interval in which it does.
        interval_count = min(int(np.isfinite(path).all(axis=1).sum()), len(self.times))
        index, fraction = divmod(uniform * interval_count, 1)
        begin, end = times[int(index) : int(index) + 2]
        for time, coordinates in (
            (begin + fraction * (end - begin), path[int(index)]),
            (end, path[int(index) + 1]),
        ):
            point = np.append(coordinates, params)
            verify_rhs(integrator, self.flow.rhs, time, point, solver.duration)

    def _longest_step(self, params: np.ndarray) -> float:
        """A step may pass over a short input, such as a dose, and see no error. This one cannot."""
        times, gap = np.linspace(self.start_time, self.times[-1], _LOOKS, retstep=True)
        point = self.flow.probes[0]
        try:
            with np.errstate(all="ignore"):
                slopes = np.array([self.flow.rhs(t, point, params) for t in times.tolist()], float)
        except (ArithmeticError, ValueError):  # compiled, it gives NaN there
            return np.inf
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)

        def swing(stride: int) -> np.ndarray:
            """The least that looks this far apart see, wherever they begin, with both ends."""
            looks = slopes.reshape(-1, stride, self.flow.size)
            seen = np.diff(
                looks,
                axis=0,
                prepend=looks[:1, :1].repeat(stride, 1),
                append=looks[-1:, -1:].repeat(stride, 1),
            )
            return np.asarray(np.abs(seen).sum(axis=0).min(axis=0))

        enough = _SEEN * swing(1)
        for stride in (2**k for k in range(1, _LOOKS.bit_length())):
            if (swing(stride) < enough).any():
                return float(stride / 2 * gap / _STAGE_GAP)
        return np.inf


def near_the_limit(
    solver: Solver, shape: tuple[int, int], state: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Which of the `chosen` replicas (pack, lane) need over half of the steps allowed."""
    address, controls = solver.advance
    halved = controls._replace(most_steps=controls.most_steps - _MOST_STEPS / 2)
    ends = np.empty((*shape, chosen.size))
    solve(solver._replace(advance=(address, halved)), state, np.where(chosen, 0.0, -np.inf), ends)
    return np.asarray(chosen.ravel() & np.isnan(ends[-1, 0]))


def bind_solver(solver: Solver) -> tuple[int, Any]:
    rows = numba.float64[:, :, ::1]
    return bind(solve, solver, rows, numba.float64[:, ::1], rows)
