"""Comparison of a user's compiled function with the Python function, which is its specification.

Each kind of value has its own tolerance, in units that a constant offset does not inflate.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.errors import InputError
from ptmpi.kernels.integrator import Integrator

_REPRESENTATION_ERROR = 4 * np.finfo(float).eps
_SUMMATION_ERROR = 1e-12  # relative: NumPy sums pairwise, and Numba sequentially
_RELATIVE_TOLERANCE = 1e-7
_LOG_DENSITY_TOLERANCE = 1e-3  # relative: far in the tails, cancellation leaves few digits
_NEGLIGIBLE_LOG_DENSITY = 1e-4
_MAX_LOG_WEIGHT_ERROR = 1e-3
_MAX_DRAW_ERROR = 1e-3  # as a fraction of the distance that the draw moved
_RHS_TOLERANCE = 1e-6
_INPUT_ROUNDING = 1e-13  # relative
_SENSITIVITY_FACTOR = 100
_SHIFT_MULTIPLES = (-1.0, 1.0, -0.61, 0.61, -0.37, 0.37)
_MATH_DOMAIN_MESSAGES = ("expected a", "math domain error")

PYTHON_FALLBACK_REMEDY = "Pass compile=False."
REWRITE_REMEDY = (
    "Compiled integers wrap at 64 bits and their negative powers are 0, so rewrite it with floats."
)


class CompiledMismatchError(InputError):
    """Compiled code disagrees with Python, so every result obtained from it is invalid.

    With the default `remedy` the run can be repeated in Python. Any other marks a function that
    only runs compiled.
    """

    allows_checkpoint = False

    def __init__(self, description: str, remedy: str = PYTHON_FALLBACK_REMEDY) -> None:
        super().__init__(description, remedy)
        self.description, self.remedy = description, remedy

    @property
    def has_python_fallback(self) -> bool:
        return self.remedy == PYTHON_FALLBACK_REMEDY

    def __str__(self) -> str:
        return f"{self.description}. {self.remedy}"


def derive_uniforms(streams: np.ndarray, word: int) -> np.ndarray:
    """Return a uniform number for each replica, (pack, lane), without advancing its stream.

    Each `word`, from 0 to 2, gives a different number. None depends on the ranks or the threads.
    """
    return np.asarray((streams[:, word] >> np.uint64(11)) * 2.0**-53)


def select_replicas(streams: np.ndarray, live: np.ndarray, probability: Any) -> np.ndarray:
    """Return a mask (pack, lane) that includes each live replica with `probability`."""
    return np.asarray(live & (derive_uniforms(streams, 0) < probability))


def find_mismatches(actual: Any, expected: Any, tolerance: Any) -> np.ndarray:
    """Return a mask of the values that differ by over `tolerance`. Non-finite ones must be equal."""
    with np.errstate(all="ignore"):
        is_close = np.abs(actual - expected) <= tolerance + _REPRESENTATION_ERROR * np.abs(expected)
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.asarray(~np.where(np.isfinite(actual) & np.isfinite(expected), is_close, is_equal))


def compute_log_density_tolerance(
    expected: Any, beta: Any = 0.0, relative_tolerance: float = _LOG_DENSITY_TOLERANCE
) -> np.ndarray:
    """Return the tolerance for log densities, or their negatives, that are multiplied by `beta`.

    The error in the log weight is bounded whatever the offset. Pass beta = 0, which leaves only
    the relative tolerance, for states that are not yet in equilibrium: their values can be so
    large that rounding alone exceeds that bound.
    """
    with np.errstate(divide="ignore"):
        bound = np.divide(_MAX_LOG_WEIGHT_ERROR, beta)
    relative = _NEGLIGIBLE_LOG_DENSITY + relative_tolerance * np.abs(expected)
    return np.asarray(np.minimum(relative, bound))


def compute_draw_tolerance(expected: Any, previous: Any) -> np.ndarray:
    """Return the tolerance for draws that replace `previous`, given the same random numbers."""
    with np.errstate(over="ignore"):
        distance = np.abs(expected - previous)
    return np.asarray(_MAX_DRAW_ERROR * distance + _SUMMATION_ERROR * np.abs(expected))


def compute_objective_tolerance(expected: Any, variation: float) -> np.ndarray:
    """Return the tolerance for a function whose values typically differ by `variation`."""
    magnitude = np.abs(expected)
    rounding = _SUMMATION_ERROR * (magnitude + variation)
    return np.asarray(_RELATIVE_TOLERANCE * np.minimum(magnitude, variation) + rounding)


def is_math_error(error: BaseException | None) -> bool:
    """Whether Python raised `error`, or its cause, where IEEE arithmetic returns inf or NaN.

    Python then has no value to compare: `1 / (1 + math.exp(1000))` overflows, and compiles to 0.
    """
    if error is None:
        return False
    is_domain_error = type(error) is ValueError and str(error).startswith(_MATH_DOMAIN_MESSAGES)
    return isinstance(error, ArithmeticError) or is_domain_error or is_math_error(error.__cause__)


def verify_value(
    title: str,
    location: str,
    compiled: Any,
    evaluate_in_python: Callable[[np.ndarray], Any],
    point: np.ndarray,
    compute_tolerance: Callable[[np.ndarray], Any],
    remedy: str = PYTHON_FALLBACK_REMEDY,
    scales: np.ndarray | None = None,
) -> None:
    """Raise `CompiledMismatchError` unless a `compiled` number or vector is what Python gives.

    `title` names the function and `location` its arguments. `compute_tolerance` receives the
    result of `evaluate_in_python(point)`. A difference that rounding of `point` explains is
    allowed too; see `_measure_sensitivity` for `scales`.
    """
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(evaluate_in_python(point.copy()), float)
    except Exception as error:
        if is_math_error(error):
            return
        cause = error.__cause__ or error
        raise CompiledMismatchError(
            f"at {location} {title} fails in Python ({type(cause).__name__}: {cause}) but not "
            "when compiled",
            remedy,
        ) from error
    actual = np.asarray(compiled, float)
    with np.errstate(all="ignore"):
        tolerance = compute_tolerance(expected)
        if not find_mismatches(actual, expected, tolerance).any():
            return
        sensitivity = _measure_sensitivity(evaluate_in_python, point, expected, scales)
        mismatches = find_mismatches(
            actual, expected, tolerance + _SENSITIVITY_FACTOR * sensitivity
        )
        indices = np.flatnonzero(mismatches & np.isfinite(sensitivity))
    if len(indices):
        index = indices[0]
        element = f"element {index} of " if expected.size > 1 else ""
        raise CompiledMismatchError(
            f"at {location} {element}{title} is {actual.flat[index]} when compiled but "
            f"{expected.flat[index]} in Python",
            remedy,
        )


def _measure_sensitivity(
    evaluate: Callable[[np.ndarray], Any],
    point: np.ndarray,
    expected: np.ndarray,
    scales: np.ndarray | None,
) -> np.ndarray:
    """Return how far the value moves when `point` changes by some hundred roundings of `scales`.

    That is far at a discontinuity, a cancellation or an ill-conditioned matrix. By default the
    scales are the magnitudes in `point`, whose integers stay as they are.
    """
    sensitivity = np.zeros(expected.shape)
    if not np.array_equal(evaluate(point.copy()), expected, equal_nan=True):
        return sensitivity  # the function is random, which excuses no difference
    if scales is None:
        scales = np.where(point % 1 == 0, 0.0, np.abs(point))
    # The shifts are unequal, so that differences change too.
    shift = _INPUT_ROUNDING * scales * np.sqrt(2 + np.arange(len(point)) % 7)
    for multiple in _SHIFT_MULTIPLES:
        with contextlib.suppress(Exception):
            shifted = np.asarray(evaluate(point + multiple * shift), float)
            sensitivity = np.fmax(sensitivity, np.abs(shifted - expected))
    return sensitivity


def require_repeatable(title: str, location: str, first: float, second: float, beta: float) -> None:
    """Raise `InputError` unless two log densities that Python gave at one point are the same."""
    if find_mismatches(
        second, first, compute_log_density_tolerance(first, beta, _RELATIVE_TOLERANCE)
    ):
        raise InputError(
            f"at {location} {title} returned different values, {first} and then {second}. Make it "
            "deterministic: draw any random numbers once, outside it, and keep no state between "
            "calls."
        )


def verify_rhs(
    integrator: Integrator,
    rhs: Callable[..., Any],
    time: float,
    point: np.ndarray,
    duration: float,
) -> None:
    """Raise `CompiledMismatchError` unless `integrator` evaluates `rhs` as Python does.

    `point` holds the coordinates and then the varied parameters; one that is not finite is
    skipped. `duration` is the length of a trajectory, and 1 for a map.
    """
    if not np.isfinite(point).all():
        return
    controls = integrator.controls
    size, params = len(controls.floors), controls.params.copy()
    coordinates, params[controls.varied] = point[:size], point[size:]
    inputs = np.append(time, coordinates)
    scales = np.abs(coordinates) + controls.floors
    compiled = integrator.using(start_time=time).velocity(point[:, None])[:size, 0]

    def evaluate_in_python(values: np.ndarray) -> np.ndarray:
        expected = np.array(rhs(float(values[0]), values[1:].copy(), params.copy()), float)
        # A trajectory fails on inf and on NaN alike.
        return np.where(np.isfinite(expected) | np.isfinite(compiled), expected, compiled)

    verify_value(
        "the map" if integrator.discrete else "the right-hand side",
        f"t={time}, u={coordinates.tolist()}, p={params.tolist()}",
        compiled,
        evaluate_in_python,
        inputs,
        lambda expected: _RHS_TOLERANCE * (np.abs(expected) + scales / duration),
        REWRITE_REMEDY,
        np.append(0 if integrator.discrete else abs(time), scales),
    )
