"""What flows and maps have in common, as the user states it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ptmpi.apps.orbits.arguments import (
    by_name,
    checked_box,
    checked_names,
    number,
    tried,
)
from ptmpi.errors import InputError, suggestion
from ptmpi.kernels.fingerprint import lasting_fingerprint

_PROBES = 5
_SAME_VALUE = 1e-7  # relative, between values that a period of the equations must leave alike


class System:
    """`rhs(t, u, p)` gives a tuple: the velocity of a flow, or the next point of a map."""

    role = "the right-hand side"
    signature = "rhs(t, u, p)"
    discrete = False
    section: tuple[int, float] | None = None
    symbol: Callable[[np.ndarray], str] | None = None
    max_period: float | None = None  # a built-in system's default

    def __init__(
        self,
        rhs: Callable[..., Any],
        box: Sequence[tuple[float, float]],
        params: Mapping[str, float] | None,
        names: Sequence[str] | None,
        wrap: Any,
        symmetry: Callable[[np.ndarray], Any] | None,
    ) -> None:
        self.rhs, self.symmetry, self.box = rhs, symmetry, checked_box(box)
        self.size = len(self.box)
        self.params = {
            name: number(name, value) for name, value in by_name("params", params).items()
        }
        self.names = checked_names(names, self.size)
        self._check_length()
        self.wraps = self._wraps(wrap)
        if symmetry and np.shape(tried("the symmetry", symmetry, self.probes[0])) != (self.size,):
            raise InputError(f"the symmetry must return a point with {self.size} coordinates.")

    @property
    def scales(self) -> np.ndarray:
        """Each coordinate's natural size: distances are measured in these units."""
        return np.asarray(self.box[:, 1] - self.box[:, 0])

    @property
    def probes(self) -> np.ndarray:
        return spread_over(self.box, _PROBES)

    @property
    def step(self) -> float:
        """The time of which every period is a multiple; 0 where periods are free."""
        return 1.0

    def check_time(self, step: float) -> None:
        """Refuse equations that do not repeat after `step` or, if that is 0, that depend on time."""

    def identity(self) -> str:
        """Values at fixed points catch a change in whatever the equations read."""
        values = [f"{value:.8g}" for value in self.values(0.37, self.probes).ravel()]
        return lasting_fingerprint(values, self.box, self.wraps, self.step, self.section)

    def axis(self, name: Any, purpose: str) -> int:
        if isinstance(name, int | np.integer) and 0 <= name < self.size:
            return int(name)
        if name not in self.names:
            raise InputError(
                f"{purpose} names {name!r}, which is no coordinate. {suggestion(str(name), self.names)}"
            )
        return self.names.index(name)

    def require_parameters(self, names: Any) -> None:
        for name in names:
            if name not in self.params:
                hint = suggestion(name, self.params) if self.params else "It was given no params."
                raise InputError(f"the system has no parameter {name!r}. {hint}")

    def with_params(self, changes: Mapping[str, Any]) -> Self:
        self.require_parameters(changes)
        other = copy.copy(self)
        other.params = self.params | {name: number(name, value) for name, value in changes.items()}
        return other

    def values(self, time: float, points: np.ndarray) -> np.ndarray:
        """`rhs` in plain Python at each of `points` (point, coordinate)."""
        params = np.array(list(self.params.values()))
        call = (
            f"{self.role}, called as {self.signature} with {self.size} coordinates "
            f"and {len(params)} parameters,"
        )
        found = [tried(call, self.rhs, time, point.copy(), params) for point in points]
        return np.asarray(tried(call, np.array, found, float))

    def _check_length(self) -> None:
        found = self.values(0.0, self.probes[:1])[0]
        if found.ndim == 0 and self.size == 1:
            self.rhs = in_a_tuple(self.rhs)
        elif found.shape != (self.size,):
            raise InputError(
                f"{self.role} returns {found.size} values but the box has {self.size} "
                "ranges. Return a tuple with one for each."
            )

    def _wraps(self, wrap: Any) -> np.ndarray:
        """Each coordinate's period, 0 for one that is no angle."""
        if not isinstance(wrap, Mapping):
            listed = [] if wrap is None else [wrap] if np.ndim(wrap) == 0 else list(wrap)
            if len(listed) == self.size and all(isinstance(x, bool | np.bool_) for x in listed):
                listed = np.flatnonzero(listed).tolist()
            wrap = dict.fromkeys(listed)
        wraps, choices = np.zeros(self.size), {}
        for name, period in wrap.items():
            axis = self.axis(name, "wrap")
            given = [self.scales[axis], 2 * np.pi] if period is None else [number("wrap", period)]
            choices[axis], wraps[axis] = given, abs(given[0])
        for axis, periods in choices.items():
            for wraps[axis] in np.abs(periods):
                if wraps[axis] and self._repeats(axis, wraps):
                    break
            else:
                name = self.names[axis]
                raise InputError(
                    f"{self.role} changes when {periods[0]:g} is added to {name}. Give the angle's "
                    f"period, as in wrap={{{name!r}: 2 * math.pi}}."
                )
        return wraps

    def _repeats(self, axis: int, wraps: np.ndarray) -> bool:
        shift = np.eye(self.size)[axis] * wraps
        before, after = self.values(0.0, self.probes), self.values(0.0, self.probes + shift)
        if self.discrete:
            after -= wraps * np.rint((after - before) / np.where(wraps, wraps, 1))
        return alike(before, after)


def spread_over(box: np.ndarray, count: int) -> np.ndarray:
    """Uniform points (point, row), always the same."""
    return np.random.default_rng(0).uniform(box[:, 0], box[:, 1], (count, len(box)))


def alike(first: np.ndarray, second: np.ndarray) -> bool:
    sizes = np.abs(np.nan_to_num(first, posinf=0, neginf=0)).max(axis=0)
    return bool(np.allclose(first, second, rtol=0, atol=_SAME_VALUE * sizes, equal_nan=True))


def in_a_tuple(function: Callable[..., Any]) -> Callable[..., Any]:
    def tupled(t: Any, u: Any, p: Any) -> Any:
        return (function(t, u, p),)

    tupled.__name__ = getattr(function, "__name__", "function")
    return tupled
