"""Systems of your own, for `orbits`, `bifurcation` and `search`.

ptmpi orbits examples/systems.py:duffing --max-period 13
ptmpi bifurcation examples/systems.py:ricker --vary r=1.5:3.3 --max-period 4
ptmpi search examples/systems.py:flip --below -3.1
"""

import math

import ptmpi


def duffing_rhs(t, u, p):
    x, v = u
    damping, force, frequency = p
    return v, x - x**3 - damping * v + force * math.cos(frequency * t)


duffing = ptmpi.Flow(
    duffing_rhs,
    box=[(-2, 2), (-1.5, 1.5)],
    params={"damping": 0.25, "force": 0.4, "frequency": 1.0},
    names=["x", "v"],
    forcing_period=lambda p: 2 * math.pi / p[2],
)

ricker = ptmpi.Map(lambda u, p: u[0] * math.exp(p[0] * (1 - u[0])), [(0, 4)], {"r": 2.8})

pendulum = ptmpi.Flow(
    lambda t, u, p: (u[1], -math.sin(u[0]) - p[0] * u[1]),
    box=[(-math.pi, math.pi), (-3, 3)],
    params={"damping": 0.0},
    names=["angle", "speed"],
    wrap=["angle"],
)

# Which pushes and dampings swing the pendulum furthest?
flip = ptmpi.Search(
    lambda t, u, p: -abs(u[0]),
    box={"speed": (0, 2.1), "damping": (0, 1)},
    system=pendulum,
    start={"angle": 0},
    duration=8,
)
