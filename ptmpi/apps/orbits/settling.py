"""Guesses at the orbits that trajectories settle on: stable ones and, backwards, repellers.

In many dimensions no draw from the box comes near enough even to a stable orbit.
"""

import numpy as np

from ptmpi.apps.orbits.dynamics import Dynamics
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.kernels.integrator import Integrator

_LOOKS = 400
_FORWARDS, _BACKWARDS = (64, 50), (256, 3)  # starts, and the longest periods that they settle for


def attractors(dynamics: Dynamics, polisher: Polisher) -> Orbits:
    points, periods = _returns(dynamics, polisher, polisher.rough, *_FORWARDS)
    return polisher.trace(polisher.rough, points, periods, polisher.rough_nodes)


def repellers(dynamics: Dynamics, polisher: Polisher) -> Orbits:
    """Only of a flow with no forcing."""
    back = polisher.rough.using(direction=-1)
    return polisher.trace_back(
        *_returns(dynamics, polisher, back, *_BACKWARDS), polisher.fine_nodes
    )


def _returns(
    dynamics: Dynamics, polisher: Polisher, integrator: Integrator, starts: int, settling: int
) -> tuple[np.ndarray, np.ndarray]:
    """Settled points, and when each comes closest to itself again."""
    space, longest = polisher.space, polisher.max_period
    points = dynamics.draw(starts, on_section=False)
    for _ in range(settling):
        points = space.wrapped(integrator.advance(points, longest))
        points = points[:, space.holds(points, 1.0)]
    looks = polisher.rough_nodes + 1 if space.step else _LOOKS
    path = polisher.trace(integrator, points, np.full(points.shape[1], 1.01 * longest), looks).nodes
    misses = space.distance(path, points[:, None])
    if space.step:
        return points, (1 + misses[1:].argmin(axis=0)) * space.step
    # The closest return, once the trajectory has been well away.
    gone = np.maximum.accumulate(misses > misses.max(axis=0) / 2)
    misses = np.where(gone, misses, np.inf)
    closest = misses.argmin(axis=0)
    # That may be several laps, too unstable to polish. So also the first return within one look.
    first = (misses < space.distance(path[:, 1], points)).argmax(axis=0)
    earlier = (first > 0) & (first < 0.75 * closest)
    looked = np.append(closest, first[earlier])
    return np.c_[points, points[:, earlier]], looked * 1.01 * longest / _LOOKS
