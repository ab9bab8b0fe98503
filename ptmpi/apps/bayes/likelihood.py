"""The user's log-likelihood as an energy: compiled where that is possible and agrees with Python."""

import inspect
import math
import numbers
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.apps.bayes.data import convert_for_numba
from ptmpi.apps.bayes.names import describe_point
from ptmpi.apps.bayes.prior import Prior
from ptmpi.apps.bayes.solution import Solution, Solver, bind_solver, solve
from ptmpi.errors import InputError
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.fingerprint import lasting_fingerprint, used_globals
from ptmpi.kernels.functions import (
    compile_function,
    require_arguments,
    uncompiled,
    why_not_compiled,
)
from ptmpi.kernels.linking import invoke
from ptmpi.kernels.metropolis import bind_energy
from ptmpi.kernels.verification import (
    CompiledMismatchError,
    compute_log_density_tolerance,
    find_mismatches,
    require_repeatable,
    verify_value,
)


class LikelihoodFault(Exception):
    """Compiled code met an error, a NaN or +inf. Its argument is the state's rows."""


def _energy_kernel(log_likelihood: Any, size: int, solution_shape: tuple[int, int]) -> Any:
    times, coordinates = solution_shape
    solved, own_arguments = times > 0, 1 + (times > 0)

    def energy(context: Any, proposal: Any, log_ratio: Any, energies: Any) -> None:
        solution = np.empty((times, coordinates))
        x, ends = np.empty(size), np.empty((times, coordinates, log_ratio.size))
        arguments = (x, solution)[:own_arguments] + context[0]
        if solved:
            invoke(context[1], (proposal, log_ratio, ends))
        for pack in range(len(proposal)):
            for lane in range(proposal.shape[2]):
                replica, value = pack * proposal.shape[2] + lane, -np.inf
                wanted = log_ratio[pack, lane] > -np.inf
                for i in range(size):
                    x[i] = proposal[pack, i, lane]
                for t in range(times):
                    for i in range(coordinates):
                        solution[t, i] = ends[t, i, replica]
                        wanted &= math.isfinite(solution[t, i])
                if wanted:
                    try:
                        value = log_likelihood(*arguments)
                    except Exception:
                        value = np.nan
                    if not value < np.inf:
                        raise LikelihoodFault(proposal[pack, :, lane])
                energies[pack, lane] = -value

    return kernel(energy)


class Likelihood:
    """`python_reason` says why it could not be compiled; if it is None, `bound` is the kernel."""

    seconds: float  # that one call takes

    def __init__(
        self,
        function: Callable[..., Any],
        data: Any,
        prior: Prior,
        solution: Solution | None,
        probes: np.ndarray,
        compile: bool,
    ) -> None:
        self.function, self.prior, self.solution = function, prior, solution
        self.data = () if data is None else (data,)
        self.solver: Solver | None = None
        if solution:
            self.solver, self._integrator = solution.create_solver(prior, probes[0, :, 0])
        self.shape = (len(solution.times), solution.flow.size) if solution else (0, 0)
        names = ["x", *["solution"] * bool(self.solver), *["data"] * len(self.data)]
        require_arguments("the log-likelihood", function, names)
        before = self._inputs()
        self.probed = self._energies_at(probes, self.in_python, None)
        # What a call changes, such as a counter or a cache, is no part of the model.
        self.inputs = {
            name: digest for name, digest in self._inputs().items() if before.get(name) == digest
        }
        self._python_seconds = self.seconds
        if len(finite := np.flatnonzero(np.isfinite(self.probed))):
            self._require_repeatable(probes[finite[0], :, 0], self.probed[finite[0]], 0.0)
        reason = (
            why_not_compiled([function], lambda: self._compile(probes))
            if compile
            else "compile=False"
        )
        self.python_reason: str | None = None
        if reason:
            self.disable_compilation(reason)

    def disable_compilation(self, reason: str) -> None:
        self.python_reason, self.seconds = reason, self._python_seconds

    def _inputs(self) -> dict[str, str]:
        """A digest of the data, and of each value that the function takes from outside."""
        function: Any = uncompiled(self.function)
        values: dict[str, Any] = {" data": self.data}
        if inspect.isfunction(function):
            outside = inspect.getclosurevars(function).nonlocals
            values |= {
                " code": (function.__code__, function.__defaults__),
                **used_globals(function),
                **outside,
            }
        return {name: lasting_fingerprint(value) for name, value in values.items()}

    def _compile(self, probes: np.ndarray) -> bool:
        if " data" not in self.inputs:
            raise ValueError("it writes to its data, which threads would share")
        self.kernel = _energy_kernel(compile_function(self.function), self.prior.size, self.shape)
        context = (
            convert_for_numba(self.data),
            *([bind_solver(self.solver)] if self.solver else []),
        )
        self.bound = bind_energy(self.kernel, context)
        try:
            energies = self._energies_at(probes, self.kernel, context)
        except LikelihoodFault:
            return False
        tolerance = compute_log_density_tolerance(self.probed)
        return not find_mismatches(energies, self.probed, tolerance).any()

    def compute_energy(self, state: np.ndarray) -> float:
        """Return the energy of one state, computed as the run computes it."""
        if self.python_reason:
            return _evaluate_state(self.in_python, None, state)
        try:
            return _evaluate_state(self.kernel, self.bound[1], state)
        except LikelihoodFault as fault:
            raise self.explain(fault) from None

    def verify_state(self, state: np.ndarray, energy: float, beta: float, uniform: float) -> None:
        """Check the `energy` that the run holds for one state, and any ODE behind it, in Python.

        `beta` sets the tolerance, and `uniform` chooses where the right-hand side is checked.
        """
        if self.solution and self.solver:
            self.solution.verify_rhs(self.solver, self._integrator, state, uniform)
        if self.python_reason:
            self._require_repeatable(state, energy, beta)
            return
        verify_value(
            "the log-likelihood",
            describe_point(self.prior.labels, state),
            -energy,
            lambda point: -_evaluate_state(self.in_python, None, point),
            state,
            lambda expected: compute_log_density_tolerance(expected, beta),
        )

    def _require_repeatable(self, state: np.ndarray, energy: float, beta: float) -> None:
        repeated = _evaluate_state(self.in_python, None, state)
        location = describe_point(self.prior.labels, state)
        require_repeatable("the log-likelihood", location, -energy, -repeated, beta)

    def _energies_at(self, probes: np.ndarray, energy: Any, context: Any) -> np.ndarray:
        """Also notes the `seconds` that a call takes: the median, since a busy machine may stall one."""
        energies, seconds = np.empty((len(probes), 1, 1)), []
        for probe, result in zip(probes[:, None], energies, strict=True):
            began = time.perf_counter()
            energy(context, probe, probe[:, -1].copy(), result)
            seconds.append(time.perf_counter() - began)
        self.seconds = float(np.median(seconds))
        return energies.ravel()

    def in_python(
        self, context: None, proposal: np.ndarray, log_ratio: np.ndarray, energies: np.ndarray
    ) -> None:
        """The energy, with the arguments of an energy kernel."""
        ends = np.empty((*self.shape, log_ratio.size))
        if self.solver:
            solve(self.solver, proposal, log_ratio, ends)
        wanted = np.flatnonzero((log_ratio.ravel() > -np.inf) & np.isfinite(ends).all(axis=(0, 1)))
        pack, lane = np.divmod(wanted, log_ratio.shape[1])
        points = proposal[pack, : self.prior.size, lane]
        energies[:] = np.inf
        if self.solver:
            values = [
                self._call(x, ends[:, :, i].copy()) for x, i in zip(points, wanted, strict=True)
            ]
        else:
            values = [self._call(x) for x in points]
        energies[pack, lane] = np.negative(values)

    def _call(self, x: np.ndarray, *solution: np.ndarray) -> float:
        try:
            value = self.function(x.copy(), *solution, *self.data)
        except Exception as error:
            raise self._fault(
                x, f"raised {type(error).__name__}: {error}", "Fix it, or narrow the prior."
            ) from error
        if not isinstance(value, float | numbers.Real) and (
            np.ndim(value) or np.asarray(value).dtype.kind not in "fiu"
        ):
            shape = f"an array of shape {np.shape(value)}" if np.ndim(value) else repr(value)
            raise self._fault(
                x, f"returned {shape}", "It must return one number, such as the sum over the data."
            )
        if not value < math.inf:
            raise self._fault(x, f"returned {value}", "Return -inf where the likelihood is zero.")
        return float(value)

    def _fault(self, x: np.ndarray, fault: str, remedy: str) -> InputError:
        return InputError(
            f"at {describe_point(self.prior.labels, x)} the log-likelihood {fault}. {remedy}"
        )

    def explain(self, fault: LikelihoodFault) -> InputError:
        """Compiled code cannot say what went wrong, so ask Python at the same point."""
        state = np.array(fault.args[0])
        try:
            expected = -_evaluate_state(self.in_python, None, state)
        except InputError as error:
            return error
        return CompiledMismatchError(
            f"at {describe_point(self.prior.labels, state)} the log-likelihood fails when "
            f"compiled but is {expected} in Python"
        )


def _evaluate_state(energy: Callable[..., None], context: Any, state: np.ndarray) -> float:
    packed, result = state[None, :, None].copy(), np.empty((1, 1))
    with np.errstate(all="ignore"):
        energy(context, packed, packed[:, -1].copy(), result)
    return float(result[0, 0])
