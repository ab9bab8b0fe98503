"""The user's density as a log density of arrays, by the fastest way that Python has not disproved."""

import inspect
import math
import numbers
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from ptmpi.errors import InputError
from ptmpi.kernels import maths
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.fingerprint import is_library, nested_code, used_globals
from ptmpi.kernels.functions import compile_function, uncompiled
from ptmpi.kernels.lanes import PACK, like, load, store

_SMALLEST = math.log(1e-300)  # below this a density that is not a logarithm loses its digits
_MOST_CONSTANTS = 200
# Log densities agree within an absolute tolerance, plus the rounding of a large constant offset.
_LOG_TOLERANCE, _OFFSET_ROUNDING = 1e-6, 8 * np.finfo(float).eps
LOG_NEGLIGIBLE_FRACTION = math.log(1e-12)  # of the mass, by which two forms may differ
WAYS = ("lanes", "compiled", "NumPy", "Python")  # the fastest first

Filler = Callable[[np.ndarray, np.ndarray], None]


def _on_lanes(function: Any, is_log: bool) -> Filler:
    """Compiling fails if the function branches on x."""
    compiled = compile_function(function, forceinline=True)

    def fill_on_lanes(x: Any, out: Any) -> None:
        for first in range(0, len(x), PACK):
            points = load(x, first, PACK)
            value = like(points, compiled(points))
            store(out, first, value if is_log else maths.log(value))

    return kernel(fill_on_lanes)


def _point_by_point(function: Any, is_log: bool) -> Filler:
    compiled = compile_function(function)

    def fill_by_point(x: Any, out: Any) -> None:
        for place in range(len(x)):
            try:
                out[place] = compiled(x[place])
            except Exception:
                out[place] = np.nan
        for first in range(0, 0 if is_log else len(x), PACK):
            store(out, first, maths.log(load(out, first, PACK)))

    return kernel(fill_by_point)


class Density:
    """`fill(x, out)` takes whole packs, and gives NaN where the density is negative or undefined."""

    def __init__(
        self, function: Callable[..., Any], is_log: bool, probes: np.ndarray, is_scipy: bool
    ) -> None:
        """`is_scipy` marks the `logpdf` of a distribution, which needs no comparison with Python."""
        self.function, self.is_log, self._is_scipy = function, is_log, is_scipy
        self.floor = -np.inf if is_log else _SMALLEST
        self._probes, self._lock = probes, threading.Lock()
        _padded(self._in_python, probes)  # explains a function that does not map a number to one
        self._select_way(0)

    @property
    def way(self) -> str:
        return WAYS[self.way_index]

    @property
    def needs_verification(self) -> bool:
        return self.way != "Python" and not self._is_scipy

    def fall_back_to(self, way_index: int) -> None:
        """Stop using the ways before `WAYS[way_index]`. Threads may call this at once."""
        with self._lock:
            if way_index > self.way_index:
                self._select_way(way_index)

    def _select_way(self, first_index: int) -> None:
        """Select the first way from `first_index` on that runs without an error."""
        for index, way in list(enumerate(WAYS))[first_index:]:
            if fill := self._build_filler(way):
                self.fill, self.way_index = fill, index
                return

    def _build_filler(self, way: str) -> Filler | None:
        if way == "Python":
            return self._in_python
        try:
            if way == "NumPy":
                _padded(self._on_arrays, self._probes)
                return self._fill_with_numpy
            if not _is_users(self.function):
                return None
            with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                build = _on_lanes if way == "lanes" else _point_by_point
                _padded(fill := build(self.function, self.is_log), self._probes)
        except Exception:
            return None
        return fill

    def agrees_with_python(self, x: np.ndarray, log_f: np.ndarray, log_negligible: Any) -> bool:
        """Whether `log_f` is what Python gives at `x`, or differs by under exp(`log_negligible`)."""
        with np.errstate(all="ignore"):
            references = [self._compute_reference(point) for point in x]
            has_reference = np.array([value is not None for value in references], bool)
            expected = np.array(references, float)
            expected = expected if self.is_log else np.log(expected)
            # An undefined value counts as 0.
            actual, expected = np.fmax(log_f, self.floor), np.fmax(expected, self.floor)
            larger, difference = np.maximum(actual, expected), np.abs(actual - expected)
            tolerance = _LOG_TOLERANCE + _OFFSET_ROUNDING * np.minimum(abs(actual), abs(expected))
            log_error = larger + np.log(np.minimum(difference, 1))
            differs = (difference > tolerance) & (log_error > log_negligible)
        return not (has_reference & differs).any()

    def _compute_reference(self, x: float) -> float | None:
        """Return None where Python raises for an overflow, which compiled code takes as infinity."""
        try:
            return float(np.asarray(self.function(x), float).item())
        except ArithmeticError:
            return None
        except Exception:
            return math.nan

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _padded(self.fill, x.ravel()).reshape(x.shape)

    def _on_arrays(self, x: np.ndarray, out: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            values = np.reshape(self.function(x.copy()), x.shape)
            out[:] = values if self.is_log else np.log(values)

    def _fill_with_numpy(self, x: np.ndarray, out: np.ndarray) -> None:
        try:
            self._on_arrays(x, out)
        except Exception:
            self._in_python(x, out)  # to find the point at fault

    def _in_python(self, x: np.ndarray, out: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            out[:] = [self._call(point) for point in x]
            out[:] = out if self.is_log else np.log(out)

    def _call(self, x: float) -> float:
        try:
            value = self.function(x)
        except (ArithmeticError, ValueError):
            return math.nan
        except Exception as error:
            raise InputError(
                f"at x = {x:.12g} the density raised {type(error).__name__}: {error}. It must be a "
                "function of one number."
            ) from error
        if isinstance(value, numbers.Real):
            return float(value)
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiub":
            raise InputError(
                f"at x = {x:.12g} the density returned {value!r}, not one real number."
            )
        return float(np.asarray(value).item())

    def landmarks(self) -> np.ndarray:
        """The numbers in the function's code and data, since a narrow peak is usually at one."""
        found = np.array(list(dict.fromkeys(_constants(self.function, set())))[:_MOST_CONSTANTS])
        return np.unique(np.concatenate([[0.0], found, -found]))


def _padded(fill: Filler, x: np.ndarray) -> np.ndarray:
    points = np.concatenate([x, np.repeat(x[-1:], -len(x) % PACK)])
    fill(points, values := np.empty(len(points)))
    return values[: len(x)]


def _is_users(value: Any) -> bool:
    function = uncompiled(value)
    return inspect.isfunction(function) and not is_library(function)


def _constants(value: Any, seen: set[int]) -> Iterator[float]:
    if isinstance(value, numbers.Real):
        yield from [float(value)] if 0 < abs(value) < 1e30 else []  # type: ignore[operator]
    elif isinstance(value, np.ndarray):
        yield from _constants(value.flat[:_MOST_CONSTANTS].tolist(), seen)
    elif isinstance(value, dict):
        yield from _constants(list(value.values()), seen)
    elif isinstance(value, tuple | list):
        for item in value[:_MOST_CONSTANTS]:
            yield from _constants(item, seen)
    elif hasattr(value, "args") and not inspect.ismodule(value):  # frozen, or partial
        parts = [getattr(value, name, None) for name in ("args", "kwds", "keywords", "func")]
        yield from _constants(parts, seen)
    elif _is_users(value) and id(value) not in seen:
        seen.add(id(value))
        function = uncompiled(value)
        literals = [code.co_consts for code in nested_code(function.__code__)]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from _constants(
            [literals, function.__defaults__, cells, used_globals(function)], seen
        )
