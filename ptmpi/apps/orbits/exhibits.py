"""The arrays that figures and exports need. They are stored, so that drawing runs no user's code."""

import copy
from typing import Any

import numpy as np

from ptmpi.apps.orbits import stability
from ptmpi.apps.orbits.dynamics import Dynamics
from ptmpi.apps.orbits.equilibria import at_rest
from ptmpi.apps.orbits.landmarks import Landmarks, landmarks
from ptmpi.apps.orbits.listing import member_growth
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.engine.model import Arrays
from ptmpi.kernels.integrator import Integrator

_MOST_NUMBERS = 6e6  # in all the orbits' trajectories
_SAMPLES = (200, 1000)  # along one orbit of a flow
_VALUES, _STARTS_A_VALUE = 600, 4  # of the parameter, in a diagram
_STAGES, _STARTS_AT_ONCE = 15, 160  # of settling; whose samples stay in the cache
_MARGINS = (0.5, 10.0)  # box widths within which a path must come, and must stay
_MOST_MEMBERS = 20_000  # that are drawn
_LONGEST_LINK = 0.15  # of the scales, between the marks of neighbouring members


def trajectories(polisher: Polisher, orbits: list[dict[str, Any]]) -> Arrays:
    """(orbit, sample, time and coordinates), from each listed point round to it. NaN fills a map's."""
    size = polisher.system.size
    if not orbits:
        return {"trajectories": np.zeros((0, 1, 1 + size))}
    points = np.array([[*orbit["point"], *orbit.get("params", {}).values()] for orbit in orbits]).T
    periods = np.array([orbit["period"] for orbit in orbits], float)
    if polisher.system.discrete:
        count, durations = int(periods.max()), np.full(len(periods), periods.max())
    else:
        affordable = max(_MOST_NUMBERS / (len(periods) * (1 + size)), 16)
        count = int(min(np.clip(4 * polisher.fine_nodes, *_SAMPLES), affordable))
        durations = periods
    stops = np.arange(count + 1) / count
    path = polisher.fine.using(stops=stops).solve(points, durations)[0].swapaxes(0, 1)
    times = np.outer(stops, durations)
    if polisher.system.discrete:
        path, times = polisher.space.wrapped(path), times.round()
    rows = np.where(
        times <= periods * (1 + 1e-9), np.concatenate([times[None], path[:size]]), np.nan
    )
    return {"trajectories": rows.T}


def _staying(polisher: Polisher, paths: np.ndarray) -> np.ndarray:
    """Those of `paths` (row, sample, start) that have not escaped, since they would set the axes."""
    with np.errstate(invalid="ignore", over="ignore"):
        near, bounded = (polisher.space.holds(paths, margin) for margin in _MARGINS)
    return paths[:, :, near.any(axis=0) & bounded.all(axis=0)]


def _iterates(polisher: Polisher, points: np.ndarray, skipped: int, kept: int) -> np.ndarray:
    """(row, step, start). Angles are brought back at each step, before they lose their digits."""
    path = [points]
    for _ in range(skipped + kept):
        path.append(polisher.space.wrapped(polisher.rough.advance(path[-1], polisher.space.step)))
    return _staying(polisher, np.stack(path[-kept:], axis=1))


def _patient(polisher: Polisher, duration: float) -> Integrator:
    allowed = polisher.rough.controls.most_steps * max(duration / polisher.max_period, 1)
    return polisher.rough.using(most_steps=allowed)


def _settled(polisher: Polisher, points: np.ndarray, duration: float) -> np.ndarray:
    """In stages, so that a trajectory that escapes and grows stiff is soon dropped."""
    integrator = _patient(polisher, duration / _STAGES)
    for _ in range(_STAGES):
        points = integrator.advance(points, duration / _STAGES)
        points = points[:, np.isfinite(points).all(axis=0)]
    return points


def _paths(polisher: Polisher, points: np.ndarray, duration: float, samples: int) -> Orbits:
    durations = np.full(points.shape[1], duration)
    paths = polisher.trace(_patient(polisher, duration), points, durations, samples).nodes
    paths = _staying(polisher, paths)
    return Orbits(paths, durations[: paths.shape[2]])


def attractor(dynamics: Dynamics, polisher: Polisher) -> Arrays:
    """(start, sample, coordinate) of long trajectories, at whole steps where there are any."""
    if polisher.space.step:
        paths = _iterates(polisher, dynamics.pilots, 300, 300)
    else:
        starts = _settled(polisher, dynamics.pilots[:, :16], 150 * dynamics.turn)
        paths = _paths(polisher, starts, 50 * dynamics.turn, 50 * 64).nodes
    return {"attractor": paths[:, :, : None if polisher.space.step else 4].T}


def _marks(polisher: Polisher, paths: Orbits, axis: int) -> Landmarks:
    """Where a flow crosses its section or, with none, where one coordinate peaks."""
    if polisher.system.section or polisher.space.wraps[axis]:
        return landmarks(polisher, paths)
    return landmarks(polisher, paths, gauge=lambda points: -polisher.fine.velocity(points)[axis])


def diagram(dynamics: Dynamics, polisher: Polisher, axis: int) -> Arrays:
    """Rows of (parameter, coordinate): the attractors, and a flow's equilibria with 1 if stable."""
    starts = dynamics.draw(_VALUES * _STARTS_A_VALUE, on_section=False)
    starts[-1] = np.linspace(dynamics.box[-1, 0], dynamics.box[-1, 1], starts.shape[1])
    if polisher.space.step:
        points = _iterates(polisher, starts, 1000 if polisher.system.discrete else 150, 40)
        rests = np.zeros((0, 3))
    else:
        points = settled_marks(dynamics, polisher, starts[:, ::2], axis)
        still, jacobians, _ = at_rest(dynamics, starts)
        stable = np.linalg.eigvals(jacobians).real.max(axis=1) < stability.NEUTRAL
        rests = np.c_[still[-1], still[axis], stable][polisher.space.holds(still, 1e-6)]
    dots = points[[-1, axis]].reshape(2, -1).T
    return {"diagram": dots[np.isfinite(dots).all(axis=1)], "equilibria": rests}


def settled_marks(
    dynamics: Dynamics, polisher: Polisher, starts: np.ndarray, axis: int
) -> np.ndarray:
    """(row, mark) on a flow's attractors. A dot needs no more digits than the search does."""
    sketcher, found = copy.copy(polisher), []
    sketcher.rough = sketcher.fine = polisher.rough.using(tolerance=dynamics.tolerance)
    starts = _settled(sketcher, starts, 90 * dynamics.turn)
    duration = 30 * dynamics.turn
    samples = 480
    for some in np.array_split(starts, starts.shape[1] // _STARTS_AT_ONCE + 1, axis=1):
        marks = _marks(sketcher, _paths(sketcher, some, duration, samples), axis)
        # The last node does not lead back to the first, as it does on an orbit.
        found.append(marks.point[:, marks.time < duration * (1 - 1.5 / samples)])
    return polisher.space.wrapped(np.hstack(found))


def branches(polisher: Polisher, memory: Arrays, axis: int) -> Arrays:
    """Short lines as rows of (parameter, coordinate) at both ends, the marks a period, and 1 if stable."""
    points = memory["member_point"][:_MOST_MEMBERS].T
    periods = memory["member_period"][:_MOST_MEMBERS]
    marks = _marks(
        polisher, polisher.trace(polisher.fine, points, periods, polisher.fine_nodes), axis
    )
    first = np.searchsorted(marks.orbit, np.arange(len(periods) + 2))
    places = polisher.space.wrapped(marks.point)
    # Each mark is joined to the next member's mark at the nearest phase.
    phases, nearest = marks.time / periods[marks.orbit], np.zeros(len(marks.orbit), int)
    least = np.full(len(marks.orbit), np.inf)
    for offset in range(np.diff(first).max()):
        other = np.minimum(first[marks.orbit + 1] + offset, len(marks.orbit) - 1)
        lags = np.abs((phases[other] - phases + 0.5) % 1 - 0.5)
        closer = (lags < least) & (marks.orbit[other] == marks.orbit + 1)
        nearest[closer], least[closer] = other[closer], lags[closer]
    lengths = np.abs((places[:, nearest] - places).T / polisher.space.scales).max(axis=1)
    shortest = np.where(least < np.inf, lengths, np.inf)
    own = np.flatnonzero((shortest < _LONGEST_LINK) & memory["member_linked"][marks.orbit])
    stable, member = member_growth(memory, polisher) <= stability.NEUTRAL, marks.orbit[own]
    ends = places[[-1, axis]].T
    return {
        "branches": np.c_[
            ends[own],
            ends[nearest[own]],
            np.diff(first)[member],
            stable[member] & stable[member + 1],
        ]
    }


def members(polisher: Polisher, memory: Arrays) -> Arrays:
    """Rows of the period, the point with any varied parameters, and 1 if stable."""
    stable = member_growth(memory, polisher) <= stability.NEUTRAL
    return {"members": np.c_[memory["member_period"], memory["member_point"], stable]}
