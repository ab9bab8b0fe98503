"""The built-in systems. They use nothing that a user's own cannot."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ptmpi.apps.orbits.flow import Flow
from ptmpi.apps.orbits.lorenz import lorenz_flow
from ptmpi.apps.orbits.maps import Map
from ptmpi.apps.orbits.system import System

_CIRCLE = (-math.pi, math.pi)


def rossler_rhs(t: Any, u: Any, p: Any) -> Any:
    x, y, z = u
    a, b, c = p
    return -y - z, x + a * y, b + z * (x - c)


def van_der_pol_rhs(t: Any, u: Any, p: Any) -> Any:
    x, v = u
    return v, p[0] * (1 - x * x) * v - x


def pendulum_rhs(t: Any, u: Any, p: Any) -> Any:
    """Unit masses, lengths and gravity; angles from hanging; each velocity decays at `damping`."""
    a1, a2, w1, w2 = u
    s1, c1, s2, c2 = math.sin(a1), math.cos(a1), math.sin(a2), math.cos(a2)
    s, c = s1 * c2 - c1 * s2, c1 * c2 + s1 * s2
    upper, lower = -w2 * w2 * s - 2 * s1, w1 * w1 * s - s2
    inverse = 1 / (2 - c * c)
    return (
        w1,
        w2,
        (upper - c * lower) * inverse - p[0] * w1,
        (2 * lower - c * upper) * inverse - p[0] * w2,
    )


def _henon(u: Any, p: Any) -> Any:
    return 1 - p[0] * u[0] * u[0] + u[1], p[1] * u[0]


def _logistic(u: Any, p: Any) -> Any:
    return (p[0] * u[0] * (1 - u[0]),)


def _standard(u: Any, p: Any) -> Any:
    momentum = u[1] + p[0] * math.sin(u[0])
    return u[0] + momentum, momentum


def _negated(u: Any) -> Any:
    return -u


def _up_to(max_period: float, system: System) -> System:
    system.max_period = max_period
    return system


def double_pendulum() -> Flow:
    return Flow(
        pendulum_rhs,
        [_CIRCLE, _CIRCLE, (-6, 6), (-6, 6)],
        {"damping": 0.1},
        names=["a1", "a2", "w1", "w2"],
        wrap=["a1", "a2"],
        symmetry=_negated,
    )


SYSTEMS: dict[str, Callable[[], System]] = {
    "lorenz": lambda: _up_to(6, lorenz_flow()),
    "rossler": lambda: _up_to(
        18, Flow(rossler_rhs, [(-10, 12), (-11, 8), (0, 23)], {"a": 0.2, "b": 0.2, "c": 5.7})
    ),
    "van-der-pol": lambda: Flow(van_der_pol_rhs, [(-3, 3), (-4, 4)], {"mu": 1.0}, names=["x", "v"]),
    "double-pendulum": lambda: _up_to(3.5, double_pendulum()),
    "henon": lambda: _up_to(10, Map(_henon, [(-1.5, 1.5), (-0.5, 0.5)], {"a": 1.4, "b": 0.3})),
    "logistic": lambda: Map(_logistic, [(0, 1)], {"a": 4.0}),
    "standard-map": lambda: _up_to(
        6,
        Map(
            _standard,
            [_CIRCLE, _CIRCLE],
            {"k": 1.0},
            names=["angle", "momentum"],
            wrap=["angle", "momentum"],
            symmetry=_negated,
        ),
    ),
}


def lorenz_for(params: Mapping[str, float], varied: Mapping[str, tuple[float, float]]) -> System:
    """Its box and its section follow the parameters. No one section suits a range of r."""
    flow = lorenz_flow(**{**params, **{name: high for name, (_, high) in varied.items()}})
    if varied:
        box = [(-flow.box[0, 1], flow.box[0, 1]), (-flow.box[1, 1], flow.box[1, 1]), flow.box[2]]
        flow = Flow(flow.rhs, box, flow.params, symmetry=flow.symmetry)
    return _up_to(3 if varied else 6, flow)
