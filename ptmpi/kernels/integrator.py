"""The integrator of one right-hand side, for Python callers and for other kernels."""

import copy
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from ptmpi.errors import InputError
from ptmpi.kernels import fields, ode
from ptmpi.kernels.fingerprint import fingerprint
from ptmpi.kernels.functions import compile_failure
from ptmpi.kernels.linking import bind

_VECTOR, _MATRIX, _CUBE = numba.float64[::1], numba.float64[:, ::1], numba.float64[:, :, ::1]
_compiled: dict[str, tuple[Any, Any, bool]] = {}


def compile_field(
    function: Callable[..., Any], role: str, controls: ode.Controls, outputs: int
) -> tuple[Any, Any, bool]:
    """`function(t, u, p)` on lanes, its `ode.field_kernel`, and whether it is on the vector path."""
    shape = (len(controls.floors), len(controls.params), outputs)
    for make_field in (fields.on_all_lanes, fields.lane_by_lane):
        field = make_field(function, *shape)
        apply = ode.field_kernel(field, *shape)
        try:
            bind_field(apply, controls)
            return field, apply, make_field is fields.on_all_lanes
        except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
            cause = compile_failure(error)
    raise InputError(
        f"Numba cannot compile {role} {function.__name__}: {cause}. "
        "Write it with arithmetic, `math` and NumPy functions."
    )


def bind_field(apply: Any, controls: ode.Controls) -> tuple[int, Any]:
    return bind(apply, controls, _MATRIX, _MATRIX)


def first_controls(params: Any, floors: Any, tolerance: float, varied: Any = ()) -> ode.Controls:
    arrays = (
        np.array(params, float),
        np.array(varied, np.int64),
        np.ones(1),
        np.array(floors, float),
    )
    return ode.Controls(*arrays, tolerance, 1e-3, 1e5)


class Integrator:
    """Solves u' = rhs(t, u, params) or, if `discrete`, iterates u -> rhs(t, u, params).

    Points are arrays (row, ...): the coordinates, then the parameters whose places are `varied`.
    """

    def __init__(
        self,
        rhs: Callable[..., Any],
        params: Any,
        floors: Any,
        tolerance: float,
        varied: Any = (),
        discrete: bool = False,
    ) -> None:
        self.controls = first_controls(params, floors, tolerance, varied)
        self.size, shape = len(floors) + len(varied), (len(floors), len(params))
        self.discrete, key = discrete, fingerprint(rhs, shape, discrete)
        if key not in _compiled:
            role = "the map" if discrete else "the right-hand side"
            field, velocity, vectorised = compile_field(rhs, role, self.controls, len(floors))
            stepper = (ode.map_stepper if discrete else ode.flow_stepper)(field, *shape)
            _compiled[key] = ode.advance_kernel(stepper, *shape), velocity, vectorised
        self._advance, self._velocity, self.vectorised = _compiled[key]
        self._addresses = (
            bind(self._advance, self.controls, _MATRIX, _VECTOR, _CUBE, _VECTOR)[0],
            bind_field(self._velocity, self.controls)[0],
        )

    def using(self, **controls: Any) -> "Integrator":
        """A copy with some fields of `ode.Controls` changed."""
        other = copy.copy(self)
        # Kernels called by address take the controls' types on trust.
        for name, value in controls.items():
            controls[name] = np.array(value, float, order="C") if np.ndim(value) else float(value)
        other.controls = self.controls._replace(**controls)
        return other

    def solve(self, starts: np.ndarray, durations: Any) -> tuple[np.ndarray, np.ndarray]:
        """The states at each stop, (stop, coordinate, ...), and the number of steps taken."""
        shape = starts.shape[1:]
        times = np.array(np.broadcast_to(durations, shape), float, order="C").ravel()
        points = np.array(starts, float, order="C").reshape(self.size, -1)
        ends, steps = np.empty((len(self.controls.stops), *points.shape)), np.empty(len(times))
        self._advance(self.controls, points, times, ends, steps)
        return ends.reshape(len(ends), self.size, *shape), steps.reshape(shape)

    def advance(self, starts: np.ndarray, durations: Any) -> np.ndarray:
        """Where each trajectory ends; NaN for one that blows up."""
        return np.asarray(self.solve(starts, durations)[0][-1])

    def velocity(self, points: np.ndarray) -> np.ndarray:
        count = points[0].size
        padded = np.zeros((self.size, count + -count % fields.WIDTH))
        padded[:, :count].reshape(points.shape)[:] = points  # a view: it only splits an axis
        slopes = np.empty_like(padded)
        self._velocity(self.controls, padded, slopes)
        return slopes[:, :count].reshape(points.shape)

    def bound_advance(self) -> tuple[int, Any]:
        """For `invoke(bound, (starts, durations, ends, steps))` in a kernel."""
        return self._addresses[0], self.controls

    def bound_velocity(self) -> tuple[int, Any]:
        """For `invoke(bound, (points, slopes))` in a kernel."""
        return self._addresses[1], self.controls

    def fitted(self, starts: np.ndarray, duration: float) -> "Integrator":
        """A copy whose first step and step limit suit trajectories like these."""
        if self.discrete:
            return self.using(first_step=1)
        ends, steps = self.using(first_step=duration / 100).solve(starts, duration)
        finished = np.isfinite(ends[-1]).all(axis=0)
        typical = float(np.median(steps[finished] if finished.any() else steps))
        return self.using(first_step=0.7 * duration / typical, most_steps=50 * typical + 1000)
