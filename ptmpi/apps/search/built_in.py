"""The built-in searches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.apps.orbits.built_in import double_pendulum
from ptmpi.apps.orbits.maps import Map
from ptmpi.apps.search.problem import Search


def _from_upright(t: Any, u: Any, p: Any) -> Any:
    """Each angle counts by the chord from the top, which near it is the angle."""
    a1, a2, w1, w2 = u
    return math.sqrt(4 * math.cos(a1 / 2) ** 2 + 4 * math.cos(a2 / 2) ** 2 + w1 * w1 + w2 * w2)


def _radius(x: Any) -> Any:
    total = x[0] * x[0]
    for value in x[1:]:
        total += value * value
    return math.sqrt(total)


def _tent(u: Any, p: Any) -> Any:
    return (p[0] * (0.5 - abs(u[0] - 0.5)),)


def _survival(t: Any, u: Any, p: Any) -> Any:
    """Minus the time, while the point is in [0, 1]. One that has left never returns."""
    return -t if 0 <= u[0] <= 1 else 0.0


SEARCHES: dict[str, Callable[[], Search]] = {
    "double-pendulum": lambda: Search(
        _from_upright,
        {"w1": (-6, 6), "w2": (-6, 6)},
        system=double_pendulum(),
        start={"a1": 0, "a2": 0},
        duration=12,
        looks=48,
    ),
    "ball": lambda: Search(_radius, np.tile([-1, 1], (10, 1)).tolist()),
    "tent": lambda: Search(
        _survival, [(0, 1)], system=Map(_tent, [(0, 1)], {"slope": 3}), duration=30
    ),
}
